/* tee, by a copy of the bytes. A trapbox inside a sandbox needs it, to look at its stdin. */
#include <signal.h>

#include "emulation/core/fd/descriptors.h"
#include "emulation/core/handlers.h"
#include "emulation/core/signals.h"

#define MAX_COPY_BYTES (64 << 10)
#define KNOWN_FLAGS (SPLICE_F_MOVE | SPLICE_F_NONBLOCK | SPLICE_F_MORE | SPLICE_F_GIFT)

struct end {
	struct file_id id;
	bool waits;
};

/* The rights are read from the same description as the inode, so a swap cannot widen them. */
static int open_end(const struct call *call, int index, int access, struct end *end)
{
	struct descriptor descriptor;
	struct fd_info info;
	const int fd = arg_int(call, index);
	int err = descriptor_find_open(call->task, fd, &descriptor) ?: fd_info_read(call->task, fd, &info);
	if (err || ((info.flags & O_ACCMODE) != access && (info.flags & O_ACCMODE) != O_RDWR))
		return err ?: -EBADF;
	if (!S_ISFIFO(descriptor.host.st_mode) || (info.inode && info.inode != descriptor.host.st_ino))
		return -EINVAL;
	*end = (struct end){file_id_of(&descriptor.host), !(info.flags & O_NONBLOCK)};
	return descriptor_reopen(call->task, fd, end->id, access | O_NONBLOCK);
}

static int copy(int from, int to, size_t size)
{
	char bytes[MAX_COPY_BYTES];
	int ends[2];
	if (pipe2(ends, O_CLOEXEC))
		return -ENOMEM;
	AUTO_CLOSE int reader = ends[0], writer = ends[1];
	int count = or_errno(tee(from, writer, MIN(size, sizeof(bytes)), SPLICE_F_NONBLOCK));
	count = count <= 0 ? count : or_errno(read(reader, bytes, count));
	return count <= 0 ? count : or_errno(write(to, bytes, count));
}

static struct verdict try_tee(struct call *call)
{
	struct end source = {0}, target = {0};
	AUTO_CLOSE int from = open_end(call, 0, O_RDONLY, &source);
	AUTO_CLOSE int to = from == -EBADF ? from : open_end(call, 1, O_WRONLY, &target);
	const int count = from < 0 && to != -EBADF          ? from
			  : to == -ENXIO                    ? -EPIPE
			  : to < 0                          ? to
			  : same_file(source.id, target.id) ? -EINVAL
							    : copy(from, to, call->args[2]);
	if (count == -EAGAIN && source.waits && target.waits && !(arg_flags(call, 3) & SPLICE_F_NONBLOCK))
		return (struct verdict){.kind = VERDICT_PARKED};
	if (count == -EPIPE) {
		struct process *process = call->task->process;
		const siginfo_t info = queued_info(sandbox_of(call), SIGPIPE, process->pid, SI_USER);
		queue_signal(process, call->task->tid, &info);
	}
	return reply_result(count);
}

struct verdict sys_tee(struct call *call)
{
	if (arg_flags(call, 3) & ~KNOWN_FLAGS)
		return reply_error(-EINVAL);
	return call->args[2] ? call_try_until_done(call, try_tee) : reply_result(0);
}
