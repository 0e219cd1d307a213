#include "supervisor/repeat/guest_clock.h"

#include <sys/time.h>

#include "base/clock.h"
#include "emulation/core/memory.h"
#include "emulation/measure/extra_traps.h"
#include "supervisor/repeat/auxv.h"
#include "vfs/store/store.h"

/* Far beyond any clock, and far from an overflow. */
#define MAX_SECONDS (1LL << 60)

/* `time` + (`to` - `from`). */
static struct timespec moved(struct timespec time, struct timespec from, struct timespec to)
{
	const long ns = time.tv_nsec + to.tv_nsec - from.tv_nsec + NS_PER_SECOND;
	return (struct timespec){MIN(time.tv_sec, MAX_SECONDS) + to.tv_sec - from.tv_sec +
					 ns / NS_PER_SECOND - 1,
				 ns % NS_PER_SECOND};
}

/* A coarse clock lags, but nothing here has happened before the start. */
static struct timespec in_guest_time(const struct guest_clock *clock, struct timespec time)
{
	time = moved(time, clock->at_start[CLOCK_REALTIME], clock->start);
	return time_before(time, clock->start) ? clock->start : time;
}

static struct timespec in_host_time(const struct guest_clock *clock, struct timespec time)
{
	return moved(time, clock->start, clock->at_start[CLOCK_REALTIME]);
}

void guest_clock_start(struct sandbox *sandbox, struct timespec start, struct timespec began, bool is_held)
{
	struct guest_clock *clock = own_guest_clock(sandbox);
	*clock = (struct guest_clock){true, sandbox, start, .began = began, .launched = file_time_now()};
	for (clockid_t id = 0; id < (clockid_t)ARRAY_SIZE(clock->at_start); id++)
		clock_gettime(id, &clock->at_start[id]);
	extra_traps_want(sandbox, SYS_clock_gettime);
	deadlines_start(sandbox);
	if (is_held)
		clock_hold(clock);
}

/* False for a clock that is the kernel's to read. */
static bool read_clock(const struct task *task, clockid_t id, struct timespec *time)
{
	struct guest_clock *clock = guest_clock_of(task->sandbox);
	const bool is_coarse = id == CLOCK_REALTIME_COARSE || id == CLOCK_MONOTONIC_COARSE;
	if ((unsigned)id >= ARRAY_SIZE(clock->at_start) || id == CLOCK_PROCESS_CPUTIME_ID ||
	    id == CLOCK_THREAD_CPUTIME_ID || clock_gettime(id, time))
		return false;
	if (clock->is_held) {
		const uint64_t ns = is_coarse ? 0 : clock_hold_step_ns(clock, task, id);
		const struct timespec step = {(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)};
		*time = moved(clock->at_start[id], (struct timespec){0}, step);
	}
	/* The host's readings at the start were not taken at one moment. */
	if (clock->is_held && is_wall_clock(id) && id != CLOCK_TAI)
		*time = moved(*time, clock->at_start[id], clock->start);
	else if (is_wall_clock(id))
		*time = in_guest_time(clock, *time);
	return true;
}

static int write_if_wanted(const struct call *call, int index, const void *data, size_t size)
{
	return call->args[index] ? guest_write(call, call->args[index], data, size) : 0;
}

static bool serve_reading(const struct call *call, long *result)
{
	struct timespec now;
	if ((call->number != SYS_clock_gettime && call->number != SYS_gettimeofday &&
	     call->number != SYS_time) ||
	    !read_clock(call->task, call->number == SYS_clock_gettime ? arg_int(call, 0) : CLOCK_REALTIME,
			&now))
		return false;
	struct timeval in_us;
	TIMESPEC_TO_TIMEVAL(&in_us, &now);
	if (call->number == SYS_clock_gettime)
		*result = guest_write(call, call->args[1], &now, sizeof(now));
	else if (call->number == SYS_time)
		*result = write_if_wanted(call, 0, &now.tv_sec, sizeof(now.tv_sec)) ?: now.tv_sec;
	else
		*result = write_if_wanted(call, 0, &in_us, sizeof(in_us))
				  ?: write_if_wanted(call, 1, &(struct timezone){0}, sizeof(struct timezone));
	return true;
}

static bool intercept(struct call *call)
{
	struct guest_clock *clock = guest_clock_of(sandbox_of(call));
	long result;
	if (!clock->is_on)
		return false;
	clock->calls++;
	if (serve_reading(call, &result))
		call_answer(call, reply_result(result));
	else if (is_extra_stop(sandbox_of(call), call->number, call->args) &&
		 THE_HOOK(is_in_traced_call, call->task))
		call_answer(call, deadlines_convert(call));
	else
		return false;
	return true;
}

/* Either would show that time has passed, so the clocks have to run from here on. */
static void time_to_guest(const struct sandbox *sandbox, struct timespec *time)
{
	struct guest_clock *clock = guest_clock_of(sandbox);
	if (!clock->is_on)
		return;
	clock_release(clock);
	*time = in_guest_time(clock, *time);
}

static void time_to_host(const struct sandbox *sandbox, struct timespec *time)
{
	struct guest_clock *clock = guest_clock_of(sandbox);
	if (!clock->is_on)
		return;
	clock_release(clock);
	*time = in_host_time(clock, *time);
}

static bool is_within_run(struct timespec time, struct timespec began)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return !time_before(time, began) && !time_before(now, time);
}

/* Programs compare the times of stored files. Those of pipes, of /proc and of the files that we supply mean
 * little. */
static bool has_telling_times(const struct vfs_node *node)
{
	return node && (node->mount->store || node->mount->host) && !S_ISCHR(vfs_type(node)) &&
	       !(node->inode && node->inode->record->is_transient);
}

/* Other times are those of older files, or were chosen by someone, and stay as they are. */
static void file_time_to_guest(const struct sandbox *sandbox, const struct vfs_node *node,
			       struct timespec *time)
{
	const struct guest_clock *clock = guest_clock_of(sandbox);
	if (!clock->is_on || !is_within_run(*time, clock->began))
		return;
	if (!time_before(clock->launched, *time) || (clock->is_held && !has_telling_times(node)))
		*time = clock->start;
	else
		time_to_guest(sandbox, time);
}

static void file_time_to_host(const struct sandbox *sandbox, struct timespec *time)
{
	const struct guest_clock *clock = guest_clock_of(sandbox);
	if (!clock->is_on || time->tv_nsec == UTIME_NOW || time->tv_nsec == UTIME_OMIT ||
	    time_before(*time, clock->start))
		return;
	const struct timespec stored = in_host_time(clock, *time);
	if (is_within_run(stored, clock->began))
		*time = stored;
}

static void drop_timers(struct process *process)
{
	free(wall_timers_of(process)->ids);
	*wall_timers_of(process) = (struct wall_timers){0};
}

static void prepare_program(struct task *task)
{
	if (!guest_clock_of(task->sandbox)->is_on)
		return;
	drop_timers(task->process);
	auxv_hide_vdso(task);
}

static void destroy(struct sandbox *sandbox)
{
	clock_release(own_guest_clock(sandbox));
}

struct part guest_clock_part = {
	.sandbox_bytes = sizeof(struct guest_clock),
	.process_bytes = sizeof(struct wall_timers),
	.hooks.sandbox_destroy = destroy,
	.hooks.task_new_program = prepare_program,
	.hooks.process_end = drop_timers,
	.hooks.call_intercept = intercept,
	.hooks.time_to_guest = time_to_guest,
	.hooks.time_to_host = time_to_host,
	.hooks.file_time_to_guest = file_time_to_guest,
	.hooks.file_time_to_host = file_time_to_host,
};
