#include "supervisor/tracing/following.h"

#include "base/clock.h"
#include "emulation/host_task.h"
#include "supervisor/lost_replies.h"
#include "supervisor/tracing/resumption.h"
#include "supervisor/tracing/tracer.h"

#define CALLS_FOLLOWED 8
/* For a socket's timeout, which Linux itself may round up by more. */
#define TIME_OFF_MS 20
/* Beyond this many in a process the time off grows, so that their stops stay a small part of our work. */
#define BUSY_THREADS 4

static void renew(struct task *task)
{
	task->following.calls_left = CALLS_FOLLOWED;
	task->following.renewed_ms = monotonic_ms();
	timer_disarm(task->sandbox->reactor, &task->following.time_off);
}

/* Any stop will do, since it is then resumed as a followed task. */
static void follow(struct task *task)
{
	if (!is_followed(task) && !task->traced && !task->borrowed && !task->diversion)
		ptrace(PTRACE_INTERRUPT, task->tid, 0, 0);
	renew(task);
}

static void follow_process(struct task *stopped)
{
	renew(stopped);
	for (struct task *task = stopped->process->threads; task; task = task->next_thread)
		follow(task);
}

static bool is_for_one_thread(const siginfo_t *info)
{
	const int signal = info->si_signo;
	return info->si_code == SI_TKILL || signal == SIGPIPE || signal == SIGSEGV || signal == SIGBUS;
}

void following_at_signal(struct task *task, const siginfo_t *info)
{
	if (task->process->thread_count > 1 && !is_for_one_thread(info) &&
	    host_signal_is_ignored(task->tid, info->si_signo))
		follow_process(task);
}

/* A new task begins with a stop, and a call that sets a process's first timeout is followed by one. */
void following_at_stop(struct task *task)
{
	if (!task->process->has_timed_sockets || task->following.knows_of_timeouts)
		return;
	for (struct task *each = task->process->threads; each; each = each->next_thread)
		each->following.knows_of_timeouts = true;
	follow_process(task);
}

static void end_time_off(struct timer *timer)
{
	follow(CONTAINER_OF(timer, struct task, following.time_off));
}

static void count_call(struct task *task)
{
	struct following *following = &task->following;
	if (!following->calls_left || --following->calls_left || !task->process->has_timed_sockets)
		return;
	if (monotonic_ms() - following->renewed_ms >= TIME_OFF_MS) {
		renew(task);
		return;
	}
	unsigned busy = 0;
	for (const struct task *each = task->process->threads; each; each = each->next_thread)
		busy += each->following.time_off.armed;
	following->time_off.fire = end_time_off;
	timer_arm(task->sandbox->reactor, &following->time_off,
		  (uint64_t)TIME_OFF_MS * (1 + busy / BUSY_THREADS));
}

void following_at_entry(struct task *task, const registers *values)
{
	task->following.entered_ns = monotonic_ns();
	resumption_at_entry(task, values);
}

void following_at_exit(struct task *task)
{
	registers values;
	if (is_followed(task) && registers_get(task->tid, &values)) {
		lost_reply_suspect(task, &values);
		resumption_at_exit(task, &values);
		if (!task->following.resumption)
			count_call(task);
	}
	task->following.entered_ns = 0;
	following_at_stop(task);
}
