/*
 * Calls that wait until a time on a shifted clock get a copy of it in the host's time. The guest could give
 * any time itself, so a swap of that copy gains it nothing.
 */
#include <linux/futex.h>
#include <sys/timerfd.h>

#include "base/clock.h"
#include "base/sort.h"
#include "emulation/core/memory.h"
#include "emulation/core/rewrite.h"
#include "emulation/measure/extra_traps.h"
#include "supervisor/repeat/guest_clock.h"

#define MAX_FD_INFO_BYTES 4096
#define NO_DEADLINE CLOCK_PROCESS_CPUTIME_ID /* or none that needs converting */
#define MAX_TIMERS 65536
#define TIMED_FUTEX(command)                                                            \
	{                                                                               \
		SYS_futex, .test = {1, (uint32_t)FUTEX_CMD_MASK, command}, .pointer = 3 \
	}

void deadlines_start(struct sandbox *sandbox)
{
	static const struct extra_stop stops[] = {
		TIMED_FUTEX(FUTEX_WAIT_BITSET),
		TIMED_FUTEX(FUTEX_LOCK_PI),
		TIMED_FUTEX(FUTEX_LOCK_PI2),
		{.number = SYS_clock_nanosleep},
		{SYS_timerfd_settime, .test = {1, TFD_TIMER_ABSTIME, TFD_TIMER_ABSTIME}},
		{SYS_timer_settime, .test = {1, TIMER_ABSTIME, TIMER_ABSTIME}},
		{.number = SYS_timer_create},
		{.number = SYS_timer_delete},
	};
	for (size_t i = 0; i < ARRAY_SIZE(stops); i++)
		extra_stops_want(sandbox, stops[i]);
}

static struct posix_timer *find_timer(const struct posix_timers *timers, int id)
{
	return timers->count
		       ? bsearch(&id, timers->items, timers->count, sizeof(*timers->items), compare_ints)
		       : NULL;
}

static void note_timer(struct call *call, long *result, void *data UNUSED)
{
	struct posix_timers *timers = posix_timers_of(call->task->process);
	int id;
	if (*result || guest_read(call, call->args[2], &id, sizeof(id)))
		return;
	APPEND(timers->items, timers->count) = (struct posix_timer){id, arg_int(call, 0)};
	/* Linux counts them up, so a new one nearly always belongs last. */
	if (timers->count > 1 && id < timers->items[timers->count - 2].id)
		qsort(timers->items, timers->count, sizeof(*timers->items), compare_ints);
}

static struct verdict create_timer(struct call *call)
{
	if (!guest_clock_shifts(guest_clock_of(sandbox_of(call)), arg_int(call, 0)))
		return reply_continue_at_once();
	return posix_timers_of(call->task->process)->count < MAX_TIMERS
		       ? reply_continue_then(call, note_timer, NULL)
		       : reply_error(-EAGAIN);
}

static void forget_timer(struct posix_timers *timers, int id)
{
	struct posix_timer *place = find_timer(timers, id);
	if (place)
		memmove(place, place + 1, (timers->items + --timers->count - place) * sizeof(*place));
}

static clockid_t clock_of_timerfd(const struct call *call)
{
	AUTO_BUFFER struct buffer text = {0};
	read_file_at(AT_FDCWD, short_printf("/proc/%d/fdinfo/%d", call->task->tid, arg_int(call, 0)).text,
		     &text, MAX_FD_INFO_BYTES);
	return (clockid_t)number_after(buffer_text(&text), "\nclockid:", 10, NO_DEADLINE);
}

static clockid_t clock_of_deadline(const struct call *call)
{
	const int flags = arg_int(call, 1);
	const struct posix_timer *timer;
	switch (call->number) {
	case SYS_futex:
		return (flags & FUTEX_CLOCK_REALTIME) || (flags & FUTEX_CMD_MASK) == FUTEX_LOCK_PI
			       ? CLOCK_REALTIME
			       : CLOCK_MONOTONIC;
	case SYS_clock_nanosleep:
		return flags & TIMER_ABSTIME ? arg_int(call, 0) : NO_DEADLINE;
	case SYS_timerfd_settime:
		return clock_of_timerfd(call);
	default:
		timer = find_timer(posix_timers_of(call->task->process), arg_int(call, 0));
		return timer ? timer->clock : NO_DEADLINE;
	}
}

/* A time that the kernel will refuse, or that disarms a timer, stays as it is. */
static struct verdict convert(struct call *call, clockid_t id)
{
	const bool sets_timer = call->number == SYS_timerfd_settime || call->number == SYS_timer_settime;
	const int index = call->number == SYS_futex ? 3 : 2;
	struct itimerspec setting = {0};
	struct timespec *time = &setting.it_value;
	void *given = sets_timer ? (void *)&setting : time;
	const size_t size = sets_timer ? sizeof(setting) : sizeof(*time);
	if (guest_read(call, call->args[index], given, size) || time->tv_sec < 0 || time->tv_nsec < 0 ||
	    time->tv_nsec >= NS_PER_SECOND || (!time->tv_sec && !time->tv_nsec))
		return reply_continue();
	*time = guest_clock_to_host(guest_clock_of(sandbox_of(call)), id, *time);
	if (time->tv_sec < 1)
		*time = (struct timespec){.tv_sec = 1};
	call->args[index] = call_scratch(call, size);
	return reply_as_with(call, call->number, call->args, given, size, NULL);
}

struct verdict deadlines_convert(struct call *call)
{
	if (call->number == SYS_timer_create)
		return create_timer(call);
	if (call->number == SYS_timer_delete) {
		forget_timer(posix_timers_of(call->task->process), arg_int(call, 0));
		return reply_continue_at_once();
	}
	struct guest_clock *clock = guest_clock_of(sandbox_of(call));
	const clockid_t id = clock_of_deadline(call);
	clock_release(clock);
	return guest_clock_shifts(clock, id) ? convert(call, id) : reply_continue();
}
