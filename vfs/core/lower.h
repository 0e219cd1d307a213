/*
 * The lower layer of a mount: the files that the sandbox does not own. They are the host's, or those of
 * another VFS. An overlay only reads its lower layer, and a write-through mount changes it too.
 *
 * Each kind has one table of operations. What is the same for all of them is in lower.c: hide rules, owners,
 * and for how long a fact is believed.
 */
#pragma once

#include "vfs/core/node.h"
#include "vfs/hiding/host_tree.h"
#include "vfs/hiding/substitute.h"
#include "vfs/store/store.h"

/* What a name leads to. */
struct lower_entry {
	struct stat st;
	struct vfs_node *lower_node; /* if the lower layer has nodes of its own */
	bool is_off_limits;
};

/* Of `st`, only the device, the inode number and the type are set. */
typedef int lower_visitor(const char *name, struct stat *st, void *context);

/* Nodes are the mount's own. An origin is a path below the top, in which no link is followed. */
struct lower_ops {
	/* Puts `mount->host->path` behind the root node, in place of anything that was. */
	int (*open_top)(struct vfs_mount *mount);
	int (*stat_path)(struct vfs *vfs, const char *path, struct stat *st);
	int (*find)(struct vfs_node *dir, const char *name, struct lower_entry *found);
	int (*find_origin)(struct vfs_mount *mount, const char *origin, struct lower_entry *found);
	/* A regular file, for reading. */
	int (*open_origin)(struct vfs_mount *mount, const char *origin, struct vfs_opened *opened);
	/* Makes sure that the folder behind a node is known. An overlay's own is found by its origin. */
	int (*find_folder)(struct vfs_node *dir);
	/* Takes the attributes again, unless the file has gone. */
	void (*refresh)(struct vfs_node *node);
	/* The same, past every cache. */
	int (*stat_afresh)(struct vfs_node *node);
	/* Optional. Turns the real attributes of a descriptor from `open` into the lower layer's. */
	void (*present)(struct vfs_node *node, struct stat *st);
	int (*open)(struct vfs_node *node, int flags, struct vfs_opened *opened);
	/* Optional. Whether a lookup in it finds only the names that are listed, exactly as they are spelled.
	 */
	bool (*is_exact)(struct vfs_node *dir, const struct vfs_listing *listing);
	/* As in vfs_ops. */
	bool (*host_path)(struct vfs_node *node, struct buffer *out);
	/* Any descriptor of a regular file, whatever its mode, so never for a guest. */
	int (*open_to_measure)(struct vfs_node *node);
	int (*read_link)(struct vfs_node *node, char target[PATH_MAX]);
	/* Leaves out what is off limits. */
	int (*visit)(struct vfs_node *dir, lower_visitor *visit, void *context);
	int (*get_xattr)(struct vfs_node *node, const char *name, struct buffer *value);
	int (*list_xattrs)(struct vfs_node *node, struct buffer *names);
	int (*statfs)(struct vfs_node *node, struct statfs *st);

	/* To watch a file. A layer has the first, which gives an O_PATH descriptor, or else the other two. */
	int (*open_handle)(struct vfs_node *node);
	int (*find_node)(struct vfs_node *node, struct vfs_node **lower_node);
	int (*may_watch)(struct vfs *vfs, struct vfs_node *lower_node);

	/* The rest are for a write-through mount, and are as in vfs_ops. None changes the tree of nodes. */
	const struct lower_changes *changes;
};

struct lower_changes {
	int (*access)(struct vfs_node *node, int mask);
	int (*create)(struct vfs_node *dir, const char *name, const struct vfs_new *file,
		      struct lower_entry *made, struct vfs_opened *opened);
	int (*link)(struct vfs_node *node, struct vfs_node *dir, const char *name);
	int (*remove)(struct vfs_node *node);
	int (*rename)(struct vfs_node *node, struct vfs_node *dir, const char *name, unsigned flags);
	/* Never of the owner. */
	int (*change)(struct vfs_node *node, const struct vfs_change *change);
	int (*set_xattr)(struct vfs_node *node, const char *name, const struct buffer *value, int flags);
	int (*sync_folder)(struct vfs_node *dir);
	int (*lasting_fd)(const struct vfs_mount *mount);
	int (*hold)(struct vfs_node *node);
	void (*borrow)(struct vfs_node *node, int fd, struct file_id id);
};

