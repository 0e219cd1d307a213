/*
 * A stop ends a blocking transfer that is partly done, as a signal does, and the kernel cannot restart it. So
 * the task is made to transfer the rest, and is given the sum.
 */
#include <linux/major.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>

#include "emulation/descriptors.h"
#include "emulation/host_task.h"
#include "emulation/memory.h"
#include "emulation/net/socket.h"
#include "supervisor/tracing/diversion.h"

/* Linux moves no more in one call. */
#define MAX_TRANSFER_BYTES 0x7ffff000UL

/* The result in its own registers is what has been done so far. */
static size_t done_of(const struct diversion *diversion)
{
	return call_result_in(&diversion->own_registers);
}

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

/* False if nothing is left. */
static bool call_for_rest(struct task *task)
{
	const size_t done = done_of(task->diversion);
	int number = call_number_in(&task->diversion->own_registers);
	uint64_t args[6];
	call_arguments_in(&task->diversion->own_registers, args);
	uint64_t *buffer = number == SYS_getrandom ? &args[0] : &args[1];
	uint64_t *size = number == SYS_sendfile ? &args[3] : buffer + 1;
	struct msghdr header = {.msg_iov = (void *)args[1], .msg_iovlen = args[2]};
	if (number == SYS_sendmsg && task_read(task, args[1], &header, sizeof(header)))
		return false;
	if (number == SYS_sendmsg || number == SYS_writev) {
		struct iovec rest = rest_of_vectors(task, (uintptr_t)header.msg_iov, header.msg_iovlen, done);
		args[3] = args[2];
		*buffer = (uintptr_t)rest.iov_base;
		*size = rest.iov_len;
		number = number == SYS_sendmsg ? SYS_sendto : SYS_write;
	} else {
		*buffer += number == SYS_sendfile ? 0 : done;
		*size -= MIN(done, *size);
	}
	args[4] = args[5] = 0;
	*size = MIN(*size, MAX_TRANSFER_BYTES - MIN(done, MAX_TRANSFER_BYTES));
	if (*size)
		diversion_call(task, number, args);
	return *size;
}

static void add_result(struct task *task, long result)
{
	put_call_result(&task->diversion->own_registers, (long)done_of(task->diversion) + MAX(result, 0));
	if (result <= 0 || !call_for_rest(task))
		diversion_end(task);
}

static void end_if_caught(struct task *task, int signal)
{
	struct host_signals signals;
	if (host_signals_read(task->tid, &signals) || (signals.caught >> (signal - 1) & 1))
		diversion_end(task);
}

/* Whether the call returns only when all is done, unless something goes wrong. */
static bool waits_for_all(struct task *task, int number, const uint64_t args[6])
{
	const bool writes = number == SYS_write || number == SYS_writev;
	const bool sends = number == SYS_sendto || number == SYS_sendmsg || number == SYS_sendfile;
	struct descriptor descriptor;
	if (!(writes || sends || number == SYS_recvfrom || number == SYS_read) ||
	    descriptor_find(task, (int)args[0], &descriptor))
		return number == SYS_getrandom;
	if (number == SYS_read)
		return S_ISCHR(descriptor.host.st_mode) && major(descriptor.host.st_rdev) == MEM_MAJOR;
	if (S_ISREG(descriptor.host.st_mode) || (descriptor_flags(task, (int)args[0]) & O_NONBLOCK))
		return false;
	const struct socket *socket = socket_of_file(descriptor.file);
	const uint64_t flags = number == SYS_sendfile ? 0 : args[number == SYS_sendmsg ? 2 : 3];
	if (writes || !socket || socket->type != SOCK_STREAM || (flags & MSG_DONTWAIT))
		return writes;
	return sends || (flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL;
}

void cut_short_go_on(struct task *task)
{
	registers values;
	uint64_t args[6];
	if (!registers_get(task->tid, &values) || call_result_in(&values) <= 0)
		return;
	call_arguments_in(&values, args);
	if (!waits_for_all(task, call_number_in(&values), args))
		return;
	task->diversion = NEW(struct diversion);
	*task->diversion =
		(struct diversion){values, instruction_pointer_in(&values) - SYSCALL_INSTRUCTION_BYTES,
				   add_result, .on_signal = end_if_caught};
	if (!call_for_rest(task))
		free(TAKE(task->diversion));
}

void cut_short_end(struct task *task)
{
	if (task->diversion)
		diversion_end(task);
}
