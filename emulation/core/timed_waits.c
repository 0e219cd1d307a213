#include "emulation/core/timed_waits.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"

/* Over a century, and far from an overflow. */
#define MAX_TIMEOUT_SECONDS (1LL << 32)

int64_t task_read_timeout(const struct task *task, uint64_t address, bool is_timeval)
{
	const long unit_ns = is_timeval ? NS_PER_SECOND / US_PER_SECOND : 1;
	struct timespec time;
	if (!address || task_read(task, address, &time, sizeof(time)) || time.tv_sec < 0 ||
	    time.tv_nsec < 0 || time.tv_nsec >= NS_PER_SECOND / unit_ns)
		return -1;
	return MIN(time.tv_sec, MAX_TIMEOUT_SECONDS) * NS_PER_SECOND + time.tv_nsec * unit_ns;
}

void wait_options_note(const struct call *call, struct wait_options *options)
{
	const int name = arg_int(call, 1) == SOL_SOCKET ? arg_int(call, 2) : 0;
	const bool receives = name == SO_RCVTIMEO || name == SO_RCVTIMEO_NEW;
	if (name == SO_RCVLOWAT && arg_int(call, 4) >= (int)sizeof(int))
		guest_read(call, call->args[3], &options->low_water_mark, sizeof(int));
	if (!(receives || name == SO_SNDTIMEO || name == SO_SNDTIMEO_NEW) ||
	    arg_int(call, 4) < (int)sizeof(struct timeval))
		return;
	const int64_t timeout = task_read_timeout(call->task, call->args[3], true);
	if (timeout >= 0)
		*(receives ? &options->receive_timeout_ns : &options->send_timeout_ns) = timeout;
	if (timeout <= 0 || call->task->process->has_timed_sockets)
		return;
	/* A read does not trap, so from this stop on the tracer sees to when it begins. */
	call->task->process->has_timed_sockets = true;
	call->transport->interrupt(call);
}

/*
 * These trap only so that call_answer() notes the time, and would pass otherwise. None of them ends with
 * ERESTARTSYS, so one that does was never received.
 */
struct verdict sys_epoll_wait(struct call *call UNUSED)
{
	return reply_continue_at_once();
}

struct verdict sys_epoll_pwait(struct call *call)
{
	return sys_epoll_wait(call);
}

struct verdict sys_rt_sigtimedwait(struct call *call)
{
	return sys_epoll_wait(call);
}
