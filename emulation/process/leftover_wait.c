#include "emulation/process/leftover_wait.h"

#include <poll.h>

#include "base/clock.h"
#include "emulation/core/fd/descriptors.h"
#include "emulation/core/host_task.h"
#include "emulation/core/sandbox.h"

#define RECHECK_MS 100
#define FILTER_WAIT_MS 3000
#define HANDLER_WAIT_MS 10000
/* Behind a full pipe, CPU time counts this many times over in place of the clock, so that a flood still ends.
 */
#define CPU_WEIGHT 10

static bool is_left(const struct leftover_wait *wait, const struct process *process)
{
	return process->thread_count && process->pid != wait->sandbox->init_pid &&
	       (!wait->job || process->job == wait->job);
}

bool leftovers_have_filter(const struct leftover_wait *wait)
{
	FOR_EACH_PROCESS(process, wait->sandbox) {
		struct descriptor input;
		/* A pipe with a record came from outside. */
		if (is_left(wait, process) &&
		    descriptor_find(process_any_task(process), STDIN_FILENO, &input) == 0 && !input.file &&
		    S_ISFIFO(input.host.st_mode) && !same_file(file_id_of(&input.host), wait->input))
			return true;
	}
	return false;
}

bool leftovers_note_signal(const struct sandbox *sandbox, pid_t group, int signal)
{
	if (signal != SIGHUP && signal != SIGINT && signal != SIGQUIT && signal != SIGTERM)
		return false;
	FOR_EACH_PROCESS(process, sandbox) {
		struct host_signals signals;
		if (group && getpgid(process->pid) == group &&
		    host_signals_read(process->pid, &signals) == 0 && (signals.caught >> (signal - 1) & 1))
			process->handler_due_ms = monotonic_ms() + HANDLER_WAIT_MS;
	}
	return true;
}

static bool has_handler_at_work(const struct leftover_wait *wait, uint64_t now)
{
	FOR_EACH_PROCESS(process, wait->sandbox)
		if (is_left(wait, process) && now < process->handler_due_ms)
			return true;
	return false;
}

static bool leads_to_user(const struct leftover_wait *wait, const struct descriptor *output)
{
	const struct file_id id = file_id_of(&output->host);
	if (S_ISCHR(output->host.st_mode))
		return wait->terminal && output->host.st_rdev == wait->terminal;
	if (wait->job)
		return same_file(id, wait->outputs[0]) || same_file(id, wait->outputs[1]);
	return S_ISFIFO(output->host.st_mode) && output->file && !output->file->node;
}

static bool is_full(const struct leftover_wait *wait, struct task *task, int fd)
{
	struct descriptor output;
	if (descriptor_find(task, fd, &output) || !leads_to_user(wait, &output))
		return false;
	AUTO_CLOSE int own =
		descriptor_reopen(task, fd, file_id_of(&output.host), O_WRONLY | O_NONBLOCK | O_NOCTTY);
	return own >= 0 && poll(&(struct pollfd){own, POLLOUT, 0}, 1, 0) == 0;
}

static void count_time(struct leftover_wait *wait, uint64_t now)
{
	uint64_t cpu_ns = 0, passed_ms = now - wait->looked_ms;
	wait->was_held = false;
	FOR_EACH_PROCESS(process, wait->sandbox) {
		struct task *task = is_left(wait, process) ? process_any_task(process) : NULL;
		if (task && (is_full(wait, task, STDOUT_FILENO) || is_full(wait, task, STDERR_FILENO))) {
			wait->was_held = true;
			cpu_ns += process_cpu_ns(process->pid);
		}
	}
	/* The first look has nothing to compare with. If the sum has shrunk, the difference is huge. */
	const uint64_t used_ns = wait->held_cpu_ns ? cpu_ns - wait->held_cpu_ns : 0;
	if (wait->was_held && !wait->is_hurried)
		passed_ms = MIN(passed_ms, used_ns / (1000000 / CPU_WEIGHT));
	wait->counted_ms += passed_ms;
	wait->held_cpu_ns = cpu_ns;
	wait->looked_ms = now;
}

static void on_timer(struct timer *timer)
{
	struct leftover_wait *wait = CONTAINER_OF(timer, struct leftover_wait, timer);
	const uint64_t now = monotonic_ms();
	count_time(wait, now);
	if (now < wait->last_ms && (wait->counted_ms < wait->least_ms || has_handler_at_work(wait, now) ||
				    (wait->counted_ms < FILTER_WAIT_MS && leftovers_have_filter(wait))))
		timer_arm(wait->sandbox->reactor, timer, MIN(RECHECK_MS, wait->last_ms - now));
	else
		wait->over(wait);
}

void leftover_wait_start(struct leftover_wait *wait, uint64_t least_ms, struct timer *timeout)
{
	const uint64_t now = wait->looked_ms = monotonic_ms();
	wait->least_ms = least_ms;
	wait->last_ms = timeout->armed ? MAX(timeout->due_ms, now) : UINT64_MAX;
	timer_disarm(wait->sandbox->reactor, timeout);
	wait->timer.fire = on_timer;
	timer_arm(wait->sandbox->reactor, &wait->timer, MIN(RECHECK_MS, wait->last_ms - now));
}
