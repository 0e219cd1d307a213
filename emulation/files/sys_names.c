/* The calls that make, link, remove and rename. */
#include <stdio.h>

#include "emulation/core/handlers.h"
#include "emulation/core/paths.h"

static struct verdict create_at(const struct call *call, int dir_fd, uint64_t path, struct vfs_new file)
{
	struct vfs_parent parent;
	struct vfs_node *node;
	struct vfs_user user = task_user(call->task);
	file.umask = S_ISLNK(file.mode) ? 0 : call->task->fs->umask;
	return reply_result(resolve_parent(call, dir_fd, path, &parent)
				    ?: vfs_create(&parent, &user, file, &node, NULL));
}

static struct verdict make_folder_at(const struct call *call, int dir_fd, uint64_t path, mode_t mode)
{
	mode &= ACCESSPERMS | S_ISVTX;
	return create_at(call, dir_fd, path, (struct vfs_new){.mode = S_IFDIR | mode});
}

struct verdict sys_mkdirat(struct call *call)
{
	return make_folder_at(call, arg_int(call, 0), call->args[1], arg_flags(call, 2));
}

struct verdict sys_mkdir(struct call *call)
{
	return make_folder_at(call, AT_FDCWD, call->args[0], arg_flags(call, 1));
}

static struct verdict make_node_at(const struct call *call, int dir_fd, uint64_t path, mode_t mode,
				   unsigned device)
{
	mode_t type = mode & S_IFMT ?: S_IFREG;
	bool is_device = type == S_IFCHR || type == S_IFBLK;
	if (!is_device && type != S_IFREG && type != S_IFIFO && type != S_IFSOCK)
		return reply_error(type == S_IFDIR ? -EPERM : -EINVAL);
	mode = type | (mode & ALLPERMS);
	return create_at(call, dir_fd, path,
			 (struct vfs_new){.mode = mode, .device = is_device ? device : 0});
}

struct verdict sys_mknodat(struct call *call)
{
	return make_node_at(call, arg_int(call, 0), call->args[1], arg_flags(call, 2), arg_flags(call, 3));
}

struct verdict sys_mknod(struct call *call)
{
	return make_node_at(call, AT_FDCWD, call->args[0], arg_flags(call, 1), arg_flags(call, 2));
}

static struct verdict make_symlink_at(const struct call *call, uint64_t target_address, int dir_fd,
				      uint64_t path)
{
	char target[PATH_MAX];
	int err = read_path(call, target_address, target);
	if (err || !*target)
		return reply_error(err ?: -ENOENT);
	return create_at(call, dir_fd, path,
			 (struct vfs_new){.mode = S_IFLNK | ACCESSPERMS, .link_target = target});
}

struct verdict sys_symlinkat(struct call *call)
{
	return make_symlink_at(call, call->args[0], arg_int(call, 1), call->args[2]);
}

struct verdict sys_symlink(struct call *call)
{
	return make_symlink_at(call, call->args[0], AT_FDCWD, call->args[1]);
}

static int link_at(const struct call *call, int from_fd, uint64_t from, int to_fd, uint64_t to, int flags)
{
	if (flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH))
		return -EINVAL;
	struct vfs_node *node;
	struct vfs_parent parent;
	struct vfs_user user = task_user(call->task);
	int err = resolve(call, from_fd, from, flags | (flags & AT_SYMLINK_FOLLOW ? 0 : AT_SYMLINK_NOFOLLOW),
			  &node);
	return err ?: resolve_parent(call, to_fd, to, &parent) ?: vfs_link(node, &parent, &user);
}

struct verdict sys_linkat(struct call *call)
{
	return reply_result(link_at(call, arg_int(call, 0), call->args[1], arg_int(call, 2), call->args[3],
				    arg_int(call, 4)));
}

struct verdict sys_link(struct call *call)
{
	return reply_result(link_at(call, AT_FDCWD, call->args[0], AT_FDCWD, call->args[1], 0));
}

static int unlink_at(const struct call *call, int dir_fd, uint64_t path, int flags)
{
	struct vfs_parent parent;
	struct vfs_user user = task_user(call->task);
	int err = flags & ~AT_REMOVEDIR ? -EINVAL : resolve_parent(call, dir_fd, path, &parent);
	if (err)
		return err;
	return flags ? vfs_rmdir(&parent, &user) : vfs_unlink(&parent, &user);
}

struct verdict sys_unlinkat(struct call *call)
{
	return reply_result(unlink_at(call, arg_int(call, 0), call->args[1], arg_int(call, 2)));
}

struct verdict sys_unlink(struct call *call)
{
	return reply_result(unlink_at(call, AT_FDCWD, call->args[0], 0));
}

struct verdict sys_rmdir(struct call *call)
{
	return reply_result(unlink_at(call, AT_FDCWD, call->args[0], AT_REMOVEDIR));
}

static int rename_at(const struct call *call, int from_fd, uint64_t from_path, int to_fd, uint64_t to_path,
		     unsigned flags)
{
	if (flags && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE)
		return -EINVAL;
	struct vfs_parent from, to;
	struct vfs_user user = task_user(call->task);
	int err =
		resolve_parent(call, from_fd, from_path, &from) ?: resolve_parent(call, to_fd, to_path, &to);
	return err ?: vfs_rename(&from, &to, &user, flags);
}

struct verdict sys_renameat2(struct call *call)
{
	return reply_result(rename_at(call, arg_int(call, 0), call->args[1], arg_int(call, 2), call->args[3],
				      arg_flags(call, 4)));
}

struct verdict sys_renameat(struct call *call)
{
	return reply_result(
		rename_at(call, arg_int(call, 0), call->args[1], arg_int(call, 2), call->args[3], 0));
}

struct verdict sys_rename(struct call *call)
{
	return reply_result(rename_at(call, AT_FDCWD, call->args[0], AT_FDCWD, call->args[1], 0));
}
