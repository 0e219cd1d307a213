#include "vfs/mount.h"

#include <sys/sysmacros.h>

#include "vfs/fs/overlay/overlay.h"
#include "vfs/fs/parent/parent.h"

/* Far above the anonymous devices that the host gives out. */
#define FIRST_DEVICE_MINOR 0x7b00

struct vfs_mount *mount_new(struct vfs *vfs, const struct vfs_ops *ops, const char *type, long magic)
{
	struct vfs_mount *mount = NEW(struct vfs_mount);
	*mount = (struct vfs_mount){
		.vfs = vfs, .ops = ops, .id = ++vfs->last_mount_id, .type = type, .magic = magic};
	mount->root = vfs_ref(node_new(mount, NULL, ""));
	mount->root->detached = false;
	mount->root->own_attr =
		(struct stat){.st_mode = S_IFDIR | 0755, .st_ino = 1, .st_nlink = 2, .st_blksize = 4096};
	DL_APPEND(vfs->mounts, mount);
	return mount;
}

void mount_assign_device(struct vfs_mount *mount)
{
	mount->root->own_attr.st_dev = mount->device = makedev(0, FIRST_DEVICE_MINOR + mount->id);
}

void mount_destroy(struct vfs_mount *mount)
{
	if (mount->ops->destroy)
		mount->ops->destroy(mount);
	DL_DELETE(mount->vfs->mounts, mount);
	if (mount->host)
		free(mount->host->path);
	free(mount->host);
	free(mount->path);
	free(mount);
}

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

static const struct vfs_inode *stored_inode_at(const struct vfs *vfs, const char *host_path)
{
	const struct vfs_mount *mount;
	DL_FOREACH(vfs->mounts, mount) {
		const struct inode *record =
			mount->store ? store_inode_of_path(mount->store, host_path) : NULL;
		if (record && record->user)
			return record->user;
	}
	return NULL;
}

bool vfs_guest_path_of(struct vfs *vfs, const char *host_path, struct buffer *out)
{
	/* To a child, the host is its parent. Only its scratch store is known by the real path. */
	AUTO_BUFFER struct buffer in_parent = {0};
	if (vfs->lender && vfs_guest_path_of(vfs->lender->vfs, host_path, &in_parent))
		host_path = in_parent.data;
	const struct vfs_inode *inode = stored_inode_at(vfs, host_path);
	if (inode) {
		vfs_path(inode->aliases, out);
		return true;
	}
	const struct vfs_mount *mount, *best = NULL;
	DL_FOREACH(vfs->mounts, mount) {
		if (mount->path && mount->host && is_lent(mount) == !!in_parent.length &&
		    path_below(host_path, mount->host->path) &&
		    (!best || strlen(mount->host->path) >= strlen(best->host->path)))
			best = mount;
	}
	if (!best)
		return false;
	AUTO_FREE char *path = path_join(best->path, path_below(host_path, best->host->path));
	buffer_add_text(out, path);
	return true;
}

bool vfs_body_has_moved(struct vfs *vfs, const char *host_path, ino_t host_inode)
{
	const struct vfs_inode *inode = stored_inode_at(vfs, host_path);
	return inode && inode->record->has_body && inode->file.inode == host_inode;
}
