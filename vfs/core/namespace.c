/* Making, linking, removing and renaming names: the checks that are the same for every kind of mount. */
#include <stdio.h>

#include "vfs/core/acl.h"
#include "vfs/core/fifo.h"
#include "vfs/core/node.h"
#include "vfs/core/quota.h"

static int may_change_folder(struct vfs_node *dir, const struct vfs_user *user)
{
	if (dir->removed)
		return -ENOENT;
	int err = vfs_permission(dir, user, W_OK | X_OK);
	return err ?: dir->mount->ops->create ? 0 : -EPERM;
}

static int check_name_is_free(const struct vfs_parent *parent, bool for_folder)
{
	if (is_dot_or_dot_dot(parent->name))
		return -EEXIST;
	struct vfs_node *existing;
	int err = vfs_lookup(parent->dir, parent->name, &existing);
	if (err != -ENOENT)
		return err ?: -EEXIST;
	return parent->trailing_slash && !for_folder ? -ENOENT : 0;
}

static void choose_owner(const struct vfs_node *dir, const struct vfs_user *user, struct vfs_new *file)
{
	file->uid = user->uid;
	file->gid = user->gid;
	if (!(dir->attr->st_mode & S_ISGID))
		return;
	file->gid = dir->attr->st_gid;
	if (S_ISDIR(file->mode))
		file->mode |= S_ISGID;
	else if ((file->mode & S_IXGRP) && !user->privileged && !vfs_user_in_group(user, file->gid))
		file->mode &= ~S_ISGID;
}

static int create(struct vfs_node *dir, const char *name, const struct vfs_user *user, struct vfs_new *file,
		  struct vfs_node **node, struct vfs_opened *opened)
{
	choose_owner(dir, user, file);
	acl_inherit(dir, file);
	const int err = quota_may_create(dir) ?: dir->mount->ops->create(dir, name, file, node, opened) ?: quota_note_created(*node, opened);
	if (!err)
		vfs_note_writer(*node, user, false);
	return err;
}

int vfs_create(const struct vfs_parent *parent, const struct vfs_user *user, struct vfs_new file,
	       struct vfs_node **node, struct vfs_opened *opened)
{
	int err = check_name_is_free(parent, S_ISDIR(file.mode)) ?: may_change_folder(parent->dir, user);
	if (err)
		return err;
	if ((S_ISCHR(file.mode) || S_ISBLK(file.mode)) && !user->privileged)
		return -EPERM;
	return create(parent->dir, parent->name, user, &file, node, opened);
}

int vfs_create_unnamed(struct vfs_node *dir, const struct vfs_user *user, struct vfs_new file,
		       struct vfs_node **node, struct vfs_opened *opened)
{
	int err = vfs_is_dir(dir) ? may_change_folder(dir, user) : -ENOTDIR;
	return err ?: create(dir, NULL, user, &file, node, opened);
}

/* Linux's protected_hardlinks: only what one could have written anyway may be pinned by a link. */
static bool may_link(struct vfs_node *node, const struct vfs_user *user)
{
	mode_t mode = node->attr->st_mode;
	return vfs_user_owns(user, node) ||
	       (S_ISREG(mode) && !fragile_bits(mode) && !vfs_permission(node, user, R_OK | W_OK));
}

int vfs_link(struct vfs_node *node, const struct vfs_parent *parent, const struct vfs_user *user)
{
	struct vfs_node *dir = parent->dir;
	int err = check_name_is_free(parent, false);
	if (err)
		return err;
	if (dir->mount->read_only)
		return -EROFS;
	if (node->mount != dir->mount)
		return -EXDEV;
	if (!may_link(node, user))
		return -EPERM;
	err = may_change_folder(dir, user);
	if (err)
		return err;
	return vfs_is_dir(node) ? -EPERM : dir->mount->ops->link(node, dir, parent->name);
}

static int may_remove(struct vfs_node *dir, const struct vfs_node *node, const struct vfs_user *user,
		      bool as_folder)
{
	int err = may_change_folder(dir, user);
	if (err)
		return err;
	if ((dir->attr->st_mode & S_ISVTX) && !vfs_user_owns(user, node) && !vfs_user_owns(user, dir))
		return -EPERM;
	if (as_folder != vfs_is_dir(node))
		return as_folder ? -ENOTDIR : -EISDIR;
	return vfs_is_mount_root(node) ? -EBUSY : 0;
}

static int find_victim(const struct vfs_parent *parent, struct vfs_node **node)
{
	return parent->dir->mount->read_only ? -EROFS : vfs_lookup(parent->dir, parent->name, node);
}

