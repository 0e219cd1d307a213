#include "vfs/core/mount.h"

#include <sys/sysmacros.h>

#include "vfs/core/lower.h"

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
	if (mount->host) {
		free(mount->host->path);
		records_close(&mount->host->records);
	}
	free(mount->host);
	free(mount->path);
	free(mount);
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
	/* To a stacked VFS, the host is the one below. Only its scratch store is known by the real path. */
	AUTO_BUFFER struct buffer below = {0};
	if (vfs->lower_vfs && vfs_guest_path_of(vfs->lower_vfs, host_path, &below))
		host_path = below.data;
	const struct vfs_inode *inode = stored_inode_at(vfs, host_path);
	if (inode) {
		vfs_path(inode->aliases, out);
		return true;
	}
	const struct vfs_mount *mount, *best = NULL;
	DL_FOREACH(vfs->mounts, mount) {
		if (mount->path && mount->host && is_stacked(mount) == !!below.length &&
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
