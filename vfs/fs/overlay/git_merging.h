/* What git.c and git_refs.c share. */
#pragma once

#include "vfs/fs/overlay/parts.h"
#include "vfs/git/merge/bookkeeping.h"

/* One file, while it is merged. */
struct merging {
	struct vfs_mount *mount;
	struct layer *layer;
	const char *path;
	struct dentry *dentry;
	struct base *base;
	struct version host;
	struct buffer original, ours, theirs;
};

/* git.c */
/* One that does not exist is empty. */
int git_read_lower(struct vfs_mount *mount, const char *path, struct buffer *out);
int git_read_body(const struct store *store, const struct inode *record, struct buffer *out);
int git_read_as_guest(struct vfs_mount *mount, const char *path, struct buffer *out);
/* NULL if there is no room. Unless something refers to it, it ends at the next commit. */
struct inode *git_store_bytes(struct vfs_mount *mount, const struct buffer *bytes);
void git_list_path(struct git_files *git, const char *path);
void merging_follow_host(const struct merging *merging);
char *merging_path_beside(const struct merging *merging, const char *name);
/* The dentry at a path whose folders are all in their places, if there is one. */
struct dentry *dentry_in_place(const struct layer *layer, const char *path);
void take_owner_and_mode(struct inode *inode, const struct inode *model);

/* git_refs.c */
int git_read_packed(struct vfs_mount *mount, const char *path,
		    int (*read)(struct vfs_mount *, const char *, struct buffer *), struct buffer *value);
/* What the branch that the host's HEAD names points to, if anything. */
int git_read_hosts_tip(struct vfs_mount *mount, const char *head_path, struct buffer *value);
/* Only where a branch points counts, not whether it is packed. */
bool git_merge_branch(struct merging *merging);
bool git_keeps_packed(void *context, const char *name, const char *base, const char *ours,
		      const char *theirs);