static int remove_name(struct vfs_node *node)
{
	int handle, err = quota_begin_removal(node, &handle) ?: node->mount->ops->remove(node);
	quota_end_removal(node, handle, !err);
	return err;
}

int vfs_unlink(const struct vfs_parent *parent, const struct vfs_user *user)
{
	struct vfs_node *node;
	int err = is_dot_or_dot_dot(parent->name) ? -EISDIR : find_victim(parent, &node);
	if (err)
		return err;
	if (parent->trailing_slash)
		return vfs_is_dir(node) ? -EISDIR : -ENOTDIR;
	bool last_name_of_fifo = vfs_type(node) == S_IFIFO && node->attr->st_nlink == 1;
	err = may_remove(parent->dir, node, user, false) ?: remove_name(node);
	if (!err && last_name_of_fifo)
		private_fifo_remove(node);
	return err;
}

int vfs_rmdir(const struct vfs_parent *parent, const struct vfs_user *user)
{
	if (parent->is_root)
		return -EBUSY;
	if (is_dot_or_dot_dot(parent->name))
		return parent->name[1] ? -ENOTEMPTY : -EINVAL;
	struct vfs_node *node;
	int err = find_victim(parent, &node) ?: may_remove(parent->dir, node, user, true);
	if (err)
		return err;
	return node->leads_to_mount ? -ENOTEMPTY : remove_name(node);
}

static int check_rename_shape(const struct vfs_parent *from, const struct vfs_node *node,
			      const struct vfs_parent *to, const struct vfs_node *victim, unsigned flags)
{
	bool exchange = flags & RENAME_EXCHANGE;
	if ((flags & RENAME_NOREPLACE) && victim)
		return -EEXIST;
	if (exchange && !victim)
		return -ENOENT;
	if (exchange && !vfs_is_dir(victim) && to->trailing_slash)
		return -ENOTDIR;
	if (!vfs_is_dir(node) && (from->trailing_slash || (!exchange && to->trailing_slash)))
		return -ENOTDIR;
	if (node_is_within(to->dir, node))
		return -EINVAL;
	if (victim && node_is_within(from->dir, victim))
		return exchange ? -EINVAL : -ENOTEMPTY;
	return 0;
}

static int may_rename(struct vfs_node *node, struct vfs_node *dir, struct vfs_node *victim,
		      const struct vfs_user *user, bool exchange)
{
	int err = may_remove(node->parent, node, user, vfs_is_dir(node));
	if (err)
		return err;
	err = victim ? may_remove(dir, victim, user, vfs_is_dir(exchange ? victim : node))
		     : may_change_folder(dir, user);
	/* A folder that changes parent has its ".." rewritten. */
	if (!err && dir != node->parent && vfs_is_dir(node))
		err = vfs_permission(node, user, W_OK);
	if (!err && dir != node->parent && exchange && vfs_is_dir(victim))
		err = vfs_permission(victim, user, W_OK);
	if (err)
		return err;
	/* Moving a folder would carry off a mount that protects something in it, and leave the path free. */
	return node->leads_to_mount || (victim && victim->leads_to_mount) ? -EBUSY : 0;
}

static int move_name(struct vfs_node *node, const struct vfs_parent *to, struct vfs_node *victim,
		     unsigned flags)
{
	if (!victim || (flags & RENAME_EXCHANGE))
		return node->mount->ops->rename(node, to->dir, to->name, victim, flags);
	int handle, err = quota_begin_removal(victim, &handle)
				  ?: node->mount->ops->rename(node, to->dir, to->name, victim, flags);
	quota_end_removal(victim, handle, !err);
	return err;
}

int vfs_rename(const struct vfs_parent *from, const struct vfs_parent *to, const struct vfs_user *user,
	       unsigned flags)
{
	if (from->dir->mount != to->dir->mount)
		return -EXDEV;
	if (is_dot_or_dot_dot(from->name))
		return -EBUSY;
	if (is_dot_or_dot_dot(to->name))
		return flags & RENAME_NOREPLACE ? -EEXIST : -EBUSY;
	struct vfs_node *node, *victim = NULL;
	int err = find_victim(from, &node);
	if (err)
		return err;
	err = vfs_lookup(to->dir, to->name, &victim);
	if (err && (err != -ENOENT || to->dir->removed))
		return err;
	err = check_rename_shape(from, node, to, victim, flags);
	if (err)
		return err;
	/* A copy has the number of its original, which the host may have given to another file. */
	if (victim && victim->mount == node->mount && node->inode == victim->inode &&
	    same_file(file_id_of(node->attr), file_id_of(victim->attr)))
		return 0;
	return may_rename(node, to->dir, victim, user, flags & RENAME_EXCHANGE)
		       ?: move_name(node, to, victim, flags);
}
