/* What a guest has changed: the layers of a store, compared with the host wherever the guest has been. */
#pragma once

#include "vfs/review/files.h"
#include "vfs/review/patch.h"

#define NO_CHANGE SIZE_MAX

/* One copy-on-write mount. */
struct diff_tree {
	const struct layer_spec *spec;
	struct host_files host;
	struct file_view after, before; /* the sandbox; and the host, or a snapshot */
	size_t top_length;              /* of the part of a host path that names the mount */
	size_t first, end;              /* its changes */
	struct strings run_by_host;     /* paths that the host's own links and git config make risky */
	bool is_work_tree;
	char *project; /* in a cached image, the folder that a patch counts from; or NULL */
	struct diff_tree *next;
};

enum change_kind {
	CHANGE_NONE,
	CHANGE_ADDED = 'A',
	CHANGE_MODIFIED = 'M',
	CHANGE_DELETED = 'D',
};

enum change_group {
	GROUP_PROJECT,
	GROUP_GIT,
	GROUP_IGNORED,
	GROUP_IMAGE,
	GROUP_COUNT
};

/* A path at which the two sides have been compared. */
struct change {
	struct diff_tree *tree;
	char *path; /* on the host */
	struct file after, before;
	size_t parent;
	size_t moved_from; /* the change that takes away what has been moved here */
	enum change_kind kind;
	enum change_group group;
	const char *risk;     /* why the host might run it unasked */
	const char *left_out; /* why apply never writes it */
	bool conflicts;       /* the host's side is not what the guest's change is based on */
	bool yields;          /* no change, though the two differ: the host's side stands */
	bool is_stranger;     /* no change: the host has added it to a folder that both have made */
	bool holds_hidden;    /* a folder of the host, with hidden files in it */
	bool new_executable;
	bool listed; /* a folder that comes or goes is not, if what is in it is */

	bool is_named;     /* by the user */
	bool is_asked_for; /* the same, or needed by one that is */
	bool is_excluded;
	bool is_hosts_secret; /* it shows only because the store says that the guest has had it */
	bool is_wanted;       /* for apply */
	bool is_carried;      /* a host file that goes along with its folder, which is renamed */
	bool selected;        /* the same, unless it is a folder that has to stay */
};

enum diff_depth {
	DIFF_TO_WRITE, /* only kinds */
	DIFF_TO_COUNT, /* no risks, and no search for a changed file's other names */
	DIFF_TO_REVIEW,
};

/* The host's paths that the user has mounted copy-on-write. */
struct granted_mounts {
	struct strings projects, images;
};

void granted_mounts_free(struct granted_mounts *granted);
void granted_mounts_add(struct granted_mounts *granted, enum layer_role role, const char *host_path);
/* Whether a layer is of one of them, and hides what such a mount does. NULL has all. */
bool granted_mounts_have(const struct granted_mounts *granted, const struct layer_spec *spec);

struct diff_scope {
	struct store *store;
	const struct hide_rules *hidden;
	struct store *since; /* a snapshot to compare with, in place of the host; or NULL */
	enum diff_depth depth;
	const struct granted_mounts *granted; /* other layers are left out; may be NULL */
	bool is_to_apply;                     /* so nothing in the state directory counts, as images are */
	bool only_mounted;                    /* the layers that are in use */
	bool git_is_merged; /* so that what still differs in git's bookkeeping is a conflict */
};

struct diff {
	struct diff_scope scope;
	struct diff_tree *trees;
	struct change *changes; /* sorted, and a folder is followed at once by all that is in it */
	size_t count;
	size_t listed[GROUP_COUNT];
};

/* Covers the layers that can go to the host. The stores must not change while it is in use. Reports what
 * fails. */
int diff_compute(struct diff *diff, const struct diff_scope *scope);
void diff_free(struct diff *diff);
#define AUTO_DIFF CLEANUP(diff_free)

#define FOR_EACH_CHANGE(change, diff)                                                                     \
	for (struct change *change = (diff)->changes; change && change < (diff)->changes + (diff)->count; \
	     change++)
#define FOR_EACH_TREE(tree, diff) for (struct diff_tree *tree = (diff)->trees; tree; tree = tree->next)

/* By its path below the mount. */
struct change *diff_find(const struct diff *diff, const struct diff_tree *tree, const char *path);
/* Marks the changes at or below these absolute paths. With none, all. */
void diff_ask_for(struct diff *diff, const struct strings *paths);
/* The changes at or below an absolute path are those from `*first` to the result. */
size_t diff_range(const struct diff *diff, const struct diff_tree *tree, const char *path, size_t *first);

static inline bool change_is_in_view(const struct change *change, bool all)
{
	return all || change->group == GROUP_PROJECT;
}

static inline bool change_is_shown(const struct change *change, bool all)
{
	return change->listed && change->is_asked_for && change_is_in_view(change, all);
}

/* "" for the top of the mount, else "/a/b". */
static inline const char *change_relative_path(const struct change *change)
{
	return change->parent == NO_CHANGE ? "" : change->path + change->tree->top_length;
}

static inline const char *change_shown_path(const struct change *change)
{
	const char *relative = change_relative_path(change);
	return !layer_is_of_cached_image(change->tree->spec) ? change->path : *relative ? relative : "/";
}

static inline bool change_removes_folder(const struct change *change)
{
	return file_is_folder(&change->before) && !file_is_folder(&change->after);
}

/* The host's file that the guest's has come from, if any. */
static inline const char *change_origin(const struct change *change)
{
	return change->after.source ?: change->after.inode ? change->after.inode->origin : NULL;
}

/* walk.c. Adds the changes of one tree, with their kinds, and as deep as asked their groups and risks. */
int diff_walk(struct diff *diff, struct diff_tree *tree, const struct file_view *before);
/* judge.c. Finds the halves of moves, the conflicts, and what is listed. */
void diff_judge(struct diff *diff);

/* change_patch.c. These report what fails. A patch's paths count from `base`, which holds the change. */
int patch_add(struct patch_sink *sink, const struct change *change, const char *base, size_t hash_size);
int change_count_lines(const struct change *change, struct line_counts *counts);
