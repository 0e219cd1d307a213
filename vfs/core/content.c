/* Reading what a node is and holds: attributes, link targets, listings, and opening it. */
#include <sys/statvfs.h>

#include "vfs/core/fifo.h"
#include "vfs/core/node.h"
#include "vfs/core/quota.h"

#define ST_FLAGS_VALID 0x20

int vfs_stat(struct vfs_node *node, struct stat *st)
{
	if (node->mount->ops->stat)
		return node->mount->ops->stat(node, st);
	*st = *node->attr;
	return 0;
}

void vfs_present(struct vfs_node *node, struct stat *st)
{
	if (vfs_type(node) == S_IFREG && node->mount->ops->present)
		node->mount->ops->present(node, st);
	else if (vfs_stat(node, st))
		*st = *node->attr;
}

int vfs_statfs(struct vfs_node *node, struct statfs *st)
{
	const struct vfs_mount *mount = node->mount;
	*st = (struct statfs){.f_bsize = getpagesize(), .f_frsize = getpagesize(), .f_namelen = NAME_MAX};
	int err = mount->ops->statfs ? mount->ops->statfs(node, st) : 0;
	quota_present(mount, st);
	if (mount->magic)
		st->f_type = mount->magic;
	st->f_fsid = (fsid_t){{mount->id, 0}};
	st->f_flags = ST_FLAGS_VALID | ST_RELATIME | ST_NOSUID | (mount->allows_devices ? 0 : ST_NODEV) |
		      (mount->read_only ? ST_RDONLY : 0);
	return err;
}

int vfs_read_link(struct vfs_node *node, const struct vfs_user *user, char target[PATH_MAX])
{
	if (vfs_type(node) != S_IFLNK || !node->mount->ops->read_link)
		return -EINVAL;
	return node->mount->ops->read_link(node, user, target);
}

int vfs_may_open(struct vfs_node *node, const struct vfs_user *user, int flags)
{
	mode_t type = vfs_type(node);
	if (type == S_IFLNK)
		return -ELOOP;
	if (type == S_IFDIR && opens_for_writing(flags))
		return -EISDIR;
	if ((type == S_IFCHR || type == S_IFBLK) && !node->mount->allows_devices)
		return -EACCES;
	int mask = ((flags & O_ACCMODE) == O_WRONLY ? 0 : R_OK) | (opens_for_writing(flags) ? W_OK : 0);
	int err = vfs_permission(node, user, mask);
	if (!err && (flags & O_NOATIME) && !vfs_user_owns(user, node))
		return -EPERM;
	return err;
}

int opened_from_fd(int fd, struct vfs_opened *opened)
{
	AUTO_CLOSE int owned = fd;
	struct stat st;
	int err = fd < 0 ? fd : or_errno(fstat(fd, &st));
	if (!err)
		*opened = (struct vfs_opened){take_fd(&owned), file_id_of(&st)};
	return err;
}

int vfs_open(struct vfs_node *node, int flags, struct vfs_opened *opened)
{
	if (vfs_type(node) == S_IFREG && opens_for_writing(flags))
		return quota_open_for_writing(node, flags, opened);
	/* A node with no parent is a file that only a descriptor leads to, such as a pipe. */
	if (vfs_type(node) == S_IFREG || !node->parent)
		return node->mount->ops->open(node, flags, opened);
	if (vfs_type(node) == S_IFIFO)
		return private_fifo_open(node, flags, opened);
	if (vfs_type(node) == S_IFCHR && node->mount->open_device)
		return node->mount->open_device(node, flags, opened);
	return -ENXIO;
}

int vfs_peek(struct vfs_node *node, struct vfs_opened *opened)
{
	const struct vfs_ops *ops = node->mount->ops;
	return ops->peek ? ops->peek(node, opened) : ops->open(node, O_RDONLY | O_NONBLOCK, opened);
}

int listing_add(struct vfs_listing *listing, const char *name, ino_t inode, mode_t type)
{
	size_t name_size = strlen(name) + 1;
	size_t size = roundup(offsetof(struct dirent64, d_name) + name_size, 8);
	if (listing->entries.length + size > VFS_MAX_LISTING_BYTES)
		return -ENOMEM;
	char *place = memset(buffer_reserve(&listing->entries, sizeof(struct dirent64)), 0, size);
	struct dirent64 *entry = (struct dirent64 *)place;
	entry->d_ino = inode;
	entry->d_reclen = size;
	entry->d_type = IFTODT(type);
	memcpy(place + offsetof(struct dirent64, d_name), name, name_size);
	buffer_set_length(&listing->entries, listing->entries.length + size);
	return 0;
}

static int list_mount_points(const struct vfs_node *dir, struct vfs_listing *listing)
{
	FOR_EACH_CHILD(child, dir) {
		const struct vfs_node *root = child->mounted;
		int err = root ? listing_add(listing, child->name, root->attr->st_ino, vfs_type(root)) : 0;
		if (err)
			return err;
	}
	return 0;
}

int vfs_list(struct vfs_node *dir, struct vfs_listing *listing)
{
	if (dir->removed)
		return -ENOENT;
	const struct vfs_node *parent = dir->parent ?: dir;
	return listing_add(listing, ".", dir->attr->st_ino, S_IFDIR)
	    ?: listing_add(listing, "..", parent->attr->st_ino, S_IFDIR)
	    ?: dir->mount->ops->list(dir, listing)
	    ?: (dir->leads_to_mount ? list_mount_points(dir, listing) : 0);
}

int vfs_list_names(struct vfs_node *dir, struct strings *names)
{
	struct vfs_listing listing = {0};
	int err = dir->mount->ops->list(dir, &listing);
	FOR_EACH_LISTED(entry, &listing)
		strings_add(names, entry->d_name);
	buffer_free(&listing.entries);
	return err;
}

int vfs_sync_folder(struct vfs_node *dir)
{
	return dir->mount->ops->sync_folder ? dir->mount->ops->sync_folder(dir) : 0;
}

int vfs_lasting_fd(const struct vfs_mount *mount)
{
	return mount->ops->lasting_fd ? mount->ops->lasting_fd(mount) : -1;
}
