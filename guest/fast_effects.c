/*
 * The last steps of the fast path that cannot be taken twice: getting a descriptor, and using up a listing.
 * Each is one system call, and the frame tells the tracer whether it has been made.
 */
#include <asm-generic/signal-defs.h>
#include <linux/fcntl.h>
#include <linux/fs.h>

#include "guest/arch/fast_frame.h"
#include "guest/shared_state.h"

static int flags_of(const struct fast_frame *call)
{
	return (int)call->args[call->number == __NR_openat ? 2 : 1];
}

static int find_own_open_queue(void)
{
	int own_id = 0;
	for (int queue = 0; queue < OPEN_QUEUE_COUNT; queue++) {
		int task = __atomic_load_n(&cache()->leases[queue].task, __ATOMIC_ACQUIRE);
		if (task && !own_id)
			own_id = (int)SYSCALL(gettid, 0);
		if (task && task == own_id)
			return queue;
	}
	return -1;
}

long open_from_open_queue(struct fast_frame *call, uint32_t generation, uint32_t entry)
{
	int queue = cache()->checks_tasks ? -1 : find_own_open_queue(), flags = flags_of(call);
	if (queue < 0)
		return FAST_MISS;
	int fd = FIRST_OPEN_QUEUE_FD + queue;
	struct open_queue_label *label = &call->received;
	call->wanted = (struct open_queue_label){cache()->leases[queue].token, generation, entry,
						 flags & ~O_CLOEXEC};
	if (SYSCALL(recvfrom, fd, label, sizeof(*label), MSG_PEEK | MSG_DONTWAIT) != sizeof(*label) ||
	    !same_label(label, &call->wanted))
		return FAST_MISS;
	receive_rights(fd, &call->rights, label, sizeof(*label), flags & O_CLOEXEC);
	int received = call->rights.fds[0];
	if (received < 0 || same_label(label, &call->wanted))
		return received < 0 ? FAST_MISS : received;
	/* The open queue was taken back between the two calls. */
	SYSCALL(close, received);
	__atomic_store_n(&call->rights.fds[0], -1, __ATOMIC_SEQ_CST);
	return FAST_MISS;
}

static long ask_channel(struct fast_frame *call, long fourth, uint64_t mark)
{
	const long *args = (const long *)call->args;
	call->wanted = call->received = (struct open_queue_label){0};
	long result = raw_syscall((long)call->number, args[0], args[1], args[2], fourth, (long)mark,
				  (long)call->site);
	if (result >= CHANNEL_INSTALLED)
		return call->rights.fds[0] = (int)(result - CHANNEL_INSTALLED);
	if (result != CHANNEL_SENT)
		return result < 0 ? result : FAST_MISS;
	channel_receive(&call->rights, flags_of(call) & O_CLOEXEC);
	return call->rights.fds[0] >= 0 ? call->rights.fds[0] : FAST_MISS;
}

long open_by_channel(struct fast_frame *call, uint64_t folder_inode)
{
	uint64_t mark = channel_mark(), all_signals = UINT64_MAX;
	if (!mark)
		return FAST_MISS;
	if (!(flags_of(call) & (O_CREAT | O_TRUNC | __O_TMPFILE)))
		return ask_channel(call, (long)folder_inode, mark);
	/* This one cannot be abandoned between the answer and the message. */
	if (SYSCALL(rt_sigprocmask, SIG_SETMASK, &all_signals, &call->signal_mask, sizeof(all_signals)))
		return FAST_MISS;
	long result = ask_channel(call, (long)call->args[3], mark);
	SYSCALL(rt_sigprocmask, SIG_SETMASK, &call->signal_mask, 0, sizeof(all_signals));
	return result;
}

long finish_listing(struct fast_frame *call, uint64_t size)
{
	call->listed_bytes = size;
	long position = SYSCALL(lseek, call->args[0], 1, SEEK_CUR);
	if (position == 1)
		return (long)size;
	/* Past 1, another holder of the description has just had it. */
	return position > 1 ? 0 : FAST_MISS;
}
