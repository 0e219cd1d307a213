#include "supervisor/trap/resume/remainder.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "emulation/core/call.h"
#include "emulation/core/memory.h"
#include "supervisor/trap/resume/blocking_file.h"

struct transfer {
	struct task *task;
	int number;
	uint64_t args[6];
	size_t done;
	uint64_t scratch; /* room for a pollfd, or 0 if there is no need to poll */
};

static struct transfer transfer_in(const struct task *task, const registers *own)
{
	struct transfer transfer = {(struct task *)task, call_number_in(own), .done = call_result_in(own)};
	call_arguments_in(own, transfer.args);
	return transfer;
}

static size_t left_of(size_t size, size_t done)
{
	size = MIN(size, MAX_RW_COUNT);
	return size - MIN(done, size);
}

/* What is left of the first vector that is not done. */
static struct iovec rest_of_vectors(const struct task *task, uint64_t address, size_t count, size_t done)
{
	struct iovec vectors[IOV_MAX];
	if (count > IOV_MAX || task_read(task, address, vectors, count * sizeof(*vectors)))
		count = 0;
	for (size_t i = 0; i < count; done -= vectors[i++].iov_len)
		if (done < vectors[i].iov_len)
			return (struct iovec){(char *)vectors[i].iov_base + done, vectors[i].iov_len - done};
	return (struct iovec){0};
}

static struct iovec rest_of_message(const struct task *task, const struct msghdr *header, size_t done)
{
	return rest_of_vectors(task, (uintptr_t)header->msg_iov, header->msg_iovlen, done);
}

static struct iovec rest_of_buffers(const struct transfer *transfer)
{
	const uint64_t *args = transfer->args;
	struct msghdr header;
	switch (transfer->number) {
	case SYS_read:
	case SYS_write:
	case SYS_pread64:
	case SYS_pwrite64:
	case SYS_recvfrom:
	case SYS_sendto:
		return (struct iovec){(void *)(args[1] + transfer->done), left_of(args[2], transfer->done)};
	case SYS_recvmsg:
	case SYS_sendmsg:
		return task_read(transfer->task, args[1], &header, sizeof(header))
			       ? (struct iovec){0}
			       : rest_of_message(transfer->task, &header, transfer->done);
	default:
		return rest_of_vectors(transfer->task, args[1], args[2], transfer->done);
	}
}

static int message_flags(const struct transfer *transfer)
{
	switch (transfer->number) {
	case SYS_recvmsg:
	case SYS_sendmsg:
		return (int)transfer->args[2];
	case SYS_recvfrom:
	case SYS_sendto:
	case SYS_recvmmsg:
	case SYS_sendmmsg:
		return (int)transfer->args[3];
	default:
		return 0;
	}
}

static bool put_piece(struct transfer *transfer, int number, struct iovec piece, int flags)
{
	const size_t size = MIN(piece.iov_len, left_of(SIZE_MAX, transfer->done));
	const uint64_t args[6] = {transfer->args[0], (uintptr_t)piece.iov_base, size, flags};
	transfer->number = number;
	memcpy(transfer->args, args, sizeof(args));
	return size;
}

static uint64_t poll_address(const registers *own)
{
	return scratch_below(stack_pointer_in(own), sizeof(struct pollfd));
}

/*
 * TCP keeps an error for the next call if this one has moved anything. A call for the rest would use it up,
 * and a reset would then pass for the end of the stream.
 */
static bool put_poll(struct transfer *transfer, const struct blocking_file *file, short events)
{
	const struct pollfd request = {(int)transfer->args[0], events, 0};
	if (!file->is_tcp || !transfer->scratch ||
	    task_write(transfer->task, transfer->scratch, &request, sizeof(request)))
		return false;
	transfer->number = SYS_ppoll;
	memcpy(transfer->args, (uint64_t[6]){transfer->scratch, 1}, sizeof(transfer->args));
	return true;
}

/* Linux raises no SIGPIPE for a send that has got something through. */
static bool send_rest(struct transfer *transfer)
{
	const struct iovec rest = rest_of_buffers(transfer);
	const int flags = message_flags(transfer);
	struct blocking_file file;
	if (!rest.iov_len || (flags & MSG_DONTWAIT) ||
	    !blocking_file_find(transfer->task, (int)transfer->args[0], &file) || S_ISREG(file.type))
		return false;
	if (S_ISSOCK(file.type))
		return file.is_stream && (put_poll(transfer, &file, POLLOUT) ||
					  put_piece(transfer, SYS_sendto, rest, flags | MSG_NOSIGNAL));
	return put_piece(transfer, SYS_write, rest, 0);
}

/* Descriptors end a message early, and a call with no room for them would lose them. */
static bool may_bring_descriptors(const struct transfer *transfer, const struct blocking_file *file)
{
	struct msghdr header;
	return transfer->number == SYS_recvmsg && file->carries_descriptors &&
	       (task_read(transfer->task, transfer->args[1], &header, sizeof(header)) || header.msg_control);
}

