/* Takes back the interruptions that a program would not have seen outside the sandbox. */
#include <poll.h>

#include "base/clock.h"
#include "emulation/descriptors.h"
#include "emulation/extra_traps.h"
#include "emulation/memory.h"
#include "emulation/net/network.h"
#include "emulation/table.h"
#include "supervisor/arch/fast_path_exit.h"
#include "supervisor/arch/registers.h"
#include "supervisor/tracing/tracer.h"

#define NO_TIMEOUT (-1)
/* A resumed wait starts its timeout again. Past this length, EINTR does less harm than being that late. */
#define MAX_RESUMED_TIMEOUT_MS 1000

static long timeout_at(const struct task *task, uint64_t address)
{
	struct timespec timeout;
	if (!address || task_read(task, address, &timeout, sizeof(timeout)))
		return NO_TIMEOUT;
	return MIN(timeout.tv_sec, INT_MAX) * 1000 + howmany(timeout.tv_nsec, 1000000);
}

static long timeout_of(const struct task *task, int number, const uint64_t args[6])
{
	if (number == SYS_epoll_wait || number == SYS_epoll_pwait)
		return MAX((int)args[3], NO_TIMEOUT);
	if (number == SYS_epoll_pwait2 || number == SYS_semtimedop)
		return timeout_at(task, args[3]);
	return number == SYS_rt_sigtimedwait ? timeout_at(task, args[2]) : NO_TIMEOUT;
}

/*
 * Linux drops an ignored signal at once, but queues it for a traced task, where it ends the waits that always
 * give EINTR, such as epoll_wait. With ERESTARTNOHAND they still do if a handler runs, and otherwise go on.
 */
static long resume_wait(struct task *task, int number, const uint64_t args[6], long max_timeout)
{
	long timeout = timeout_of(task, number, args);
	if (number == SYS_close || number == SYS_connect || timeout > max_timeout)
		return -EINTR;
	if (timeout == NO_TIMEOUT)
		return -ERESTARTNOHAND;
	if (!task->resumed_wait.deadline_ms)
		task->resumed_wait = (struct resumed_wait){monotonic_ms() + timeout + 1, number};
	if (monotonic_ms() < task->resumed_wait.deadline_ms)
		return -ERESTARTNOHAND;
	task->resumed_wait.deadline_ms = 0;
	return number == SYS_rt_sigtimedwait || number == SYS_semtimedop ? -EAGAIN : 0;
}

void follow_resumed_wait(struct task *task)
{
	registers values;
	if (!registers_get(task->tid, &values))
		return;
	/* On the way into a call, the result reads ENOSYS. */
	bool goes_on = call_result_in(&values) == -ENOSYS || call_result_in(&values) == -EINTR;
	if (!goes_on || call_number_in(&values) != task->resumed_wait.number)
		task->resumed_wait.deadline_ms = 0;
	task_resume(task, 0);
}

/*
 * The last call of this number was continued, so this may be that one, really interrupted. But if it would
 * not wait, it is a new one. And if it would not wait now, it is as if the signal had come just before it.
 */
static bool cannot_wait(struct task *task, int number, int fd)
{
	bool reads = number == SYS_read || number == SYS_readv;
	struct descriptor descriptor;
	if (!(reads || number == SYS_write || number == SYS_writev) || descriptor_find(task, fd, &descriptor))
		return false;
	if (S_ISREG(descriptor.host.st_mode) || (descriptor_flags(task, fd) & O_NONBLOCK))
		return true;
	AUTO_CLOSE int end = S_ISFIFO(descriptor.host.st_mode)
				     ? descriptor_reopen(task, fd, file_id_of(&descriptor.host),
							 (reads ? O_RDONLY : O_WRONLY) | O_NONBLOCK)
				     : -1;
	return end >= 0 && poll(&(struct pollfd){end, reads ? POLLIN : POLLOUT, 0}, 1, 0) > 0;
}

static bool was_never_received(struct task *task, int number, const uint64_t args[6])
{
	/* A signal can take back a notification, but not a stop. */
	if (task->process->hatch)
		return false;
	if (is_extra_trap(task->sandbox, number, args)) {
		if (!extra_trap_may_wait(number, args))
			return true;
	} else if (syscall_treatment(number, args, task->sandbox->proxy) != TREAT_TRAP) {
		return false;
	}
	return number != task->blocking_call || cannot_wait(task, number, (int)args[0]);
}

bool mend_interrupted_call(struct task *task)
{
	registers values;
	if (!registers_get(task->tid, &values))
		return false;
	if (leave_fast_path(task, &values))
		return registers_set(task->tid, &values);
	if (call_number_in(&values) < 0)
		return false;
	int number = call_number_in(&values);
	uint64_t args[6];
	call_arguments_in(&values, args);
	long result = call_result_in(&values);
	/*
	 * We never received it, or it would have run to its end. So it has done nothing, and can start again.
	 */
	if (result == -ERESTARTSYS && was_never_received(task, number, args))
		put_call_result(&values, -ERESTARTNOINTR);
	else if (result == -EINTR)
		put_call_result(&values, resume_wait(task, number, args, MAX_RESUMED_TIMEOUT_MS));
	else
		return false;
	registers_set(task->tid, &values);
	return false;
}

void mend_wait(struct task *task)
{
	registers values;
	uint64_t args[6];
	if (!registers_get(task->tid, &values) || call_number_in(&values) < 0 ||
	    call_result_in(&values) != -EINTR)
		return;
	call_arguments_in(&values, args);
	put_call_result(&values, resume_wait(task, call_number_in(&values), args, LONG_MAX));
	registers_set(task->tid, &values);
}

bool mend_broken_pipe(struct task *task)
{
	registers values;
	uint64_t args[6];
	if (!registers_get(task->tid, &values) || call_result_in(&values) != -EPIPE)
		return false;
	call_arguments_in(&values, args);
	long result = socket_take_last_write(task, call_number_in(&values), args);
	put_call_result(&values, result);
	return result >= 0 && registers_set(task->tid, &values);
}
