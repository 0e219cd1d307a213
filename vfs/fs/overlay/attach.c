/* Putting a mount in the tree. It is here since the folders on the way may have to be made up. */
#include "vfs/core/mount.h"
#include "vfs/fs/overlay/overlay.h"

static void cover(struct vfs_node *point, struct vfs_mount *mount)
{
	struct vfs_node *root = mount->root;
	point->mounted = root;
	root->parent = vfs_ref(point->parent);
	node_set_name(root, point->name);
	for (struct vfs_node *step = point; step; step = step->parent)
		step->leads_to_mount = true;
	AUTO_BUFFER struct buffer path = {0};
	vfs_path(root, &path);
	mount->path = buffer_take(&path);
	/* Keep the list in the order of attachment, as /proc/mounts shows it. */
	DL_DELETE(mount->vfs->mounts, mount);
	DL_APPEND(mount->vfs->mounts, mount);
}

static struct vfs_node *absent_name(struct vfs_node *dir, const char *name)
{
	return node_child(dir, name) ?: node_add(dir, name);
}

static int make_up_folder(struct vfs_node *dir, const char *name, struct store *filler, uid_t uid, gid_t gid)
{
	struct vfs_node *folder;
	if (dir->mount->store && !dir->mount->host) {
		struct vfs_new file = {.mode = S_IFDIR | 0755,
				       .uid = dir->attr->st_uid,
				       .gid = dir->attr->st_gid,
				       .leads_to_mount = true};
		return dir->mount->ops->create(dir, name, &file, &folder, NULL);
	}
	struct vfs_mount *mount;
	int err = private_mount(dir->mount->vfs, filler, name,
				&(struct vfs_new){.mode = 0755, .uid = uid, .gid = gid}, &mount);
	if (err)
		return err;
	mount->read_only = dir->mount->read_only || !dir->mount->host;
	cover(absent_name(dir, name), mount);
	return 0;
}

int mount_attach(struct vfs_mount *mount, const char *guest_path, struct store *filler, uid_t uid, gid_t gid)
{
	struct vfs *vfs = mount->vfs;
	if (vfs->last_mount_id > VFS_MAX_MOUNTS)
		return -ENOSPC;
	if (streq(guest_path, "/")) {
		vfs->root = mount->root;
		mount->path = xstrdup("/");
		return vfs_is_dir(mount->root) ? 0 : -ENOTDIR;
	}
	const struct vfs_user root_user = {.privileged = true};
	AUTO_FREE char *path = xstrdup(guest_path);
	for (char *end = path;;) {
		end = strchrnul(end + 1, '/');
		bool last = !*end;
		*end = '\0';
		struct vfs_walk walk = {.user = &root_user, .root = vfs->root, .start = vfs->root};
		struct vfs_parent parent;
		struct vfs_node *node;
		/* A file replaces a link in its place; a folder goes where the link leads, as /lib does. */
		int err = vfs_walk_to_create(&walk, path, !last || vfs_is_dir(mount->root), &parent, &node);
		if (!err && !node && !last)
			err = make_up_folder(parent.dir, parent.name, filler, uid, gid);
		if (err)
			return err;
		if (!last) {
			*end = '/';
			continue;
		}
		if (node && vfs_is_dir(node) != vfs_is_dir(mount->root))
			return vfs_is_dir(node) ? -EISDIR : -ENOTDIR;
		if (node == vfs->root)
			return -EBUSY;
		cover(node ?: absent_name(parent.dir, parent.name), mount);
		return 0;
	}
}