static bool receive_rest(struct transfer *transfer)
{
	struct iovec rest = rest_of_buffers(transfer);
	const int flags = message_flags(transfer);
	struct blocking_file file;
	if (!rest.iov_len || (flags & (MSG_DONTWAIT | MSG_PEEK)) ||
	    !blocking_file_find(transfer->task, (int)transfer->args[0], &file) ||
	    may_bring_descriptors(transfer, &file))
		return false;
	const size_t wanted = (flags & MSG_WAITALL) && file.is_stream ? SIZE_MAX : file.least_read;
	rest.iov_len = MIN(rest.iov_len, left_of(wanted, transfer->done));
	/* A poll would wait for the whole low-water mark again. */
	if (rest.iov_len && file.least_read <= 1 && put_poll(transfer, &file, POLLIN))
		return true;
	return put_piece(transfer, S_ISSOCK(file.type) ? SYS_recvfrom : SYS_read, rest, flags);
}

static uint64_t last_entry_address(const struct transfer *transfer)
{
	return transfer->args[1] + (transfer->done - 1) * sizeof(struct mmsghdr);
}

static bool rest_of_messages(struct transfer *transfer)
{
	const int flags = message_flags(transfer);
	struct blocking_file file;
	struct mmsghdr last;
	if ((flags & (MSG_DONTWAIT | MSG_WAITFORONE)) ||
	    (transfer->number == SYS_recvmmsg && transfer->args[4]) ||
	    !blocking_file_find(transfer->task, (int)transfer->args[0], &file) || !file.is_connection ||
	    task_read(transfer->task, last_entry_address(transfer), &last, sizeof(last)))
		return false;
	if (transfer->number == SYS_sendmmsg) {
		const struct iovec rest = rest_of_message(transfer->task, &last.msg_hdr, last.msg_len);
		if (rest.iov_len)
			return put_piece(transfer, SYS_sendto, rest, flags | MSG_NOSIGNAL);
	}
	transfer->args[1] += transfer->done * sizeof(last);
	transfer->args[2] = left_of(MIN((unsigned)transfer->args[2], UIO_MAXIOV), transfer->done);
	return transfer->args[2];
}

/* The kernel has moved the offsets on. Into a pipe, it only ever puts what fits. */
static bool copy_rest(struct transfer *transfer)
{
	struct blocking_file file;
	transfer->args[3] = left_of(transfer->args[3], transfer->done);
	return transfer->args[3] && blocking_file_find(transfer->task, (int)transfer->args[0], &file) &&
	       !S_ISFIFO(file.type);
}

static bool turn_into_rest(struct transfer *transfer)
{
	switch (transfer->number) {
	case SYS_getrandom:
		transfer->args[0] += transfer->done;
		transfer->args[1] = left_of(transfer->args[1], transfer->done);
		return transfer->args[1];
	case SYS_sendmmsg:
	case SYS_recvmmsg:
		return rest_of_messages(transfer);
	case SYS_sendfile:
		return copy_rest(transfer);
	default:
		break;
	}
	const enum direction direction = direction_of_call(transfer->number);
	return direction == SENDS ? send_rest(transfer) : direction == RECEIVES && receive_rest(transfer);
}

bool remainder_find(struct task *task, const registers *own, bool is_ready, registers *next)
{
	struct transfer transfer = transfer_in(task, own);
	transfer.scratch = is_ready ? 0 : poll_address(own);
	if (!turn_into_rest(&transfer))
		return false;
	*next = *own;
	put_next_call(next, transfer.number, transfer.args);
	return true;
}

static void add_to_last_message(const struct transfer *transfer, long size)
{
	const uint64_t address = last_entry_address(transfer) + offsetof(struct mmsghdr, msg_len);
	unsigned length = 0;
	task_read(transfer->task, address, &length, sizeof(length));
	length += size;
	task_write(transfer->task, address, &length, sizeof(length));
}

enum progress remainder_add(const struct task *task, registers *own, const registers *made)
{
	const struct transfer transfer = transfer_in(task, own);
	struct pollfd request;
	/* A reset has come between the poll and a send after all. No count matters now, and it is told only
	 * once. */
	if (call_result_in(made) == -ECONNRESET && direction_of_call(transfer.number) != RECEIVES)
		put_call_result(own, -ECONNRESET);
	if (call_result_in(made) <= 0)
		return PROGRESS_HAS_ENDED;
	if (call_number_in(made) == SYS_ppoll)
		return task_read(task, poll_address(own), &request, sizeof(request)) ||
				       (request.revents & POLLERR)
			       ? PROGRESS_HAS_ENDED
			       : PROGRESS_IS_POSSIBLE;
	if (transfer.number == SYS_sendmmsg && call_number_in(made) != SYS_sendmmsg)
		add_to_last_message(&transfer, call_result_in(made));
	else
		put_call_result(own, (long)transfer.done + call_result_in(made));
	return PROGRESS_MADE;
}
