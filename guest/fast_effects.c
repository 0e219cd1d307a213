/*
 * The last steps of the fast path that cannot be taken twice: getting a descriptor, and using up a listing.
 * Each is one system call, and the frame tells the tracer whether it has been made.
 */
#include <asm-generic/signal-defs.h>

#include "guest/fast.h"

#define MODE_BITS 07777

static long ask_channel(struct fast_frame *call, long fourth, uint64_t mark)
{
	const long *args = (const long *)call->args;
	long result = raw_syscall((long)call->number, args[0], args[1], args[2], fourth, (long)mark,
				  (long)call->site);
	if (result >= CHANNEL_INSTALLED)
		return call->rights.fds[0] = (int)(result - CHANNEL_INSTALLED);
	if (result != CHANNEL_SENT)
		return result < 0 ? result : FAST_MISS;
	channel_receive(&call->rights, open_flags_of(call) & O_CLOEXEC);
	return call->rights.fds[0] >= 0 ? call->rights.fds[0] : FAST_MISS;
}

long open_by_channel(struct fast_frame *call, uint64_t folder_inode)
{
	uint64_t mark = channel_mark(), all_signals = UINT64_MAX;
	if (!mark)
		return FAST_MISS;
	uint64_t hints = folder_inode >> (64 - HINT_FOLDER_SHIFT) ? 0 : folder_inode << HINT_FOLDER_SHIFT;
	if (!(open_flags_of(call) & (O_CREAT | O_TRUNC | __O_TMPFILE)))
		return ask_channel(call, (long)hints, mark);
	/* This one cannot be abandoned between the answer and the message. */
	if (SYSCALL(rt_sigprocmask, SIG_SETMASK, &all_signals, &call->signal_mask, sizeof(all_signals)))
		return FAST_MISS;
	const long spare = mark == CHANNEL_MARK ? SYSCALL(fcntl, CHANNEL_FD, F_DUPFD_CLOEXEC, 0) : -EBADF;
	if (spare >= 0)
		SYSCALL(close, spare);
	hints |= (spare >= 0 ? HINT_HAS_FREE_DESCRIPTOR : 0) | (call->args[3] & MODE_BITS);
	long result = ask_channel(call, (long)hints, mark);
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
