/* Calls that a newer one can stand for. A guest may make each new call as it is, so a swap gains it nothing.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/time.h>

#include "base/clock.h"
#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/core/rewrite.h"
#include "emulation/core/timed_waits.h"

#define NS_PER_US (NS_PER_SECOND / US_PER_SECOND)

struct verdict sys_dup(struct call *call)
{
	return reply_as(call, SYS_fcntl, (uint64_t[6]){call->args[0], F_DUPFD});
}

struct verdict sys_pipe(struct call *call)
{
	return reply_as(call, SYS_pipe2, (uint64_t[6]){call->args[0]});
}

struct verdict sys_eventfd(struct call *call)
{
	return reply_as(call, SYS_eventfd2, (uint64_t[6]){call->args[0]});
}

struct verdict sys_signalfd(struct call *call)
{
	return reply_as(call, SYS_signalfd4, (uint64_t[6]){call->args[0], call->args[1], call->args[2]});
}

struct verdict sys_epoll_create(struct call *call)
{
	return arg_int(call, 0) <= 0 ? reply_error(-EINVAL)
				     : reply_as(call, SYS_epoll_create1, (uint64_t[6]){0});
}

struct verdict sys_epoll_pwait2(struct call *call)
{
	const uint64_t *args = call->args;
	int64_t ms = -1;
	if (args[3]) {
		struct timespec readable;
		const int64_t ns = task_read_timeout(call->task, args[3], false);
		if (ns < 0)
			return reply_error(guest_read(call, args[3], &readable, sizeof(readable)) ?: -EINVAL);
		ms = MIN(howmany(ns, NS_PER_MS), INT_MAX);
	}
	return reply_as(call, SYS_epoll_pwait,
			(uint64_t[6]){args[0], args[1], args[2], ms, args[4], args[5]});
}

struct verdict sys_pause(struct call *call)
{
	return reply_as(call, SYS_ppoll, (uint64_t[6]){0});
}

struct verdict sys_rt_sigsuspend(struct call *call)
{
	if (!call->args[0])
		return reply_error(call->args[1] == sizeof(uint64_t) ? -EFAULT : -EINVAL);
	return reply_as(call, SYS_ppoll, (uint64_t[6]){[3] = call->args[0], call->args[1]});
}

static void give_time_left(struct call *call, long *result UNUSED, void *data UNUSED)
{
	struct timespec left;
	if (guest_read(call, call_scratch(call, sizeof(left)), &left, sizeof(left)) == 0)
		guest_write(call, call->args[4], &(struct timeval){left.tv_sec, left.tv_nsec / NS_PER_US},
			    sizeof(struct timeval));
}

struct verdict sys_select(struct call *call)
{
	uint64_t args[6] = {call->args[0], call->args[1], call->args[2], call->args[3]};
	if (!call->args[4])
		return reply_as(call, SYS_pselect6, args);
	struct timeval given;
	int err = guest_read(call, call->args[4], &given, sizeof(given));
	if (err)
		return reply_error(err);
	/* Linux carries whole seconds over, and pselect6 refuses what is negative then. */
	const struct timespec timeout = {(time_t)((uint64_t)given.tv_sec + given.tv_usec / US_PER_SECOND),
					 given.tv_usec % US_PER_SECOND * NS_PER_US};
	args[4] = call_scratch(call, sizeof(timeout));
	return reply_as_with(call, SYS_pselect6, args, &timeout, sizeof(timeout), give_time_left);
}

struct timer_change {
	struct itimerval new, old;
};

/* To the nearest second, but never 0 for an alarm that was set. */
static void give_seconds_left(struct call *call, long *result, void *data UNUSED)
{
	struct timer_change change;
	if (*result || guest_read(call, call_scratch(call, sizeof(change)), &change, sizeof(change)))
		return;
	const struct timeval left = change.old.it_value;
	*result = (unsigned)left.tv_sec + (left.tv_usec >= (left.tv_sec ? US_PER_SECOND / 2 : 1));
}

struct verdict sys_alarm(struct call *call)
{
	const struct timer_change change = {.new.it_value.tv_sec = arg_flags(call, 0)};
	const uint64_t address = call_scratch(call, sizeof(change));
	return reply_as_with(
		call, SYS_setitimer,
		(uint64_t[6]){ITIMER_REAL, address, address + offsetof(struct timer_change, old)}, &change,
		sizeof(change), give_seconds_left);
}
