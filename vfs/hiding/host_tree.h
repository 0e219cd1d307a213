/* A host folder or file as a policy shows it: whose its files seem to be, and which do not exist. Knows no
 * nodes. */
#pragma once

#include "vfs/hiding/hide.h"
#include "vfs/hiding/records.h"
#include "vfs/store/tree.h"

#define HANDLE_FLAGS (O_PATH | O_NOFOLLOW | O_CLOEXEC)
/* The names of apply's drafts start with this. */
#define DRAFT_PREFIX ".trapbox-apply"

enum host_owners {
	OWNERS_KEPT,      /* system folders */
	OWNERS_ARE_GUEST, /* the user's mounts: the guest user stands for the owner of the files */
	OWNERS_OF_IMAGE,  /* a root file system: kept, but whoever unpacked it stands for root */
};

struct host_options {
	enum host_owners owners;
	uid_t guest_uid;
	gid_t guest_gid;
	bool public_only;   /* only what any user of the host may read */
	bool hides_secrets; /* the default hide rules apply */
	bool skips_volumes; /* what the host has mounted inside is left out */
	bool uncached;
	bool is_cached_image; /* it never changes, and has records */
	/*
	 * NULL, or patterns for the first two names below the top, ended by NULL. The first that matches
	 * decides: one with "!" leaves a path out, and so does the end of the list.
	 */
	const char *const *shown;
};

/* As a store keeps them. */
void host_options_to_spec(const struct host_options *options, struct layer_spec *spec);
struct host_options host_options_of(const struct layer_spec *spec);
void host_options_present_owner(const struct host_options *options, uid_t *uid, gid_t *gid);

struct host_tree {
	struct host_options options;
	const struct hide_rules *hidden; /* may be NULL */
	char *path;
	dev_t device;
	dev_t last_safe_device;
	uint64_t top_checked_in; /* the epoch of its VFS that the next line is of */
	bool is_reached_by_path, is_noexec, is_on_disk;
	struct records *records;   /* of a cached image, once its top is open; else NULL */
	const struct store *store; /* that has its changes; may be NULL */
	bool is_reviewed;          /* by diff or apply, for which a withheld secret is hidden */
};

/* Checks that a top, open as `fd`, may be shown, and takes its device. */
int host_tree_take_top(struct host_tree *tree, int fd, struct stat *st);
/* Puts into words why the top of a kept layer cannot be used, and returns an error. */
int host_tree_report(int err, const char *path);
/* The path of the top, which is empty for "/". */
void host_tree_path(const struct host_tree *tree, struct buffer *out);

/* A quick look: false if no rule can hide anything of this name. */
bool host_tree_may_hide(const struct host_tree *tree, const char *name);
/* `path` is the folder's on the host, and is given back as it came. */
bool host_tree_hides(const struct host_tree *tree, struct buffer *path, const char *name, bool is_folder);
/* What is kept from a guest beside the names that rules hide. */
bool host_tree_is_off_limits(struct host_tree *tree, int dir_fd, const char *name, const struct stat *st);
/* EROFS for a path that a write-through mount may not change, and EBUSY for one on the way to that. */
int host_tree_check_guarded(const struct host_tree *tree, const char *path, bool or_on_the_way);
/* Git removes a worktree file by file. The paths stay guarded, so nothing can take their places. */
bool host_tree_is_of_worktree(const struct host_tree *tree, const char *path);
bool host_tree_is_volume(int dir_fd, const char *name);

/* Gives a handle of an entry that is shown, or ENOENT, and adds its name to `path`. It may be a link. */
int host_tree_enter(struct host_tree *tree, int dir_fd, struct buffer *path, const char *name,
		    struct stat *st);
/* The same for a path below the top. Follows no link. */
int host_tree_open(struct host_tree *tree, int top_fd, const char *relative_path, struct stat *st);
