/* Changing the parent's files as the parent's task would, for a child's write-through mount. */
#include "vfs/fs/parent/parent.h"

static const struct vfs_user *user_of(const struct vfs_node *node)
{
	return &parent_view_of(node->mount->vfs)->user;
}

static int check_access(struct vfs_node *node, int mask)
{
	return vfs_access(node->lower_node, user_of(node), vfs_is_dir(node) ? mask : mask & ~X_OK);
}

static int name_in(struct vfs_node *dir, const char *name, struct vfs_parent *parent)
{
	struct vfs_node *lower;
	int err = parent_node_of(dir, &lower);
	if (!err)
		*parent = parent_view_name(lower, name);
	return err;
}

static int create(struct vfs_node *dir, const char *name, const struct vfs_new *file,
		  struct lower_entry *made, struct vfs_opened *opened)
{
	struct vfs_parent parent;
	int err = name ? name_in(dir, name, &parent)
				  ?: vfs_create(&parent, user_of(dir), *file, &made->lower_node, opened)
		       : vfs_create_unnamed(dir->lower_node, user_of(dir), *file, &made->lower_node, opened);
	if (!err && vfs_stat(made->lower_node, &made->st))
		made->st = *made->lower_node->attr;
	return err;
}

static int link_node(struct vfs_node *node, struct vfs_node *dir, const char *name)
{
	struct vfs_parent parent;
	return name_in(dir, name, &parent) ?: vfs_link(node->lower_node, &parent, user_of(dir));
}

static int remove_node(struct vfs_node *node)
{
	struct vfs_parent parent = parent_view_name(node->parent->lower_node, node->name);
	return vfs_is_dir(node) ? vfs_rmdir(&parent, user_of(node)) : vfs_unlink(&parent, user_of(node));
}

static int rename_node(struct vfs_node *node, struct vfs_node *dir, const char *name, unsigned flags)
{
	struct vfs_parent from = parent_view_name(node->parent->lower_node, node->name), to;
	return name_in(dir, name, &to) ?: vfs_rename(&from, &to, user_of(node), flags);
}

static int change_node(struct vfs_node *node, const struct vfs_change *change)
{
	const struct vfs_user *user = user_of(node);
	int err = change->what & VFS_SET_SIZE ? vfs_truncate(node->lower_node, user, change->size) : 0;
	if (!err && (change->what & VFS_SET_MODE))
		err = vfs_chmod(node->lower_node, user, change->mode);
	if (!err && (change->what & VFS_SET_TIMES))
		err = vfs_set_times(node->lower_node, user, change->times);
	return err;
}

static int set_xattr(struct vfs_node *node, const char *name, const struct buffer *value, int flags)
{
	return vfs_set_xattr(node->lower_node, user_of(node), name, value, flags);
}

static int sync_folder(struct vfs_node *dir)
{
	return vfs_sync_folder(dir->lower_node);
}

static int lasting_fd(const struct vfs_mount *mount)
{
	return vfs_lasting_fd(mount->root->lower_node->mount);
}

/* The descriptor was opened through this very node, so it is as much the parent's. */
static void borrow(struct vfs_node *node, int fd, struct file_id id)
{
	vfs_borrow(node->lower_node, fd, id);
}

const struct lower_changes parent_changes = {
	.access = check_access,
	.create = create,
	.link = link_node,
	.remove = remove_node,
	.rename = rename_node,
	.change = change_node,
	.set_xattr = set_xattr,
	.sync_folder = sync_folder,
	.lasting_fd = lasting_fd,
	.borrow = borrow,
};
