/* Mode bits and ACLs against the virtual user. The host's own check is no use: the supervisor may be root. */
#include "vfs/core/acl.h"

bool vfs_user_in_group(const struct vfs_user *user, gid_t gid)
{
	for (size_t i = 0; i < user->group_count; i++)
		if (user->groups[i] == gid)
			return true;
	return user->gid == gid;
}

bool vfs_user_owns(const struct vfs_user *user, const struct vfs_node *node)
{
	return user->privileged || user->uid == node->attr->st_uid;
}

static bool mode_allows(const struct vfs_node *node, const struct vfs_user *user, int mask)
{
	const struct stat *attr = node->attr;
	if (user->privileged)
		return !(mask & X_OK) || S_ISDIR(attr->st_mode) || (attr->st_mode & 0111);
	/* As on Linux, a list with an empty mask is not looked at. */
	const struct buffer *acl =
		user->uid != attr->st_uid && (attr->st_mode & S_IRWXG) ? acl_of(node, ACCESS_ACL) : NULL;
	if (acl)
		return acl_allows(acl, attr, user, mask);
	mode_t granted = attr->st_mode;
	if (user->uid == attr->st_uid)
		granted >>= 6;
	else if (vfs_user_in_group(user, attr->st_gid))
		granted >>= 3;
	return !(mask & ~granted);
}

int vfs_permission(struct vfs_node *node, const struct vfs_user *user, int mask)
{
	mode_t type = vfs_type(node);
	if ((mask & W_OK) && node->mount->read_only &&
	    (type == S_IFREG || type == S_IFDIR || type == S_IFLNK))
		return -EROFS;
	if (!mode_allows(node, user, mask))
		return -EACCES;
	return node->mount->ops->permit ? node->mount->ops->permit(node, mask) : 0;
}

int vfs_access(struct vfs_node *node, const struct vfs_user *user, int mask)
{
	int err = vfs_permission(node, user, mask);
	if (err || !mask || !node->mount->ops->access)
		return err;
	return node->mount->ops->access(node, mask);
}