/* Gives the mount a lower layer of the VFS's kind, whose top is still to be opened. `path` has no link in it.
 */
void lower_attach(struct vfs_mount *mount, const char *path, const struct host_options *options);

/* As the operations of those names, with the records of an image. */
int lower_open_top(struct vfs_mount *mount);
int lower_find_origin(struct vfs_mount *mount, const char *origin, struct lower_entry *found);

/* Whether its lower layer is another VFS. */
static inline bool is_stacked(const struct vfs_mount *mount)
{
	return mount->lower && mount->lower->find_node;
}

/* The node of the lowest VFS that an unchanged one comes from, or of the last that has changed it. */
static inline const struct vfs_node *lower_source(const struct vfs_node *node)
{
	while (node->lower_node && !node->inode)
		node = node->lower_node;
	return node;
}

/* Whether it may show names of the lower layer. */
static inline bool lower_shows_in(const struct vfs_node *dir)
{
	return dir->mount->lower && (!dir->inode || inode_lower_path(dir->inode->record));
}

/* These two give the path that the node has, or would have, in the lower layer. False if it can have none. */
bool lower_origin_of(const struct vfs_node *node, struct buffer *out);
bool lower_path_of(const struct vfs_node *node, struct buffer *out);
bool lower_hides(const struct vfs_node *dir, const char *name, bool is_folder);

/* False if the attributes are old. */
bool lower_is_fresh(const struct vfs_node *node);
/* Gives ESTALE. */
int lower_mark_stale(struct vfs_node *node);
/* Puts that file behind the node. */
void lower_bind(struct vfs_node *node, const struct lower_entry *entry);
/* The same for one that is as `own_attr` presents it. It does not count as fresh. */
void lower_bind_plain(struct vfs_node *node, struct file_id id);
bool lower_is_bound_to(const struct vfs_node *node, const struct lower_entry *entry);
/* As it was last seen. */
struct version lower_version(const struct vfs_node *node);
/* Turns the lower layer's attributes into the guest's. */
void lower_present(const struct vfs_mount *mount, struct stat *st);

/* Never from a cache of this VFS. A hidden name gives ENOENT. */
int lower_find(struct vfs_node *dir, const char *name, struct lower_entry *found);
void lower_refresh(struct vfs_node *node);
/* Leaves out the names that a mount or the change tree covers. With no listing, gives ENOTEMPTY if any
 * remain. */
int lower_list(struct vfs_node *dir, struct vfs_listing *listing);

/* Whether a lookup of any name but those of its last listing would find nothing, not even a hidden file. */
bool lower_has_only(struct vfs_node *dir, const struct vfs_listing *listing);

/* lower_open.c. As the operations, but with the contents that the guest is to see. */
int lower_open(struct vfs_node *node, int flags, struct vfs_opened *opened);
int lower_open_origin(struct vfs_mount *mount, const char *origin, struct vfs_opened *opened);
bool lower_host_path(struct vfs_node *node, struct buffer *out);
/* 1 if those are not the file's own, else 0 or an error. */
int lower_has_substitute(struct vfs_node *node);
/* A quick look: true only if no file of that name there can be hidden or have a substitute. */
bool lower_name_is_plain(struct vfs_node *dir, const char *name);
/* For a regular file of that name. Unless that is none, `path` gets its path in the lower layer. */
enum substitute_kind lower_kind_of_name(struct vfs_node *dir, const char *name, struct buffer *path);
/* For lower_bind(). */
void lower_present_substitute(struct vfs_node *node);

/* As in vfs_ops. */
int lower_lookup(struct vfs_node *dir, const char *name, struct vfs_node **node);
bool lower_glance(struct vfs_node *node);
void lower_present_file(struct vfs_node *node, struct stat *st);
int lower_permit(struct vfs_node *node, int mask);
int lower_read_link(struct vfs_node *node, const struct vfs_user *user, char target[PATH_MAX]);

/* The folder of bodies of a foreign store. */
static inline struct vfs_node *store_lower_node(const struct store *store)
{
	return store->bodies.handle;
}
