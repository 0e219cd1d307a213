/*
 * --clock: the guests' wall clock is the host's plus a fixed shift. The kernel's timers and the stamps on
 * files stay in the host's time, and are converted on the way in and out.
 *
 * With --seed too, the clocks are *held* at first: they move only by a microsecond for each reading. So a
 * short program sees the same time in each run, to the last digit. They then run on from there, since a jump
 * would end timeouts early. The monotonic ones have a fixed start as well.
 */
#pragma once

#include <time.h>

#include "emulation/core/call.h"

struct guest_clock {
	bool is_on, shifts_monotonic;
	struct sandbox *sandbox;
	struct timespec start;                   /* in the guests' time */
	struct timespec began;                   /* in the host's: as files are stamped */
	struct timespec at_start[CLOCK_TAI + 1]; /* the host's clocks */

	/* clock_hold.c */
	bool is_held;
	struct timer tick;
	uint64_t wall_steps, monotonic_steps, calls, calls_when_idle;
	bool was_idle;
	uint64_t last_reading_ns; /* on the host's monotonic clock */
	/* What passed on the host while they were held, after the first `wall_steps_ns`. */
	int64_t wall_steps_ns, wall_skipped_ns, monotonic_skipped_ns;
};

struct posix_timer {
	int id;
	clockid_t clock;
};

/* Those of a process that are on a shifted clock. */
struct posix_timers {
	struct posix_timer *items;
	size_t count;
};

SANDBOX_STATE(own_guest_clock, guest_clock, guest_clock_part)
PROCESS_STATE(posix_timers_of, posix_timers, guest_clock_part)

static inline struct guest_clock *guest_clock_of(const struct sandbox *sandbox)
{
	return own_guest_clock(sandbox_outermost(sandbox));
}

static inline bool is_wall_clock(clockid_t id)
{
	return id == CLOCK_REALTIME || id == CLOCK_REALTIME_COARSE || id == CLOCK_REALTIME_ALARM ||
	       id == CLOCK_TAI;
}

void guest_clock_start(struct sandbox *sandbox, struct timespec start, struct timespec began, bool is_held);
/* Whether guests read another time on that clock than the host does. */
bool guest_clock_shifts(const struct guest_clock *clock, clockid_t id);
/* For such a one. */
struct timespec guest_clock_to_host(const struct guest_clock *clock, clockid_t id, struct timespec time);

/* clock_hold.c */
void clock_hold(struct guest_clock *clock);
/* The clocks run, as if they had done so since their last reading. */
void clock_release(struct guest_clock *clock);
/* How far the held clocks have moved, at a reading by this task. */
uint64_t clock_hold_step_ns(struct guest_clock *clock, const struct task *task, clockid_t id);

/* deadlines.c */
void deadlines_start(struct sandbox *sandbox);
/* For a call that has come as one of the stops that the first asks for. */
struct verdict deadlines_convert(struct call *call);
