/*
 * Files that a child sandbox has from its parent. To the child's VFS the parent's is the host: a mount's host
 * path is a path in the parent's view, and each node that would have a host file has a node of the parent's.
 *
 * Whatever is done to such a node goes through the parent's VFS, with the rights of the task that asked for
 * the child. So the parent's mounts, hide rules and quota hold, and no path reaches the host kernel from
 * here. A node references its lower node, and the parent's VFS must outlive the child's.
 */
#pragma once

#include "vfs/core/lower.h"
#include "vfs/store/store.h"

struct parent_view {
	struct vfs *vfs;
	struct vfs_node *root; /* of the task that asked */
	struct vfs_user user;
	/* Optional. Sees each of the parent's files before it is opened, and may refuse. */
	bool (*screen)(struct parent_view *parent_view, struct vfs_node *node);
	/* Optional. The child has asked for a name that is hidden from the parent. */
	void (*on_hidden)(struct parent_view *parent_view, struct vfs_node *dir, const char *name);

	struct vfs *child;
};

/* NULL unless the VFS is a child sandbox's. */
static inline struct parent_view *parent_view_of(const struct vfs *child)
{
	return child->lower_data;
}

/* Before the child has a mount. `root` and `user` are those of the task that asked, and are not kept. */
void parent_view_open_to(struct parent_view *parent_view, struct vfs *child, struct vfs_node *root,
			 const struct vfs_user *user);
/* After the child's VFS has been destroyed. */
void parent_view_close(struct parent_view *parent_view);

extern const struct lower_ops parent_lower;
extern const struct lower_changes parent_changes;

/* `path` has no link in it. EMEDIUMTYPE for /proc, /sys and /dev, which are each sandbox's own. */
int parent_view_find(struct parent_view *parent_view, const char *path, struct vfs_node **node);
/* These take the parent's nodes. Only a regular file can be opened. */
int parent_view_look_up(struct parent_view *parent_view, struct vfs_node *dir, const char *name,
			struct vfs_node **node);
int parent_view_open(struct parent_view *parent_view, struct vfs_node *node, int flags,
		     struct vfs_opened *opened);
int parent_view_visit(struct parent_view *parent_view, struct vfs_node *dir, entry_visitor *visit,
		      void *context);
bool child_may_see(const struct vfs_node *node);
struct git_source parent_view_source(struct parent_view *parent_view);
struct vfs_parent parent_view_name(struct vfs_node *dir, const char *name);

/* The parent's name for a path of the child's. False if the path is the child's own. */
bool parent_path_of(const struct vfs *vfs, const char *path, struct buffer *out);

/* parent.c. As `open_top`, for one of the parent's nodes. */
int parent_adopt_top(struct vfs_mount *mount, struct vfs_node *top);
/* The parent's node behind one of the child's. */
int parent_node_of(struct vfs_node *node, struct vfs_node **lower);

/* store_folder.c. `path` is in the parent's view, and has its folder of bodies already. Reports what fails.
 */
int store_open_foreign(struct store *store, struct parent_view *parent_view, const char *path,
		       enum store_mode mode);
