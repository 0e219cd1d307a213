#include "emulation/leftover_wait.h"

#include "base/clock.h"
#include "emulation/descriptors.h"
#include "emulation/sandbox.h"

#define RECHECK_MS 100

bool leftovers_have_filter(const struct leftover_wait *wait)
{
	FOR_EACH_PROCESS(process, wait->sandbox) {
		struct descriptor input;
		/* A pipe with a record came from outside. */
		if (process->thread_count && (!wait->job || process->job == wait->job) &&
		    descriptor_find(process_any_task(process), STDIN_FILENO, &input) == 0 && !input.file &&
		    S_ISFIFO(input.host.st_mode) && !same_file(file_id_of(&input.host), wait->input))
			return true;
	}
	return false;
}

static void on_timer(struct timer *timer)
{
	struct leftover_wait *wait = CONTAINER_OF(timer, struct leftover_wait, timer);
	const uint64_t now = monotonic_ms();
	if (now < wait->last_ms && leftovers_have_filter(wait))
		timer_arm(wait->sandbox->reactor, timer, MIN(RECHECK_MS, wait->last_ms - now));
	else
		wait->over(wait);
}

void leftover_wait_start(struct leftover_wait *wait, uint64_t least_ms, struct timer *timeout)
{
	const uint64_t now = monotonic_ms();
	wait->last_ms = MIN(now + FILTER_WAIT_MS, timeout->armed ? MAX(timeout->due_ms, now) : UINT64_MAX);
	timer_disarm(wait->sandbox->reactor, timeout);
	wait->timer.fire = on_timer;
	timer_arm(wait->sandbox->reactor, &wait->timer, MIN(least_ms, wait->last_ms - now));
}
