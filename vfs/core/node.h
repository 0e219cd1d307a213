/* What the code of a kind of mount needs in order to keep the tree. */
#pragma once

#include "vfs/core/vfs.h"

#define FOR_EACH_CHILD(child, dir) \
	for (struct vfs_node *child = (dir)->children; child; child = child->hh.next)

static inline struct dentry *node_dentry(const struct vfs_node *dir, const char *name)
{
	return dir->inode ? dentry_find(dir->inode->record, name) : NULL;
}

/* A node that no name leads to. Unless it is attached or referenced, it goes at the next vfs_tidy(). */
struct vfs_node *node_new(struct vfs_mount *mount, struct vfs_node *parent, const char *name);
/* Only while it is in no folder. */
void node_set_name(struct vfs_node *node, const char *name);
/* A new node under that name, in place of any that was there. */
struct vfs_node *node_add(struct vfs_node *dir, const char *name);
struct vfs_node *node_child(const struct vfs_node *dir, const char *name);
void node_attach(struct vfs_node *node, struct vfs_node *dir, const char *name);
void node_detach(struct vfs_node *node);
void node_exchange(struct vfs_node *a, struct vfs_node *b);
bool node_is_within(const struct vfs_node *node, const struct vfs_node *ancestor);
/* Adds "/name" for each step from `top` down to `node`. */
void node_path_from(const struct vfs_node *top, const struct vfs_node *node, struct buffer *out);

/* Gives a folder a descriptor that may be closed again once it is neither held nor recently used. */
void node_cache_fd(struct vfs_node *node, int fd);
void node_touch_fd(struct vfs_node *node);
void node_close_fd(struct vfs_node *node);
/* The host tells watchers that a folder has gone only when its last descriptor is closed. */
void node_drop_cached_fd(struct vfs_node *node);

/* The nodes' parts of vfs_tidy(), vfs_drop_caches() and vfs_destroy(). */
void nodes_tidy(struct vfs *vfs);
void nodes_drop_cached(struct vfs *vfs);
void nodes_destroy(struct vfs *vfs);

int listing_add(struct vfs_listing *listing, const char *name, ino_t inode, mode_t type);
/* Finishes `opened`, given the result of an open. */
int opened_from_fd(int fd, struct vfs_opened *opened);
