/* Descriptors for a stopped task: it is made to take them from its delivery socket. */
#include <linux/close_range.h>
#include <sys/socket.h>
#include <time.h>

#include "base/helper.h"
#include "emulation/core/sandbox.h"
#include "emulation/core/table.h"
#include "supervisor/trap/ptrace/delivery_socket.h"
#include "supervisor/trap/ptrace/stopped_call.h"
#include "supervisor/trap/receipt.h"

#define MAX_PLACES_TRIED 64

static int write_receipt(struct task *task, uint64_t address)
{
	if (receipt_write(task, address) == 0)
		return 0;
	/* A stack grows only when its own task touches it. */
	borrow_call(task, SYS_clock_gettime, (uint64_t[5]){CLOCK_MONOTONIC, address});
	return receipt_write(task, address);
}

static int receive(const struct call *call, int fd, bool close_on_exec)
{
	const struct delivery_socket *delivery = process_delivery(call->task->process)->delivery;
	const int delivery_socket_number = process_delivery(call->task->process)->number;
	uint64_t address = call_scratch(call, sizeof(struct receipt));
	int err = write_receipt(call->task, address)
			  ?: send_fds(delivery->sender, (struct iovec){"", 1}, &fd, 1);
	if (err)
		return err == -ETOOMANYREFS ? -ENFILE : err;
	int flags = MSG_DONTWAIT | (close_on_exec ? MSG_CMSG_CLOEXEC : 0);
	long size =
		borrow_call(call->task, SYS_recvmsg, (uint64_t[5]){delivery_socket_number, address, flags});
	/* Nothing may be left for the next task, whatever this one says that it got. */
	delivery_socket_clear(delivery);
	int number = receipt_read(call->task, address, size);
	return number == delivery_socket_number ? -EIO : number;
}

static int close_in(struct task *task, int number)
{
	return (int)borrow_call(task, SYS_close, (uint64_t[5]){number});
}

int deliver_fd(const struct call *call, int fd, int number, bool close_on_exec)
{
	struct task *task = call->task;
	if (!process_delivery(task->process)->delivery)
		return -ENOSYS;
	int received = receive(call, fd, close_on_exec);
	/* In a full table, the descriptor that is to be replaced has to make room first. */
	if (received == -EMFILE && number >= 0 && !is_delivery_socket(task, number) &&
	    close_in(task, number) == 0)
		received = receive(call, fd, close_on_exec);
	if (received < 0 || number < 0 || received == number)
		return received;
	long moved =
		borrow_call(task, SYS_dup3, (uint64_t[5]){received, number, close_on_exec ? O_CLOEXEC : 0});
	close_in(task, received);
	return (int)moved;
}

/* gVisor takes no number above INT_MAX. */
static long close_range_in(struct task *task, unsigned first, unsigned last, unsigned flags)
{
	return borrow_call(task, SYS_close_range,
			   (uint64_t[5]){MIN(first, INT_MAX), MIN(last, INT_MAX), flags});
}

static long close_around(const struct call *call, unsigned delivery)
{
	struct task *task = call->task;
	unsigned first = arg_flags(call, 0), last = arg_flags(call, 1), flags = arg_flags(call, 2);
	if (first > last)
		return -EINVAL;
	/* By itself, since gVisor leaves all that follows `first` out of the new table. */
	long err = flags & ~CLOSE_RANGE_CLOEXEC ? close_range_in(task, INT_MAX, INT_MAX, flags) : 0;
	flags &= CLOSE_RANGE_CLOEXEC;
	if (!err && first < delivery)
		err = close_range_in(task, first, MIN(last, delivery - 1), flags);
	if (!err && last > delivery)
		err = close_range_in(task, MAX(first, delivery + 1), last, flags);
	return err;
}

static int copy_delivery_socket_to(const struct call *call, int wanted)
{
	struct task *task = call->task;
	struct rlimit own_limit;
	int err = call_lift_limit(call, wanted, &own_limit);
	if (err)
		return err;
	int copy = (int)borrow_call(task, SYS_fcntl,
				    (uint64_t[5]){process_delivery(task->process)->number, F_DUPFD, wanted});
	call_restore_limit(call, &own_limit);
	if (copy >= 0 && copy != wanted)
		close_in(task, copy);
	return copy == wanted ? 0 : -EEXIST;
}

/* The program wants the delivery socket's number. Linux has EBUSY for one that is neither free nor open. */
static struct verdict make_way(const struct call *call)
{
	struct process *process = call->task->process;
	struct rlimit limit;
	const int old_number = process_delivery(process)->number;
	if (prlimit(call->task->tid, RLIMIT_NOFILE, NULL, &limit) || limit.rlim_cur <= (rlim_t)old_number)
		return reply_error(-EBADF);
	int err = -EEXIST, number = old_number;
	for (int tries = 0; err == -EEXIST && tries < MAX_PLACES_TRIED && number < INT_MAX / 2; tries++)
		err = copy_delivery_socket_to(call, number += DELIVERY_SOCKET_STRIDE);
	if (err)
		return reply_error(-EBUSY);
	process_delivery(process)->number = number;
	close_in(call->task, old_number);
	/* dup2 and dup3 pass on any other descriptor. */
	return reply_continue_at_once();
}

static bool is_watched(const struct process *process, unsigned fd)
{
	const unsigned delivery = process_delivery(process)->number;
	return fd >= MIN(delivery, DELIVERY_SOCKET_STRIDE) &&
	       fd % DELIVERY_SOCKET_STRIDE == delivery % DELIVERY_SOCKET_STRIDE;
}

/* Keep in step with add_delivery_socket_guard() in filter.c. A guest that gets round this only cuts itself
 * off. */
bool guard_delivery_socket(struct call *call)
{
	const struct task *task = call->task;
	const int number = call->number, first = arg_int(call, 0), second = arg_int(call, 1);
	bool replaces = number == SYS_dup2 || number == SYS_dup3;
	bool uses = replaces || number == SYS_close || number == SYS_dup || number == SYS_fcntl ||
		    number == SYS_ioctl;
	if (!process_delivery(task->process)->delivery || !(uses || number == SYS_close_range))
		return false;
	bool was_watched =
		is_watched(task->process, first) || (replaces && is_watched(task->process, second));
	if (number == SYS_close_range)
		call_answer(call, reply_result(close_around(call, process_delivery(task->process)->number)));
	else if (is_delivery_socket(task, first))
		call_answer(call, reply_error(-EBADF));
	else if (replaces && is_delivery_socket(task, second))
		call_answer(call, make_way(call));
	else if (was_watched &&
		 syscall_treatment(task->sandbox->replaced_calls, number, call->args) == TREAT_PASS)
		call_answer(call, reply_continue());
	else
		return false;
	return true;
}
