#include "supervisor/trap/resume/following.h"

#include "base/clock.h"
#include "emulation/core/host_task.h"
#include "emulation/core/sandbox.h"
#include "supervisor/trap/lost_replies.h"
#include "supervisor/trap/resume/resumption.h"
#include "supervisor/trap/tracer.h"

#define CALLS_AFTER_SIGNAL 64
#define CALLS_PER_TURN 8
/* For a socket's timeout, which Linux itself may round up by more. */
#define TIME_OFF_MS 20
/* Beyond this many in a process the time off grows, so that their stops stay a small part of our work. */
#define BUSY_THREADS 4

static void renew(struct task *task, unsigned calls)
{
	tracee_of(task)->following.calls_left = MAX(tracee_of(task)->following.calls_left, calls);
	tracee_of(task)->following.renewed_ms = monotonic_ms();
	timer_disarm(task->sandbox->reactor, &tracee_of(task)->following.time_off);
}

static bool runs_unseen(const struct task *task)
{
	return !is_followed(task) && !tracee_of(task)->traced && !tracee_of(task)->diversion;
}

/* Any stop will do, since it is then resumed as a followed task. */
static void follow(struct task *task, unsigned calls)
{
	if (runs_unseen(task))
		tracee_interrupt(task);
	renew(task, calls);
}

static void follow_process(struct task *stopped, unsigned calls)
{
	renew(stopped, calls);
	for (struct task *task = stopped->process->threads; task; task = task->next_thread)
		follow(task, calls);
}

static bool is_for_one_thread(const siginfo_t *info)
{
	const int signal = info->si_signo;
	return info->si_code == SI_TKILL || signal == SIGPIPE || signal == SIGSEGV || signal == SIGBUS;
}

static bool tells_of_exit(const siginfo_t *info)
{
	return info->si_signo == SIGCHLD && info->si_code >= CLD_EXITED && info->si_code <= CLD_DUMPED;
}

void following_at_signal(struct task *task, const siginfo_t *info)
{
	if (task->process->thread_count > 1 && !is_for_one_thread(info) && !tells_of_exit(info) &&
	    host_signal_is_ignored(task->tid, info->si_signo))
		follow_process(task, CALLS_AFTER_SIGNAL);
}

/* Whether it sleeps in a call that the kernel takes up again by itself. */
static bool sleeps_soundly(const struct task *task)
{
	switch (host_call_of(task->tid)) {
	case SYS_read:
		return !task->process->has_timed_sockets;
	case SYS_futex:
	case SYS_poll:
	case SYS_ppoll:
	case SYS_select:
	case SYS_pselect6:
	case SYS_nanosleep:
	case SYS_clock_nanosleep:
	case SYS_restart_syscall:
	case SYS_wait4:
	case SYS_waitid:
	case SYS_clone:
	case SYS_vfork:
	case SYS_exit:
		return true;
	default:
		return false;
	}
}

static bool has_threads(const struct sandbox *sandbox)
{
	return HASH_COUNT(sandbox->tasks) > HASH_COUNT(sandbox->processes) - sandbox->zombie_count;
}

void following_before_reaping(const struct process *process)
{
	struct host_status status;
	if (!has_threads(process->sandbox) || host_status_read(process->pid, &status))
		return;
	const struct task *parent = task_find(process->sandbox, status.parent);
	if (!parent || parent->process->thread_count == 1 || !host_signal_is_ignored(parent->tid, SIGCHLD))
		return;
	for (struct task *task = parent->process->threads; task; task = task->next_thread)
		if (runs_unseen(task) && !task->parked && !sleeps_soundly(task))
			tracee_interrupt(task);
}

/* A new task begins with a stop, and a call that sets a process's first timeout is followed by one. */
void following_at_stop(struct task *task)
{
	if (!task->process->has_timed_sockets || tracee_of(task)->following.knows_of_timeouts)
		return;
	for (struct task *each = task->process->threads; each; each = each->next_thread)
		tracee_of(each)->following.knows_of_timeouts = true;
	follow_process(task, CALLS_PER_TURN);
}

static void end_time_off(struct timer *timer)
{
	follow(task_of_following(CONTAINER_OF(timer, struct following, time_off)), CALLS_PER_TURN);
}

static void count_call(struct task *task)
{
	struct following *following = &tracee_of(task)->following;
	if (!following->calls_left || --following->calls_left || !task->process->has_timed_sockets)
		return;
	if (monotonic_ms() - following->renewed_ms >= TIME_OFF_MS) {
		renew(task, CALLS_PER_TURN);
		return;
	}
	unsigned busy = 0;
	for (const struct task *each = task->process->threads; each; each = each->next_thread)
		busy += tracee_of(each)->following.time_off.armed;
	following->time_off.fire = end_time_off;
	timer_arm(task->sandbox->reactor, &following->time_off,
		  (uint64_t)TIME_OFF_MS * (1 + busy / BUSY_THREADS));
}

void following_at_entry(struct task *task, const registers *values)
{
	tracee_of(task)->following.entered_ns = monotonic_ns();
	resumption_at_entry(task, values);
}

void following_at_exit(struct task *task)
{
	registers values;
	/* This stop may stand in for one at which an interrupted call would have been taken up again. */
	if ((is_followed(task) || tracee_of(task)->is_watched) && registers_get(task, &values)) {
		lost_reply_suspect(task, &values);
		resumption_at_exit(task, &values);
		if (!tracee_of(task)->following.resumption && call_result_in(&values) != -ERESTARTSYS)
			count_call(task);
	}
	tracee_of(task)->following.entered_ns = 0;
	following_at_stop(task);
}
