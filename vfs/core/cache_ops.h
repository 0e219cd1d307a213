/* How the VFS keeps exact a cache, outside it, of what it has looked up. Without one, each call is one test.
 */
#pragma once

#include "vfs/core/vfs.h"

struct cache_ops {
	/* From vfs_tidy(). */
	void (*tidy)(struct vfs *vfs);
	void (*empty)(struct vfs *vfs);
	/* Makes the node of a name that it has from a glance, if it has. */
	struct vfs_node *(*find_node)(struct vfs_node *dir, const char *name);
	/* `node` is NULL if there is no such name. */
	void (*lookup)(struct vfs_node *dir, const char *name, struct vfs_node *node);
	/* The name is about to mean something else. */
	void (*forget_name)(const struct vfs_node *dir, const char *name);
	void (*forget)(const struct vfs_node *node);
	/* A folder has just got its descriptor, or is about to lose it. The second may lead to a hold on it.
	 */
	void (*pin)(struct vfs_node *dir, bool is_pinned);
	/* Its attributes have changed. */
	void (*update_node)(struct vfs_node *node);
	void (*update)(const struct vfs_inode *inode);
	/* It is about to get a writer. */
	void (*unsettle)(struct vfs_inode *inode);
};

#define TELL_CACHE(vfs, operation, ...)                           \
	do {                                                      \
		if ((vfs)->cache_ops)                             \
			(vfs)->cache_ops->operation(__VA_ARGS__); \
	} while (0)
