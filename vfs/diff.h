/*
 * What a guest has changed: the layers of a store, compared with the host wherever the guest has been.
 *
 * A diff points at nodes without counting references, so vfs_tidy() must not run while it is in use.
 */
#pragma once

#include "vfs/layer.h"
#include "vfs/review/patch.h"

/* The mode bits that leave the sandbox. */
#define CARRIED_MODE_BITS (ACCESSPERMS | S_ISVTX)
/* apply's own drafts start with this, so no file of a guest may. */
#define DRAFT_PREFIX ".trapbox-apply"
#define NO_CHANGE SIZE_MAX

/* One copy-on-write mount. */
struct diff_tree {
	struct layer *layer;
	struct vfs_mount *host;     /* the same folder as the host has it now, less what is hidden */
	size_t top_length;          /* of the part of a host path that names the mount */
	struct strings run_by_host; /* paths that the host's own links and git config make risky */
	bool is_work_tree;
	struct diff_tree *next;
};

enum change_kind {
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

struct change {
	struct diff_tree *tree;
	char *path;                    /* on the host */
	struct vfs_node *guest, *host; /* NULL where there is nothing */
	size_t parent;                 /* the nearest change above this one */
	enum change_kind kind;
	enum change_group group;
	const char *risk;     /* why the host might run it unasked */
	const char *left_out; /* why apply never writes it */
	bool conflicts;       /* the host's side has changed since the guest's did */
	bool holds_hidden;    /* a folder of the host that has to stay for what is hidden in it */
	bool new_executable;
	bool listed;   /* a folder that comes or goes is not, if what is in it is */
	bool selected; /* for apply */
};

enum diff_depth {
	DIFF_TO_COUNT, /* gives no paths or risks, and does not search for a changed file's other names */
	DIFF_TO_REVIEW,
};

/* What a diff asks about the host's repository, if any, whose work tree is `top`. */
struct diff_git {
	struct git_ignores *(*open_ignores)(const char *top);
	bool (*is_ignored)(struct git_ignores *ignores, const char *path, bool is_folder);
	void (*close_ignores)(struct git_ignores *ignores);
	/* The files and folders from which git takes hooks and configuration. */
	void (*list_obeyed)(const char *top, struct strings *paths);
};

struct diff {
	const struct diff_git *git;
	struct diff_tree *trees;
	struct change *changes; /* a folder comes before what is in it */
	size_t count;
	size_t listed[GROUP_COUNT];
};

/* Covers the layers that are mounted and can go to the host. Reports what fails. */
int diff_compute(struct diff *diff, struct store *store, const struct diff_git *git, enum diff_depth depth);
void diff_free(struct diff *diff);
#define AUTO_DIFF CLEANUP(diff_free)

static inline bool change_is_in_view(const struct change *change, bool all)
{
	return all || change->group == GROUP_PROJECT;
}

/* As an origin: "" for the top of the mount, else "/a/b". */
static inline const char *change_relative_path(const struct change *change)
{
	return change->path + change->tree->top_length;
}

static inline bool is_folder(const struct vfs_node *node)
{
	return node && vfs_is_dir(node);
}

static inline bool change_removes_folder(const struct change *change)
{
	return is_folder(change->host) && !is_folder(change->guest);
}

/* Whether a node of a layer shows the host's folder of the same path, apart from its stored names. */
static inline bool is_in_place(const struct vfs_node *dir, const char *relative_path)
{
	return dir->inode && dir->inode->origin && streq(dir->inode->origin, relative_path);
}

/* diff_nodes.c */
/* Stays in the folder's own mount. A name that does not exist, or a NULL folder, gives a NULL node. */
int diff_lookup(struct vfs_node *dir, const char *name, struct vfs_node **node);
/* Follows no link. NULL if nothing is there. */
struct vfs_node *diff_find(struct vfs_node *top, const char *relative_path);
int diff_list(struct vfs_node *dir, struct strings *names);
/* The contents of a regular file, or the target of a link. Gives EFBIG past `limit` bytes. */
int diff_read(struct vfs_node *node, struct buffer *out, size_t limit);
/* Compares type, mode, extended attributes and contents, but not what is in a folder. */
bool diff_nodes_are_alike(struct vfs_node *guest, struct vfs_node *host);
/* Makes a stored node of each name of a changed host file, so that a walk of the stored nodes meets all. */
int diff_store_other_names(struct layer *layer);

/* diff_risk.c */
/* The folders above a path that git may take for a repository's own, innermost first. */
struct git_level {
	size_t path_length;
	const struct git_level *outer;
};

bool looks_like_git_folder(struct vfs_node *guest, struct vfs_node *host);
/* Returns whether `top` is a work tree, and no folder of settings. */
bool list_paths_run_by_host(const char *top, const struct diff_git *git, struct strings *paths);
/* Where "name/.." leads depends on what the name is on the day that the link is followed. */
bool climbs_after_a_name(const char *target);

/* A file or link of a guest's, on its way to the host. */
struct arrival {
	const char *path;
	const char *judged; /* the end of `path` in which risky names count */
	bool is_link, is_new;
	const struct git_level *git;
	const struct strings *run_by_host;
};

/* These say why the host might run it unasked, or give NULL. Only the last looks where a link leads. */
const char *risk_of_names(const char *path, bool is_link);
const char *risk_of_arrival(const struct arrival *arrival);
const char *risk_of(const struct change *change, const struct git_level *git);

/* diff_patch.c: adds the change in git's format. Its path counts from `base`, which holds it. Reports what
 * fails. */
int patch_add(struct patch_sink *sink, const struct change *change, const char *base, size_t hash_size);
