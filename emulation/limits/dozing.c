#include "emulation/limits/dozing.h"

#include <linux/futex.h>

#include "emulation/core/host_task.h"
#include "emulation/limits/meters.h"

#define MAX_TASKS 256
#define WAKING_MS 2
#define METER_TIMERS(limits)                                                                                \
	{                                                                                                   \
		&(limits)->memory.tick, &(limits)->disk.tick, &(limits)->cpu_tick, &(limits)->jobs_cpu_tick \
	}

static void read_of_task(const struct task *task, const char *name, struct buffer *text)
{
	if (meter_read_file(task->sandbox, short_printf("/proc/%d/%s", task->tid, name).text, text))
		buffer_free(text);
}

/*
 * A signal ends each of these too, but that passes through the tracer. What a poll or a socket waits for may
 * be a timer of the kernel's, so those do not count.
 */
static bool waits_for_us(const struct task *task)
{
	AUTO_BUFFER struct buffer call = {0}, place = {0};
	/* By where it sleeps, since a descriptor may stand for another file by now. */
	read_of_task(task, "wchan", &place);
	const char *where = buffer_text(&place);
	if (task->parked || job_thread_of(task)->kept_stop)
		return starts_with(where, "seccomp_") || starts_with(where, "ptrace_stop");
	read_of_task(task, "syscall", &call);
	char *next = (char *)buffer_text(&call);
	const long number = *next >= '0' && *next <= '9' ? strtol(next, &next, 10) : -1;
	uint64_t args[4] = {0};
	for (size_t i = 0; number >= 0 && i < ARRAY_SIZE(args); i++)
		args[i] = strtoull(next, &next, 16);
	if (number == SYS_futex) {
		const int operation = (int)args[1] & ~FUTEX_CLOCK_REALTIME;
		return (operation == FUTEX_WAIT_PRIVATE || operation == FUTEX_WAIT_BITSET_PRIVATE) &&
		       !args[3] && starts_with(where, "futex_");
	}
	/* A pipe's other end may be in a cycle of sockets, which the kernel frees at a time of its own. */
	if (number == SYS_read)
		return strstr(where, "pipe_read") && !sandbox_outermost(task->sandbox)->may_have_sent_fds;
	return number == SYS_wait4 && streq(where, "do_wait");
}

static uint64_t time_used_ns(const struct sandbox *sandbox)
{
	uint64_t total = 0;
	FOR_EACH_PROCESS(process, sandbox)
		total += process_cpu_ns(process->pid);
	return total;
}

/* One that has run meanwhile may have woken another that was looked at before. */
static bool all_wait_for_us(const struct sandbox *sandbox)
{
	if (sandbox->children || tasks_in_tree(sandbox) > MAX_TASKS)
		return false;
	const uint64_t before = time_used_ns(sandbox);
	FOR_EACH_TASK(task, sandbox)
		if (!waits_for_us(task))
			return false;
	return time_used_ns(sandbox) == before;
}

void meters_try_to_doze(struct sandbox *sandbox)
{
	struct limits *limits = limits_of(sandbox);
	limits->doze = (struct doze){.tried_ms = monotonic_ms()};
	if (!all_wait_for_us(sandbox))
		return;
	struct timer *timers[] = METER_TIMERS(limits);
	for (size_t i = 0; i < ARRAY_SIZE(timers); i++) {
		if (!timers[i]->armed)
			continue;
		/* A last look, for what has grown since the one before. */
		timer_disarm(sandbox->reactor, timers[i]);
		timers[i]->fire(timers[i]);
		limits->doze.stopped_timers |= timers[i]->armed << i;
		timer_disarm(sandbox->reactor, timers[i]);
	}
	/* The loop has to see that now. */
	if (sandbox->ended)
		meters_wake(sandbox);
}

void meters_wake(struct sandbox *sandbox)
{
	struct limits *limits = limits_of(sandbox);
	struct timer *timers[] = METER_TIMERS(limits);
	for (size_t i = 0; i < ARRAY_SIZE(timers); i++)
		if (limits->doze.stopped_timers >> i & 1)
			timer_arm(sandbox->reactor, timers[i], WAKING_MS);
	limits->doze = (struct doze){.tried_ms = monotonic_ms()};
}
