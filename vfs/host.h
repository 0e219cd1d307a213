/*
 * A host folder or file seen through a mount: finding, listing and opening what is in it.
 *
 * Every host call here names one entry of an open folder and follows no link. Whatever is opened is
 * compared with what was looked up, so a swap on the host cannot put another file in its place.
 */
#pragma once

#include "vfs/node.h"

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
};

struct host_tree {
	struct host_options options;
	char *path;
	dev_t device;
	dev_t last_safe_device;
	bool is_lent; /* the host is a parent sandbox; see lent.h */
};

/* Puts `path`, which has no link in it, behind the mount and its root node. */
int host_tree_open(struct vfs_mount *mount, const char *path, const struct host_options *options);
/* The same for a file that is open already. Takes over `handle`, which is O_PATH, or a negative errno. */
int host_tree_adopt(struct vfs_mount *mount, int handle, const char *path,
		    const struct host_options *options);
int host_stat_path(struct vfs *vfs, const char *path, struct stat *st);
void host_tree_free(struct host_tree *tree);

/* host_names.c. The path of the top, which is empty for "/". */
void host_tree_path(const struct host_tree *tree, struct buffer *out);
/* These two give the path that the node has, or would have, on the host. False for a private folder. */
bool host_relative_path(const struct vfs_node *node, struct buffer *out);
bool host_path(const struct vfs_node *node, struct buffer *out);
bool host_name_is_hidden(const struct vfs_node *dir, const char *name, bool is_folder);
bool host_has_hide_rules(const struct vfs_mount *mount);
/* `path` is the folder's on the host, and is given back as it came. */
bool host_is_hidden_in(const struct vfs_mount *mount, struct buffer *path, const char *name, bool is_folder);
/* For a rename on the host: what the hide rules have against it, but for the new name itself. */
int host_may_rename(const struct vfs_node *node, const struct vfs_node *dir, const char *name,
		    const struct vfs_node *victim, unsigned flags);

/* A descriptor that the node keeps. It stays open for the rest of the request. A lent mount has none. */
int host_folder_fd(struct vfs_node *dir);
/* These give new descriptors. A handle is O_PATH. */
int host_open_handle(struct vfs_node *node);
int host_open_origin(struct vfs_mount *mount, const char *relative_path);
int host_open(struct vfs_node *node, int flags, struct vfs_opened *opened);

int host_lookup(struct vfs_node *dir, const char *name, struct vfs_node **node);
/* For a lookup that has found nothing. */
void host_note_absence(struct vfs_node *dir, const char *name, struct vfs_node **node);
/* Never from the cache. */
int host_stat_afresh(struct vfs_node *node, struct stat *st);
void host_refresh(struct vfs_node *node);
/* False if the attributes are old, because the last refresh did not find the file. */
bool host_is_known(const struct vfs_node *node);
void host_set_attributes(struct vfs_node *node, const struct stat *st);
void host_present(const struct vfs_mount *mount, struct stat *st);
/* The same for the attributes of a descriptor that host_open() gave. */
void host_present_file(struct vfs_node *node, struct stat *st);
int host_permit(struct vfs_node *node, int mask);
int host_read_link(struct vfs_node *node, const struct vfs_user *user, char target[PATH_MAX]);
/*
 * Leaves out the names that a mount or a stored node covers. With no listing, gives ENOTEMPTY if any remain.
 */
int host_list(struct vfs_node *dir, struct vfs_listing *listing);
int host_get_xattr(struct vfs_node *node, const char *name, struct buffer *value);
int host_list_xattrs(struct vfs_node *node, struct buffer *names);
/* Whether the host, or the parent, still has the folder behind this one. */
bool host_has_folder(struct vfs_node *dir);
