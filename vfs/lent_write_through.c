/*
 * A child's mount whose changes are made in its parent's view, as the parent's task would make them. Nothing
 * in it is cached. The child's user stands for the owner of every file, and set-id bits are dropped.
 */
#include <stdio.h>

#include "vfs/lent.h"
#include "vfs/mount.h"

#define SET_ID_BITS (S_ISUID | S_ISGID)

static struct lender *lender_of(const struct vfs_node *node)
{
	return node->mount->vfs->lender;
}

static const struct vfs_user *user_of(const struct vfs_node *node)
{
	return &lender_of(node)->user;
}

static int stat_node(struct vfs_node *node, struct stat *st)
{
	lent_refresh(node);
	*st = *node->attr;
	return 0;
}

static int check_access(struct vfs_node *node, int mask)
{
	return vfs_access(node->lent, user_of(node), vfs_is_dir(node) ? mask : mask & ~X_OK);
}

/* As on the host, a hidden name cannot be taken: the parent may have a file there. */
static int name_in(struct vfs_node *dir, const char *name, bool is_folder, struct vfs_parent *parent)
{
	struct vfs_node *lent;
	int err = host_name_is_hidden(dir, name, is_folder) ? -EACCES : lent_node(dir, &lent);
	if (!err)
		*parent = lender_name(lent, name);
	return err;
}

static int create(struct vfs_node *dir, const char *name, const struct vfs_new *file, struct vfs_node **node,
		  struct vfs_opened *opened)
{
	if (S_ISCHR(file->mode) || S_ISBLK(file->mode))
		return -EPERM;
	struct vfs_new plain = *file;
	plain.mode &= ~SET_ID_BITS;
	struct vfs_parent parent;
	struct vfs_node *made;
	int err = name ? name_in(dir, name, S_ISDIR(file->mode), &parent)
				  ?: vfs_create(&parent, user_of(dir), plain, &made, opened)
		       : vfs_create_unnamed(dir->lent, user_of(dir), plain, &made, opened);
	if (err)
		return err;
	*node = name ? node_add(dir, name) : node_new(dir->mount, dir, made->name);
	lent_bind(*node, made);
	return 0;
}

static int link_node(struct vfs_node *node, struct vfs_node *dir, const char *name)
{
	struct vfs_parent parent;
	return name_in(dir, name, false, &parent) ?: vfs_link(node->lent, &parent, user_of(dir));
}

static void name_is_gone(struct vfs_node *node)
{
	node->removed = vfs_is_dir(node);
	node_detach(node);
}

static int remove_node(struct vfs_node *node)
{
	struct vfs_parent parent = lender_name(node->parent->lent, node->name);
	int err = vfs_is_dir(node) ? vfs_rmdir(&parent, user_of(node)) : vfs_unlink(&parent, user_of(node));
	if (!err)
		name_is_gone(node);
	return err;
}

static int rename_node(struct vfs_node *node, struct vfs_node *dir, const char *name, struct vfs_node *victim,
		       unsigned flags)
{
	struct vfs_parent from = lender_name(node->parent->lent, node->name), to;
	int err =
		host_may_rename(node, dir, name, victim, flags) ?: name_in(dir, name, vfs_is_dir(node), &to);
	/* If the child sees nothing there but the parent has something, it is hidden, and must survive. */
	err = err ?: vfs_rename(&from, &to, user_of(node), victim ? flags : flags | RENAME_NOREPLACE);
	if (err)
		return err == -EEXIST && !victim ? -EACCES : err;
	if (flags & RENAME_EXCHANGE) {
		node_exchange(node, victim);
		return 0;
	}
	if (victim)
		name_is_gone(victim);
	node_attach(node, dir, name);
	return 0;
}

static int change_node(struct vfs_node *node, const struct vfs_change *change)
{
	const struct vfs_user *user = user_of(node);
	if ((change->what & VFS_SET_OWNER) &&
	    (change->uid != node->attr->st_uid || change->gid != node->attr->st_gid))
		return -EPERM;
	int err = change->what & VFS_SET_SIZE ? vfs_truncate(node->lent, user, change->size) : 0;
	if (!err && (change->what & VFS_SET_OWNER))
		err = vfs_chown(node->lent, user, node->lent->attr->st_uid, node->lent->attr->st_gid);
	if (!err && (change->what & VFS_SET_MODE))
		err = vfs_chmod(node->lent, user, change->mode & ~SET_ID_BITS);
	if (!err && (change->what & VFS_SET_TIMES))
		err = vfs_set_times(node->lent, user, change->times);
	lent_refresh(node);
	return err;
}

static int set_xattr(struct vfs_node *node, const char *name, const struct buffer *value, int flags)
{
	return vfs_set_xattr(node->lent, user_of(node), name, value, flags);
}

static int statfs_node(struct vfs_node *node, struct statfs *st)
{
	return vfs_statfs(node->lent, st);
}

static int sync_folder(struct vfs_node *dir)
{
	return vfs_sync_folder(dir->lent);
}

static int lasting_fd(const struct vfs_mount *mount)
{
	return lent_lasting_fd(mount->root->lent);
}

/* The descriptor was opened through this very node, so it is as much the parent's. */
static void borrow(struct vfs_node *node, int fd, struct file_id id)
{
	vfs_borrow(node->lent, fd, id);
}

static const struct vfs_ops lent_ops = {
	.lookup = host_lookup,
	.stat = stat_node,
	.present = host_present_file,
	.access = check_access,
	.read_link = host_read_link,
	.open = host_open,
	.list = host_list,
	.create = create,
	.link = link_node,
	.remove = remove_node,
	.rename = rename_node,
	.change = change_node,
	.get_xattr = host_get_xattr,
	.list_xattrs = host_list_xattrs,
	.set_xattr = set_xattr,
	.statfs = statfs_node,
	.sync_folder = sync_folder,
	.lasting_fd = lasting_fd,
	.borrow = borrow,
};

int lent_write_through_mount(struct vfs *vfs, const char *path, const struct host_options *options,
			     struct vfs_mount **mount)
{
	struct host_options uncached = *options;
	uncached.uncached = true;
	*mount = mount_new(vfs, &lent_ops, "hostfs", 0);
	/* One device, though it may span several of the parent's mounts. */
	mount_assign_device(*mount);
	int err = host_tree_open(*mount, path, &uncached);
	return err ?: (*mount)->root->lent->mount->read_only ? -EROFS : 0;
}
