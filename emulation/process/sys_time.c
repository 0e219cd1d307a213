/* Clocks, for the few programs that do not ask the vDSO, and the time that a process has used. */
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/times.h>

#include "base/clock.h"
#include "emulation/core/handlers.h"
#include "emulation/core/host_task.h"
#include "emulation/core/memory.h"

#define MS_PER_TICK 10
#define FIELD_OF_USER_TIME 14

static int write_if_wanted(const struct call *call, int index, const void *data, size_t size)
{
	return call->args[index] ? guest_write(call, call->args[index], data, size) : 0;
}

struct verdict sys_time(struct call *call)
{
	const time_t now = time(NULL);
	return reply_result(write_if_wanted(call, 0, &now, sizeof(now)) ?: now);
}

struct verdict sys_gettimeofday(struct call *call)
{
	struct timeval now;
	struct timezone zone;
	gettimeofday(&now, &zone);
	return reply_result(write_if_wanted(call, 0, &now, sizeof(now))
				    ?: write_if_wanted(call, 1, &zone, sizeof(zone)));
}

/* A timer of this kind belongs to no task, so ours is as good as the caller's own. */
struct verdict sys_timerfd_create(struct call *call)
{
	const int clock = arg_int(call, 0), flags = arg_int(call, 1);
	if (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC && clock != CLOCK_BOOTTIME)
		return reply_error(-EINVAL);
	return reply_fd(call, or_errno(timerfd_create(clock, flags | TFD_CLOEXEC)), flags & TFD_CLOEXEC);
}

struct verdict sys_times(struct call *call)
{
	uint64_t ticks[sizeof(struct tms) / sizeof(clock_t)];
	int err = call->args[0]
			  ? host_status_fields(call->task->tid, FIELD_OF_USER_TIME, ARRAY_SIZE(ticks), ticks)
			  : 0;
	return reply_result(err ?: write_if_wanted(call, 0, ticks, sizeof(ticks)) ?: (long)(monotonic_ms() / MS_PER_TICK));
}
