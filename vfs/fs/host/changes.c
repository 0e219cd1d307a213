/* Changing the host's files, for a write-through mount. */
#include <stdio.h>
#include <sys/xattr.h>

#include "vfs/fs/host/host.h"

static int check_access(struct vfs_node *node, int mask)
{
	AUTO_CLOSE int handle = host_open_handle(node);
	if (handle < 0)
		return handle;
	/* Running a program needs only the right to read it, even on a noexec mount. */
	return or_errno(faccessat(AT_FDCWD, fd_path(handle).text, vfs_is_dir(node) ? mask : mask & ~X_OK,
				  AT_EACCESS));
}

static int create_regular(int dir_fd, const char *name, const struct vfs_new *file, struct stat *st,
			  struct vfs_opened *opened)
{
	int flags = file->open_flags | O_CLOEXEC | (name ? O_CREAT | O_EXCL : O_TMPFILE);
	AUTO_CLOSE int fd = or_errno(openat(dir_fd, name ?: ".", flags, file->mode & ALLPERMS));
	int err = fd < 0 ? fd : or_errno(fstat(fd, st));
	if (!err && opened)
		*opened = (struct vfs_opened){take_fd(&fd), file_id_of(st)};
	return err;
}

static int create_other(int dir_fd, const char *name, const struct vfs_new *file, struct stat *st)
{
	mode_t mode = file->mode;
	int err = -EPERM;
	if (S_ISDIR(mode))
		err = or_errno(mkdirat(dir_fd, name, mode & ALLPERMS));
	else if (S_ISLNK(mode))
		err = or_errno(symlinkat(file->link_target, dir_fd, name));
	else if (S_ISFIFO(mode) || S_ISSOCK(mode))
		err = or_errno(mknodat(dir_fd, name, mode, 0));
	return err ?: or_errno(fstatat(dir_fd, name, st, AT_SYMLINK_NOFOLLOW));
}

static int create(struct vfs_node *dir, const char *name, const struct vfs_new *file,
		  struct lower_entry *made, struct vfs_opened *opened)
{
	int dir_fd = host_folder_fd(dir);
	if (dir_fd < 0)
		return dir_fd;
	return S_ISREG(file->mode) ? create_regular(dir_fd, name, file, &made->st, opened)
				   : create_other(dir_fd, name, file, &made->st);
}

static int link_node(struct vfs_node *node, struct vfs_node *dir, const char *name)
{
	AUTO_CLOSE int handle = host_open_handle(node);
	int dir_fd = handle < 0 ? handle : host_folder_fd(dir);
	if (dir_fd < 0)
		return dir_fd;
	/* This follows the link in /proc to the very file that we checked, and no further. */
	return or_errno(linkat(AT_FDCWD, fd_path(handle).text, dir_fd, name, AT_SYMLINK_FOLLOW));
}

static int remove_node(struct vfs_node *node)
{
	int dir_fd = host_folder_fd(node->parent);
	return dir_fd < 0 ? dir_fd
			  : or_errno(unlinkat(dir_fd, node->name, vfs_is_dir(node) ? AT_REMOVEDIR : 0));
}

static int rename_node(struct vfs_node *node, struct vfs_node *dir, const char *name, unsigned flags)
{
	/* A copy, since opening the second folder may push the first out of the cache. */
	AUTO_CLOSE int from_fd = host_open_handle(node->parent);
	int to_fd = from_fd < 0 ? from_fd : host_folder_fd(dir);
	if (to_fd < 0)
		return to_fd;
	int err = or_errno(renameat2(from_fd, node->name, to_fd, name, flags));
	if (err != -EINVAL || flags != RENAME_NOREPLACE)
		return err;
	/* Not every file system has that flag. */
	if (faccessat(to_fd, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
		return -EEXIST;
	return or_errno(renameat(from_fd, node->name, to_fd, name));
}

static int change_node(struct vfs_node *node, const struct vfs_change *change)
{
	AUTO_CLOSE int handle = host_open_handle(node);
	if (handle < 0)
		return handle;
	const struct short_text path = fd_path(handle);
	int err = change->what & VFS_SET_SIZE ? or_errno(truncate(path.text, change->size)) : 0;
	if (!err && (change->what & VFS_SET_MODE))
		err = or_errno(chmod(path.text, change->mode));
	if (!err && (change->what & VFS_SET_TIMES))
		err = or_errno(utimensat(AT_FDCWD, path.text, change->times, 0));
	return err;
}

static int set_xattr(struct vfs_node *node, const char *name, const struct buffer *value, int flags)
{
	AUTO_CLOSE int handle = host_open_handle(node);
	if (handle < 0)
		return handle;
	if (!value)
		return or_errno(removexattr(fd_path(handle).text, name));
	return or_errno(setxattr(fd_path(handle).text, name, buffer_text(value), value->length, flags));
}

static int sync_folder(struct vfs_node *dir)
{
	int handle = host_folder_fd(dir);
	AUTO_CLOSE int fd = handle < 0 ? handle : reopen_fd(handle, O_RDONLY | O_DIRECTORY);
	return fd < 0 ? fd : or_errno(fsync(fd));
}

static int lasting_fd(const struct vfs_mount *mount)
{
	return mount->root->fd;
}

static int hold(struct vfs_node *node)
{
	if (node->fd >= 0)
		return 0;
	int fd = vfs_is_dir(node) ? host_folder_fd(node) : host_open_handle(node);
	if (fd >= 0)
		node->fd = fd;
	return MIN(fd, 0);
}

static void borrow(struct vfs_node *node, int fd, UNUSED struct file_id id)
{
	node->fd = fd;
}

const struct lower_changes host_changes = {
	.access = check_access,
	.create = create,
	.link = link_node,
	.remove = remove_node,
	.rename = rename_node,
	.change = change_node,
	.set_xattr = set_xattr,
	.sync_folder = sync_folder,
	.lasting_fd = lasting_fd,
	.hold = hold,
	.borrow = borrow,
};
