/* The calls that look at a file without opening it. */
#include <sys/sysmacros.h>

#include "emulation/core/fd/descriptors.h"
#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/core/paths.h"
#include "emulation/files/stream_files.h"
#include "vfs/store/birth.h"

#define STAT_FLAGS (AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT | AT_STATX_SYNC_TYPE)

/* `*node` may be left NULL for a descriptor. */
static int stat_at(const struct call *call, int dir_fd, uint64_t path_address, int flags, struct stat *st,
		   struct vfs_node **node)
{
	NOT_ZEROED char path[PATH_MAX];
	path[0] = '\0';
	int err = !path_address && (flags & AT_EMPTY_PATH) ? 0 : read_path(call, path_address, path);
	if (!err && !*path && (flags & AT_EMPTY_PATH) && dir_fd != AT_FDCWD)
		return descriptor_stat(call->task, dir_fd, st, node);
	if (flags & ~STAT_FLAGS)
		return -EINVAL;
	err = err ?: resolve_copied(call->task, dir_fd, path, flags, node) ?: vfs_stat(*node, st);
	if (!err)
		CALL_HOOKS(file_stat, call->task, *node);
	return err;
}

static struct verdict reply_stat(const struct call *call, int dir_fd, uint64_t path, int flags,
				 stat_giver *give)
{
	struct stat st;
	struct vfs_node *node;
	int err = stat_at(call, dir_fd, path, flags, &st, &node);
	if (err)
		return reply_error(err);
	struct verdict verdict;
	const bool may_be_stream = node || MAY_BE_OUTPUT_FILE(dir_fd);
	return may_be_stream && stream_file_stat(call, dir_fd, &st, give, &verdict) ? verdict
										    : give(call, &st, node);
}

static struct timespec shown_time(const struct call *call, const struct vfs_node *node, struct timespec time)
{
	CALL_HOOKS(file_time_to_guest, sandbox_of(call), node, &time);
	return time;
}

/* A mere read moves it, so it tells nothing of how files compare. */
static struct timespec shown_access_time(const struct call *call, const struct stat *st)
{
	return shown_time(call, NULL, st->st_atim);
}

static struct verdict give_stat(const struct call *call, const struct stat *st, const struct vfs_node *node)
{
	struct stat shown = *st;
	shown.st_atim = shown_access_time(call, st);
	shown.st_mtim = shown_time(call, node, st->st_mtim);
	shown.st_ctim = shown_time(call, node, st->st_ctim);
	set_birth(&shown, (struct timespec){0});
	return reply_result(
		guest_write(call, call->args[call->number == SYS_newfstatat ? 2 : 1], &shown, sizeof(shown)));
}

struct verdict sys_newfstatat(struct call *call)
{
	return reply_stat(call, arg_int(call, 0), call->args[1], arg_int(call, 3), give_stat);
}

struct verdict sys_stat(struct call *call)
{
	return reply_stat(call, AT_FDCWD, call->args[0], 0, give_stat);
}

struct verdict sys_lstat(struct call *call)
{
	return reply_stat(call, AT_FDCWD, call->args[0], AT_SYMLINK_NOFOLLOW, give_stat);
}

struct verdict sys_fstat(struct call *call)
{
	int fd = arg_int(call, 0);
	return fd < 0 ? reply_error(-EBADF) : reply_stat(call, fd, 0, AT_EMPTY_PATH, give_stat);
}

static struct statx_timestamp statx_time(struct timespec time)
{
	return (struct statx_timestamp){.tv_sec = time.tv_sec, .tv_nsec = time.tv_nsec};
}

static struct verdict give_statx(const struct call *call, const struct stat *st, const struct vfs_node *node)
{
	struct statx result = {
		.stx_mask = STATX_BASIC_STATS | STATX_MNT_ID,
		.stx_blksize = st->st_blksize,
		.stx_attributes = node && vfs_is_mount_root(node) ? STATX_ATTR_MOUNT_ROOT : 0,
		.stx_attributes_mask = STATX_ATTR_MOUNT_ROOT,
		.stx_nlink = st->st_nlink,
		.stx_uid = st->st_uid,
		.stx_gid = st->st_gid,
		.stx_mode = st->st_mode,
		.stx_ino = st->st_ino,
		.stx_size = st->st_size,
		.stx_blocks = st->st_blocks,
		.stx_atime = statx_time(shown_access_time(call, st)),
		.stx_ctime = statx_time(shown_time(call, node, st->st_ctim)),
		.stx_mtime = statx_time(shown_time(call, node, st->st_mtim)),
		.stx_rdev_major = major(st->st_rdev),
		.stx_rdev_minor = minor(st->st_rdev),
		.stx_dev_major = major(st->st_dev),
		.stx_dev_minor = minor(st->st_dev),
		.stx_mnt_id = node ? node->mount->id : 0,
	};
	if ((arg_flags(call, 3) & STATX_BTIME) && birth_of(st).tv_sec) {
		result.stx_mask |= STATX_BTIME;
		result.stx_btime = statx_time(shown_time(call, node, birth_of(st)));
	}
	return reply_result(guest_write(call, call->args[4], &result, sizeof(result)));
}

