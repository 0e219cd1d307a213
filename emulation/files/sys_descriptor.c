/* The requests of fcntl and ioctl that do not pass, and syncing. */
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include "emulation/core/fd/errands.h"
#include "emulation/core/fd/folders.h"
#include "emulation/core/handlers.h"
#include "emulation/core/rewrite.h"
#include "emulation/core/sandbox.h"
#include "emulation/core/table.h"
#include "emulation/files/locks.h"
#include "emulation/files/open.h"
#include "guest/channel.h"
#include "vfs/fs/devices/devices.h"

static struct verdict refuse_on_descriptor(const struct call *call, int err)
{
	struct descriptor descriptor;
	return reply_error(descriptor_find_open(call->task, arg_int(call, 0), &descriptor) ?: err);
}

static struct verdict set_signal_owner(const struct call *call)
{
	pid_t owner = arg_int(call, 2), self = call->task->process->pid;
	/* None of these ids can become another's while the caller is in the call. */
	if (!owner || owner == self || owner == call->task->tid || owner == -self ||
	    owner == -sandbox_of(call)->init_pid)
		return reply_continue_at_once();
	return refuse_on_descriptor(
		call, owner != INT_MIN && task_find(sandbox_of(call), abs(owner)) ? -EPERM : -ESRCH);
}

struct verdict sys_fcntl(struct call *call)
{
	switch (arg_int(call, 1)) {
	case F_GETLK:
	case F_SETLK:
	case F_SETLKW:
	case F_OFD_GETLK:
	case F_OFD_SETLK:
	case F_OFD_SETLKW:
		return record_lock(call);
	case F_GETFD:
	case F_GETFL:
		/* These only look. */
		return descriptor_find(call->task, arg_int(call, 0), &(struct descriptor){0})
			       ? reply_error(-EBADF)
			       : reply_continue_at_once();
	case F_DUPFD:
	case F_DUPFD_CLOEXEC:
		/* A copy gives no more rights than the original. */
		return arg_int(call, 2) == CHANNEL_FD && make_way_for_descriptors(call)
			       ? reply_error(-ERESTARTNOINTR)
			       : reply_continue_at_once();
	case F_SETOWN:
		return set_signal_owner(call);
	/* Nobody can get a lease or a folder's signals, so there is none to report or to cancel. */
	case F_GETLEASE:
		return refuse_on_descriptor(call, F_UNLCK);
	case F_NOTIFY:
		return refuse_on_descriptor(call, arg_flags(call, 2) & ~DN_MULTISHOT ? -EINVAL : 0);
	default:
		return refuse_on_descriptor(call, -EINVAL);
	}
}

/* The host's answer would be a descriptor that we know nothing of, so the slave is opened by its name. */
static struct verdict open_slave(const struct call *call)
{
	struct descriptor master;
	int err = descriptor_find_open(call->task, arg_int(call, 0), &master);
	if (err || !S_ISCHR(master.host.st_mode) || master.host.st_rdev != PTMX_DEVICE)
		return reply_error(err ?: -ENOTTY);
	struct fd_info info;
	if (fd_info_read(call->task, arg_int(call, 0), &info) || info.tty_index < 0)
		return reply_error(-EINVAL);
	struct short_text path = short_printf("/dev/pts/%d", info.tty_index);
	struct vfs_user user = task_user(call->task);
	struct vfs_node *root = sandbox_of(call)->vfs.root, *slave;
	struct vfs_opened opened;
	int flags = arg_int(call, 2);
	err = vfs_walk(&(struct vfs_walk){.user = &user, .root = root, .start = root}, path.text, false,
		       &slave);
	err = err
		      ?: vfs_type(slave) == S_IFCHR
			 ? vfs_open(slave, flags & (O_ACCMODE | O_NONBLOCK), &opened)
			 : -EIO;
	return err ? reply_error(err) : reply_opened(call, slave, opened, flags);
}

struct verdict sys_ioctl(struct call *call)
{
	switch (arg_flags(call, 1)) {
	case TIOCGPTPEER:
		return open_slave(call);
	case TIOCSTI:
		return refuse_on_descriptor(call, -EIO);
	case FICLONE:
	case FICLONERANGE:
	case FIDEDUPERANGE:
	case FS_IOC_FIEMAP:
		return refuse_on_descriptor(call, -EOPNOTSUPP);
	default:
		return refuse_on_descriptor(call, -ENOTTY);
	}
}

struct verdict sys_fsync(struct call *call)
{
	struct descriptor descriptor;
	if (descriptor_find_open(call->task, arg_int(call, 0), &descriptor))
		return reply_error(-EBADF);
	const struct open_folder *folder = folder_of(&descriptor);
	if (folder)
		return reply_result(vfs_sync_folder(folder->file.node));
	/* Then the supervisor serves every file that is not only in memory. */
	if (!syscall_may_run(sandbox_of(call)->replaced_calls, SYS_fsync, call->args))
		return reply_result(S_ISREG(descriptor.host.st_mode) ? 0 : -EINVAL);
	/* Any descriptor may be synced. */
	return call->number == SYS_fsync ? reply_continue_at_once() : reply_as(call, SYS_fsync, call->args);
}

struct verdict sys_fdatasync(struct call *call)
{
	return sys_fsync(call);
}

struct verdict sys_sync_file_range(struct call *call)
{
	const unsigned known =
		SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
	const uint64_t start = call->args[1], end = start + call->args[2];
	struct descriptor descriptor;
	if (descriptor_find_open(call->task, arg_int(call, 0), &descriptor))
		return reply_error(-EBADF);
	if ((arg_flags(call, 3) & ~known) || end < start || end > INT64_MAX)
		return reply_error(-EINVAL);
	return reply_result(S_ISREG(descriptor.host.st_mode) || folder_of(&descriptor) ? 0 : -ESPIPE);
}

struct verdict sys_readahead(struct call *call)
{
	struct descriptor descriptor;
	if (descriptor_find_open(call->task, arg_int(call, 0), &descriptor) ||
	    (descriptor_flags(call->task, arg_int(call, 0)) & O_ACCMODE) == O_WRONLY)
		return reply_error(-EBADF);
	return reply_result(S_ISREG(descriptor.host.st_mode) && !folder_of(&descriptor) ? 0 : -EINVAL);
}
