/*
 * When held clocks start to run: as soon as the guests wait for anything, or have worked for long. Neither
 * depends on how busy the host is.
 */
#include "base/clock.h"
#include "emulation/core/host_task.h"
#include "supervisor/repeat/guest_clock.h"

#define STEP_NS 1000
#define TICK_MS 5
#define MAX_CPU_MS 1000
#define MAX_HOLD_SECONDS 10

static bool all_sleep(const struct sandbox *top)
{
	struct host_status status;
	FOR_EACH_IN_TREE(sandbox, top)
		FOR_EACH_TASK(task, sandbox)
			if (!task->parked &&
			    (host_status_read(task->tid, &status) || !strchr("SZ", status.state)))
				return false;
	return true;
}

static bool has_worked_for_long(const struct guest_clock *clock)
{
	const struct cpu_time used = THE_HOOK(cpu_time, clock->sandbox);
	return used.user_ms + used.system_ms >= MAX_CPU_MS ||
	       monotonic_ms() / 1000 >= (uint64_t)clock->at_start[CLOCK_MONOTONIC].tv_sec + MAX_HOLD_SECONDS;
}

/* A task also sleeps while its call is on its way to us. That call has come by the next tick. */
static void on_tick(struct timer *timer)
{
	struct guest_clock *clock = CONTAINER_OF(timer, struct guest_clock, tick);
	const bool is_idle = all_sleep(clock->sandbox);
	if ((is_idle && clock->was_idle && clock->calls == clock->calls_when_idle) ||
	    has_worked_for_long(clock)) {
		clock_release(clock);
		return;
	}
	clock->was_idle = is_idle;
	clock->calls_when_idle = clock->calls;
	timer_arm(clock->sandbox->reactor, timer, TICK_MS);
}

void clock_hold(struct guest_clock *clock)
{
	clock->is_held = true;
	clock->tick.fire = on_tick;
	timer_arm(clock->sandbox->reactor, &clock->tick, TICK_MS);
}

void clock_release(struct guest_clock *clock)
{
	if (!clock->is_held)
		return;
	timer_disarm(clock->sandbox->reactor, &clock->tick);
	clock->is_held = false;
	const struct timespec start = clock->at_start[CLOCK_MONOTONIC];
	const int64_t held_ns =
		(int64_t)clock->last_reading_ns - (start.tv_sec * NS_PER_SECOND + start.tv_nsec);
	clock->wall_steps_ns = STEP_NS * (int64_t)clock->wall_steps;
	clock->wall_skipped_ns = MAX(held_ns - clock->wall_steps_ns, 0);
	clock->monotonic_skipped_ns =
		MAX(clock->wall_skipped_ns - STEP_NS * (int64_t)clock->monotonic_steps, 0);
}

/*
 * How often a runtime looks at the monotonic clock differs from run to run. So that never moves the wall
 * clock, and with threads it moves nothing. A reading takes over a step, so the held clocks are never ahead.
 */
uint64_t clock_hold_step_ns(struct guest_clock *clock, const struct task *task, clockid_t id)
{
	clock->last_reading_ns = monotonic_ns();
	if (is_wall_clock(id))
		return STEP_NS * ++clock->wall_steps;
	clock->monotonic_steps += task->process->thread_count == 1;
	return STEP_NS * (clock->wall_steps + clock->monotonic_steps);
}