struct verdict sys_statx(struct call *call)
{
	int flags = arg_int(call, 2);
	if ((arg_flags(call, 3) & STATX__RESERVED) || (flags & AT_STATX_SYNC_TYPE) == AT_STATX_SYNC_TYPE)
		return reply_error(-EINVAL);
	return reply_stat(call, arg_int(call, 0), call->args[1], flags, give_statx);
}

static int write_statfs(const struct call *call, struct vfs_node *node)
{
	struct statfs st;
	return vfs_statfs(node, &st) ?: guest_write(call, call->args[1], &st, sizeof(st));
}

struct verdict sys_statfs(struct call *call)
{
	struct vfs_node *node;
	return reply_result(resolve(call, AT_FDCWD, call->args[0], 0, &node) ?: write_statfs(call, node));
}

struct verdict sys_fstatfs(struct call *call)
{
	struct vfs_node *node;
	return reply_result(descriptor_node(call->task, arg_int(call, 0), &node) ?: write_statfs(call, node));
}

static int access_at(const struct call *call, int dir_fd, uint64_t path_address, int mask, int flags)
{
	if ((mask & ~(R_OK | W_OK | X_OK)) || (flags & ~(AT_EACCESS | AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH)))
		return -EINVAL;
	NOT_ZEROED char path[PATH_MAX];
	int err = read_path(call, path_address, path);
	if (err)
		return err;
	struct guest_walk walk;
	err = begin_walk(call->task, dir_fd, path, &walk);
	if (!(flags & AT_EACCESS)) {
		const struct credentials *credentials = call->task->credentials;
		walk.user.uid = credentials->uid.real;
		walk.user.gid = credentials->gid.real;
		walk.user.privileged = credentials->uid.real == 0 && credentials->permitted_caps;
	}
	struct vfs_node *node;
	if (*path)
		err = err ?: walk_path(&walk, path, !(flags & AT_SYMLINK_NOFOLLOW), &node);
	else
		err = resolve_copied(call->task, dir_fd, path, flags, &node);
	return err ?: vfs_access(node, &walk.user, mask);
}

struct verdict sys_faccessat2(struct call *call)
{
	return reply_result(
		access_at(call, arg_int(call, 0), call->args[1], arg_int(call, 2), arg_int(call, 3)));
}

struct verdict sys_faccessat(struct call *call)
{
	return reply_result(access_at(call, arg_int(call, 0), call->args[1], arg_int(call, 2), 0));
}

struct verdict sys_access(struct call *call)
{
	return reply_result(access_at(call, AT_FDCWD, call->args[0], arg_int(call, 1), 0));
}

static int read_link_into(const struct call *call, int dir_fd, uint64_t path_address, uint64_t out, int size)
{
	char path[PATH_MAX], target[PATH_MAX];
	struct vfs_node *node;
	int err = size <= 0 ? -EINVAL : read_path(call, path_address, path);
	err = err ?: resolve_copied(call->task, dir_fd, path, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, &node);
	if (err)
		return err;
	if (vfs_type(node) != S_IFLNK)
		return *path ? -EINVAL : -ENOENT;
	struct vfs_user user = task_user(call->task);
	err = vfs_read_link(node, &user, target);
	if (err)
		return err;
	int length = MIN((int)strlen(target), size);
	return guest_write(call, out, target, length) ?: length;
}

struct verdict sys_readlinkat(struct call *call)
{
	return reply_result(
		read_link_into(call, arg_int(call, 0), call->args[1], call->args[2], arg_int(call, 3)));
}

struct verdict sys_readlink(struct call *call)
{
	return reply_result(read_link_into(call, AT_FDCWD, call->args[0], call->args[1], arg_int(call, 2)));
}
