#include "supervisor/trap/resume/call_timeout.h"

#include "base/clock.h"
#include "emulation/core/memory.h"
#include "emulation/core/sandbox.h"
#include "emulation/core/table.h"
#include "emulation/core/timed_waits.h"
#include "guest/wait_stamp.h"
#include "supervisor/trap/resume/blocking_file.h"

#define NO_TIMEOUT ((struct call_timeout){.ns = -1})

static struct call_timeout of_file(struct task *task, uint64_t fd, enum direction direction, bool has_some)
{
	struct blocking_file file;
	if (direction == NEITHER || !blocking_file_find(task, (int)fd, &file))
		return NO_TIMEOUT;
	const uint64_t ns = direction == SENDS ? file.send_timeout_ns : file.receive_timeout_ns;
	const bool is_socket = S_ISSOCK(file.type);
	/* With VMIN, a terminal times only the gaps between bytes. */
	if (!ns || (!is_socket && file.least_read && !has_some))
		return NO_TIMEOUT;
	return (struct call_timeout){(int64_t)ns, is_socket ? -EAGAIN : 0,
				     .is_renewed_by_progress =
					     !is_socket || (direction == SENDS && !file.is_tcp)};
}

static struct call_timeout kept_in_memory(const struct task *task, uint64_t address, bool is_timeval)
{
	return (struct call_timeout){task_read_timeout(task, address, is_timeval), .address = address,
				     .is_timeval = is_timeval};
}

struct call_timeout call_timeout_of(struct task *task, const registers *own)
{
	const int number = call_number_in(own);
	const bool has_some = call_result_in(own) > 0;
	uint64_t args[6];
	call_arguments_in(own, args);
	switch (number) {
	case SYS_epoll_wait:
	case SYS_epoll_pwait:
		return (struct call_timeout){.ns = (int64_t)(int)args[WAIT_TIMEOUT_ARGUMENT] * NS_PER_MS};
	case SYS_epoll_pwait2:
		return (struct call_timeout){.ns = task_read_timeout(task, args[3], false)};
	case SYS_rt_sigtimedwait:
		return (struct call_timeout){task_read_timeout(task, args[2], false), .result = -EAGAIN};
	case SYS_semtimedop:
		return (struct call_timeout){task_read_timeout(task, args[3], false), .result = -EAGAIN};
	case SYS_select:
	case SYS_pselect6:
		return kept_in_memory(task, args[4], number == SYS_select);
	case SYS_ppoll:
		return kept_in_memory(task, args[2], false);
	case SYS_sendfile:
		return of_file(task, args[0], SENDS, has_some);
	default:
		return of_file(task, args[0], direction_of_call(number), has_some);
	}
}

void call_timeout_put_left(const struct task *task, const struct call_timeout *timeout, uint64_t ns)
{
	const uint64_t unit_ns = timeout->is_timeval ? NS_PER_SECOND / US_PER_SECOND : 1;
	const uint64_t rounded = roundup(ns, unit_ns);
	const uint64_t time[] = {rounded / NS_PER_SECOND, rounded % NS_PER_SECOND / unit_ns};
	task_write(task, timeout->address, time, sizeof(time));
}

uint64_t call_start_time(const struct task *task, const registers *own)
{
	const int number = call_number_in(own);
	uint64_t args[6];
	call_arguments_in(own, args);
	if (syscall_treatment(task->sandbox->replaced_calls, number, args) != TREAT_PASS)
		return task->continued_ns;
	if ((number != SYS_epoll_wait && number != SYS_epoll_pwait) || (int)args[WAIT_TIMEOUT_ARGUMENT] < 0 ||
	    !(args[WAIT_TIMEOUT_ARGUMENT] & WAIT_IS_STAMPED))
		return 0;
	const uint64_t now_ms = monotonic_ms() + 1;
	return (now_ms - MIN(wait_age_ms(args[WAIT_TIMEOUT_ARGUMENT], now_ms), now_ms)) * NS_PER_MS;
}
