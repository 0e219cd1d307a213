#include "supervisor/repeat/guest_clock.h"

#include <sys/time.h>

#include "base/clock.h"
#include "emulation/core/memory.h"
#include "emulation/measure/extra_traps.h"
#include "supervisor/repeat/auxv.h"
#include "vfs/store/store.h"

/* Far beyond any clock, and far from an overflow. */
#define MAX_SECONDS (1LL << 60)
/* The time that the wall clock has skipped still counts for a thousandth, so that files keep their order. */
#define SKIPPED_PER_SHOWN 1000
/* More than any hold lasts. */
#define LONG_SECONDS 1000000

static const struct timespec monotonic_start = {.tv_sec = 86400};

/* `time` + (`to` - `from`). */
static struct timespec moved(struct timespec time, struct timespec from, struct timespec to)
{
	const long ns = time.tv_nsec + to.tv_nsec - from.tv_nsec + NS_PER_SECOND;
	return (struct timespec){MIN(time.tv_sec, MAX_SECONDS) + to.tv_sec - from.tv_sec +
					 ns / NS_PER_SECOND - 1,
				 ns % NS_PER_SECOND};
}

static struct timespec from_ns(int64_t ns)
{
	return (struct timespec){ns / NS_PER_SECOND, ns % NS_PER_SECOND};
}

static struct timespec later_by(struct timespec time, int64_t ns)
{
	const struct timespec zero = {0};
	return ns < 0 ? moved(time, from_ns(-ns), zero) : moved(time, zero, from_ns(ns));
}

/* How far a time, on the guests' scale or the host's, lies beyond the steps of the held wall clock. */
static int64_t ns_after_steps(const struct guest_clock *clock, struct timespec time, struct timespec start)
{
	const struct timespec since = moved(time, start, (struct timespec){0});
	return since.tv_sec < 0 ? 0
				: MAX(MIN(since.tv_sec, LONG_SECONDS) * NS_PER_SECOND + since.tv_nsec -
					      clock->wall_steps_ns,
				      0);
}

/* A coarse clock lags, but nothing here has happened before the start. */
static struct timespec in_guest_time(const struct guest_clock *clock, struct timespec time)
{
	const struct timespec host_start = clock->at_start[CLOCK_REALTIME];
	const int64_t skipped = MIN(ns_after_steps(clock, time, host_start),
				    clock->wall_skipped_ns / SKIPPED_PER_SHOWN * SKIPPED_PER_SHOWN);
	time = later_by(moved(time, host_start, clock->start), skipped / SKIPPED_PER_SHOWN - skipped);
	return time_before(time, clock->start) ? clock->start : time;
}

static struct timespec in_host_time(const struct guest_clock *clock, struct timespec time)
{
	const int64_t shown =
		MIN(ns_after_steps(clock, time, clock->start), clock->wall_skipped_ns / SKIPPED_PER_SHOWN);
	return later_by(moved(time, clock->start, clock->at_start[CLOCK_REALTIME]),
			shown * (SKIPPED_PER_SHOWN - 1));
}

bool guest_clock_shifts(const struct guest_clock *clock, clockid_t id)
{
	return is_wall_clock(id) || (clock->shifts_monotonic && (unsigned)id < ARRAY_SIZE(clock->at_start) &&
				     id != CLOCK_PROCESS_CPUTIME_ID && id != CLOCK_THREAD_CPUTIME_ID);
}

struct timespec guest_clock_to_host(const struct guest_clock *clock, clockid_t id, struct timespec time)
{
	return is_wall_clock(id) ? in_host_time(clock, time)
				 : later_by(moved(time, monotonic_start, clock->at_start[id]),
					    clock->monotonic_skipped_ns);
}

void guest_clock_start(struct sandbox *sandbox, struct timespec start, struct timespec began, bool is_held)
{
	struct guest_clock *clock = own_guest_clock(sandbox);
	*clock = (struct guest_clock){true, is_held, sandbox, start, .began = began};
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
	if (!guest_clock_shifts(clock, id) || clock_gettime(id, time))
		return false;
	if (clock->is_held)
		*time = later_by(clock->at_start[id],
				 is_coarse ? 0 : (int64_t)clock_hold_step_ns(clock, task, id));
	/* The host's readings at the start were not taken at one moment. */
	if (clock->is_held && is_wall_clock(id) && id != CLOCK_TAI) {
		*time = moved(*time, clock->at_start[id], clock->start);
	} else if (is_wall_clock(id)) {
		*time = in_guest_time(clock, *time);
	} else {
		*time = later_by(moved(*time, clock->at_start[id], monotonic_start),
				 -clock->monotonic_skipped_ns);
		*time = time_before(*time, monotonic_start) ? monotonic_start : *time;
	}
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
	if (!time_before(clock->at_start[CLOCK_REALTIME], *time) ||
	    (clock->is_held && !has_telling_times(node)))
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
	free(posix_timers_of(process)->items);
	*posix_timers_of(process) = (struct posix_timers){0};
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
	.process_bytes = sizeof(struct posix_timers),
	.hooks.sandbox_destroy = destroy,
	.hooks.task_new_program = prepare_program,
	.hooks.process_end = drop_timers,
	.hooks.call_intercept = intercept,
	.hooks.time_to_guest = time_to_guest,
	.hooks.time_to_host = time_to_host,
	.hooks.file_time_to_guest = file_time_to_guest,
	.hooks.file_time_to_host = file_time_to_host,
};
