/* Changing modes, owners, times, sizes and extended attributes: who may, whatever the kind of mount. */
#include "vfs/core/acl.h"

#define KEEP_ID ((uid_t)-1)

/* A descriptor or a working directory may have kept the node while its file changed. */
static int prepare_change(struct vfs_node *node)
{
	struct stat st;
	if (node->mount->read_only)
		return -EROFS;
	if (!node->mount->ops->change)
		return -EPERM;
	return node->inode && vfs_type(node) == S_IFREG ? 0 : vfs_stat(node, &st);
}

int vfs_chmod(struct vfs_node *node, const struct vfs_user *user, mode_t mode)
{
	int err = prepare_change(node);
	if (err)
		return err;
	if (vfs_type(node) == S_IFLNK)
		return -EOPNOTSUPP;
	if (!vfs_user_owns(user, node))
		return -EPERM;
	if (!user->privileged && !vfs_user_in_group(user, node->attr->st_gid))
		mode &= ~S_ISGID;
	err = node->mount->ops->change(node,
				       &(struct vfs_change){.what = VFS_SET_MODE, .mode = mode & ALLPERMS});
	/* It may be open already. */
	if (!err)
		vfs_note_writer(node, user, false);
	return err;
}

static mode_t without_set_id(mode_t mode)
{
	return mode & ALLPERMS & ~fragile_bits(mode);
}

int vfs_chown(struct vfs_node *node, const struct vfs_user *user, uid_t uid, gid_t gid)
{
	int err = prepare_change(node);
	if (err)
		return err;
	const struct stat *attr = node->attr;
	struct vfs_change change = {
		.what = VFS_SET_OWNER,
		.uid = uid == KEEP_ID ? attr->st_uid : uid,
		.gid = gid == KEEP_ID ? attr->st_gid : gid,
		.mode = without_set_id(attr->st_mode),
	};
	if (!vfs_is_dir(node) && change.mode != (attr->st_mode & ALLPERMS))
		change.what |= VFS_SET_MODE;
	bool changes_anything = uid != KEEP_ID || gid != KEEP_ID || (change.what & VFS_SET_MODE);
	bool within_own_rights = user->uid == attr->st_uid && change.uid == attr->st_uid &&
				 (change.gid == attr->st_gid || vfs_user_in_group(user, change.gid));
	if (changes_anything && !user->privileged && !within_own_rights)
		return -EPERM;
	return node->mount->ops->change(node, &change);
}

int vfs_set_times(struct vfs_node *node, const struct vfs_user *user, const struct timespec times[2])
{
	int err = prepare_change(node);
	if (!err && !vfs_user_owns(user, node)) {
		bool only_touches = times[0].tv_nsec == UTIME_NOW && times[1].tv_nsec == UTIME_NOW;
		err = only_touches ? vfs_permission(node, user, W_OK) : -EPERM;
	}
	struct vfs_change change = {.what = VFS_SET_TIMES, .times = {times[0], times[1]}};
	return err ?: node->mount->ops->change(node, &change);
}

int vfs_truncate(struct vfs_node *node, const struct vfs_user *user, off_t size)
{
	if (vfs_type(node) != S_IFREG)
		return vfs_is_dir(node) ? -EISDIR : -EINVAL;
	int err = vfs_permission(node, user, W_OK) ?: prepare_change(node);
	if (err)
		return err;
	struct vfs_change change = {
		.what = VFS_SET_SIZE, .size = size, .mode = without_set_id(node->attr->st_mode)};
	if (!user->privileged && change.mode != (node->attr->st_mode & ALLPERMS))
		change.what |= VFS_SET_MODE;
	return node->mount->ops->change(node, &change);
}

void vfs_note_writer(struct vfs_node *node, const struct vfs_user *user, bool has_emptied)
{
	const struct vfs_ops *ops = node->mount->ops;
	const mode_t mode = node->attr->st_mode;
	if (!S_ISREG(mode) || !fragile_bits(mode) || !ops->mind_writes)
		return;
	if (has_emptied && !user->privileged)
		ops->change(node, &(struct vfs_change){.what = VFS_SET_MODE, .mode = without_set_id(mode)});
	else
		ops->mind_writes(node, !user->privileged);
}

/* Beside ACLs, only user.* attributes exist here: the others would be privileges on the host. */
static int check_xattr(struct vfs_node *node, const struct vfs_user *user, const char *name, int mask)
{
	bool writing = mask == W_OK;
	if (starts_with(name, "trusted.") || starts_with(name, "security."))
		return writing ? (user->privileged ? -EOPNOTSUPP : -EPERM) : -ENODATA;
	if (!starts_with(name, "user."))
		return -EOPNOTSUPP;
	if (vfs_type(node) != S_IFREG && !vfs_is_dir(node))
		return writing ? -EPERM : -ENODATA;
	if (writing && vfs_is_dir(node) && (node->attr->st_mode & S_ISVTX) && !vfs_user_owns(user, node))
		return -EPERM;
	int err = vfs_permission(node, user, mask);
	if (!err && !node->mount->ops->get_xattr)
		return -EOPNOTSUPP;
	return err ?: streq(name, "user.") ? -EINVAL : 0;
}

int vfs_get_xattr(struct vfs_node *node, const struct vfs_user *user, const char *name, struct buffer *value)
{
	if (is_name_of_acl(name))
		return acl_get(node, name, value);
	return check_xattr(node, user, name, R_OK) ?: node->mount->ops->get_xattr(node, name, value);
}

bool vfs_may_have_xattrs(const struct vfs_node *node)
{
	return vfs_type(node) == S_IFREG || vfs_is_dir(node) || acl_of(node, ACCESS_ACL);
}

int vfs_list_xattrs(struct vfs_node *node, struct buffer *names)
{
	bool can_have_any = node->mount->ops->list_xattrs && vfs_may_have_xattrs(node);
	return can_have_any ? node->mount->ops->list_xattrs(node, names) : 0;
}

int vfs_set_xattr(struct vfs_node *node, const struct vfs_user *user, const char *name,
		  const struct buffer *value, int flags)
{
	if (node->mount->read_only)
		return -EROFS;
	if (is_name_of_acl(name))
		return acl_set(node, user, name, value);
	return check_xattr(node, user, name, W_OK) ?: node->mount->ops->set_xattr(node, name, value, flags);
}
