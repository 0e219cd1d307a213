/* The calls that change a file's mode, owner, times and size. */
#include <sys/time.h>
#include <utime.h>

#include "base/clock.h"
#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/core/paths.h"
#include "emulation/core/signals.h"
#include "emulation/files/open.h"

static int resolve_with_flags(const struct call *call, int dir_fd, uint64_t path, int flags,
			      struct vfs_node **node)
{
	return flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) ? -EINVAL
							      : resolve(call, dir_fd, path, flags, node);
}

static int chmod_at(const struct call *call, int dir_fd, uint64_t path, mode_t mode, int flags)
{
	struct vfs_node *node;
	struct vfs_user user = task_user(call->task);
	return resolve_with_flags(call, dir_fd, path, flags, &node) ?: vfs_chmod(node, &user, mode);
}

struct verdict sys_fchmodat2(struct call *call)
{
	return reply_result(
		chmod_at(call, arg_int(call, 0), call->args[1], arg_flags(call, 2), arg_int(call, 3)));
}

struct verdict sys_fchmodat(struct call *call)
{
	return reply_result(chmod_at(call, arg_int(call, 0), call->args[1], arg_flags(call, 2), 0));
}

struct verdict sys_chmod(struct call *call)
{
	return reply_result(chmod_at(call, AT_FDCWD, call->args[0], arg_flags(call, 1), 0));
}

struct verdict sys_fchmod(struct call *call)
{
	struct vfs_node *node;
	struct vfs_user user = task_user(call->task);
	return reply_result(resolve_open_file(call->task, arg_int(call, 0), &node)
				    ?: vfs_chmod(node, &user, arg_flags(call, 1)));
}

/* The path is argument `first`, and the two ids follow it. */
static int chown_at(const struct call *call, int dir_fd, int first, int flags)
{
	struct vfs_node *node;
	struct vfs_user user = task_user(call->task);
	return resolve_with_flags(call, dir_fd, call->args[first], flags, &node)
		       ?: vfs_chown(node, &user, arg_flags(call, first + 1), arg_flags(call, first + 2));
}

struct verdict sys_fchownat(struct call *call)
{
	return reply_result(chown_at(call, arg_int(call, 0), 1, arg_int(call, 4)));
}

struct verdict sys_chown(struct call *call)
{
	return reply_result(chown_at(call, AT_FDCWD, 0, 0));
}

struct verdict sys_lchown(struct call *call)
{
	return reply_result(chown_at(call, AT_FDCWD, 0, AT_SYMLINK_NOFOLLOW));
}

struct verdict sys_fchown(struct call *call)
{
	struct vfs_node *node;
	struct vfs_user user = task_user(call->task);
	return reply_result(resolve_open_file(call->task, arg_int(call, 0), &node)
				    ?: vfs_chown(node, &user, arg_flags(call, 1), arg_flags(call, 2)));
}

static bool is_valid_time(struct timespec time)
{
	return time.tv_nsec == UTIME_NOW || time.tv_nsec == UTIME_OMIT ||
	       (time.tv_nsec >= 0 && time.tv_nsec < NS_PER_SECOND);
}

/* With no `times`, both are now. With no path, `dir_fd` is the file. */
static int set_times_at(const struct call *call, int dir_fd, uint64_t path, const struct timespec *times,
			int flags)
{
	static const struct timespec now[2] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_NOW}};
	times = times ?: now;
	struct vfs_node *node;
	struct vfs_user user = task_user(call->task);
	int err;
	if (!path && dir_fd != AT_FDCWD)
		err = flags ? -EINVAL : resolve_open_file(call->task, dir_fd, &node);
	else
		err = resolve_with_flags(call, dir_fd, path, flags, &node);
	if (err)
		return err;
	CALL_HOOKS(file_set_times, sandbox_of(call), node);
	if (!is_valid_time(times[0]) || !is_valid_time(times[1]))
		return -EINVAL;
	struct timespec stored[2] = {times[0], times[1]};
	for (int i = 0; i < 2; i++)
		CALL_HOOKS(file_time_to_host, sandbox_of(call), &stored[i]);
	return vfs_set_times(node, &user, stored);
}

struct verdict sys_utimensat(struct call *call)
{
	struct timespec times[2] = {0};
	bool given = call->args[2];
	int err = given ? guest_read(call, call->args[2], times, sizeof(times)) : 0;
	if (err || (times[0].tv_nsec == UTIME_OMIT && times[1].tv_nsec == UTIME_OMIT))
		return reply_result(err);
	return reply_result(
		set_times_at(call, arg_int(call, 0), call->args[1], given ? times : NULL, arg_int(call, 3)));
}

static int set_timevals_at(const struct call *call, int dir_fd, uint64_t path, uint64_t address)
{
	struct timeval given[2];
	struct timespec times[2];
	int err = address ? guest_read(call, address, given, sizeof(given)) : 0;
	for (int i = 0; address && !err && i < 2; i++) {
		if (given[i].tv_usec < 0 || given[i].tv_usec >= US_PER_SECOND)
			return -EINVAL;
		TIMEVAL_TO_TIMESPEC(&given[i], &times[i]);
	}
	return err ?: set_times_at(call, dir_fd, path, address ? times : NULL, 0);
}

struct verdict sys_futimesat(struct call *call)
{
	return reply_result(set_timevals_at(call, arg_int(call, 0), call->args[1], call->args[2]));
}

struct verdict sys_utimes(struct call *call)
{
	return reply_result(set_timevals_at(call, AT_FDCWD, call->args[0], call->args[1]));
}

struct verdict sys_utime(struct call *call)
{
	struct utimbuf given = {0};
	int err = call->args[1] ? guest_read(call, call->args[1], &given, sizeof(given)) : 0;
	struct timespec times[2] = {{.tv_sec = given.actime}, {.tv_sec = given.modtime}};
	return reply_result(
		err ?: set_times_at(call, AT_FDCWD, call->args[0], call->args[1] ? times : NULL, 0));
}

/* A file may stay past the caller's limit, but not grow there. */
static int check_new_size(const struct call *call, struct vfs_node *node, off_t size)
{
	struct rlimit limit;
	struct stat st;
	if (prlimit(call->task->tid, RLIMIT_FSIZE, NULL, &limit) || (rlim_t)size <= limit.rlim_cur ||
	    vfs_stat(node, &st) || size <= st.st_size)
		return 0;
	signal_process(call->task->process, SIGXFSZ, call->task->process->pid);
	return -EFBIG;
}

struct verdict sys_truncate(struct call *call)
{
	off_t size = (off_t)call->args[1];
	struct vfs_node *node;
	struct vfs_user user = task_user(call->task);
	int err = size < 0 ? -EINVAL : resolve(call, AT_FDCWD, call->args[0], 0, &node);
	if (!err && vfs_type(node) == S_IFREG && vfs_permission(node, &user, W_OK) == 0)
		err = program_is_running(sandbox_of(call), node) ? -ETXTBSY
								 : check_new_size(call, node, size);
	err = err ?: vfs_truncate(node, &user, size);
	CALL_HOOKS(file_truncated, sandbox_of(call));
	return reply_result(err);
}
