#include "supervisor/trap/tracer.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/message.h"
#include "emulation/core/signals.h"
#include "emulation/exec/exec.h"
#include "emulation/measure/stats.h"
#include "emulation/process/command.h"
#include "emulation/process/jobs.h"
#include "emulation/process/pause.h"
#include "emulation/readers/readers.h"
#include "supervisor/trap/diversion.h"
#include "supervisor/trap/errands.h"
#include "supervisor/trap/ptrace/stopped_call.h"
#include "supervisor/trap/resume/following.h"
#include "supervisor/trap/resume/resumption.h"
#include "supervisor/trap/tracee.h"
#include "supervisor/trap/wait_status.h"

/* A parent that is killed inside fork never reports its child. */
#define ORPHAN_WAIT_MS 2000
/* Then the loop looks at its timers and descriptors again, whatever the guests do. */
#define MAX_EVENTS_AT_ONCE 64

struct early_child {
	pid_t tid;
	int status;
	uint64_t stopped_ms;
	struct early_child *next;
};

static bool host_stops_at_entry_late;

bool entry_stop_follows_seccomp(void)
{
	return host_stops_at_entry_late;
}

void note_that_entry_stop_follows_seccomp(void)
{
	host_stops_at_entry_late = true;
}

void tracer_interrupt(const struct call *call)
{
	tracee_interrupt(call->task);
}

static void kill_orphans(struct timer *timer)
{
	struct tracer *tracer = CONTAINER_OF(timer, struct tracer, orphan_timer);
	const struct early_child *child;
	LL_FOREACH(tracer->early_children, child)
		if (monotonic_ms() - child->stopped_ms >= ORPHAN_WAIT_MS)
			kill(child->tid, SIGKILL);
	if (tracer->early_children)
		timer_arm(tracer->sandbox->reactor, timer, ORPHAN_WAIT_MS);
}

static void hold_early_child(struct tracer *tracer, pid_t tid, int status)
{
	struct early_child *child = NEW(struct early_child);
	*child = (struct early_child){tid, status, monotonic_ms(), NULL};
	LL_PREPEND(tracer->early_children, child);
	tracer->orphan_timer.fire = kill_orphans;
	timer_arm(tracer->sandbox->reactor, &tracer->orphan_timer, ORPHAN_WAIT_MS);
}

/* Gives the status with which it stopped, or 0. */
static int take_early_child(struct tracer *tracer, pid_t tid)
{
	AUTO_FREE struct early_child *child;
	LL_SEARCH_SCALAR(tracer->early_children, child, tid, tid);
	if (!child)
		return 0;
	LL_DELETE(tracer->early_children, child);
	return child->status;
}

static void note_own_arguments(const struct task *parent, struct task *child)
{
	const struct traced_call *traced = tracee_of(parent)->traced;
	tracee_of(child)->lacks_arguments = traced;
	if (traced)
		call_arguments_in(&traced->at_entry, tracee_of(child)->forked_with);
}

static void restore_own_arguments(struct task *task)
{
	registers values;
	if (!tracee_of(task)->lacks_arguments || !registers_get(task, &values))
		return;
	tracee_of(task)->lacks_arguments = false;
	put_call(&values, call_number_in(&values), tracee_of(task)->forked_with);
	registers_set(task, &values);
}

static void on_event_stop(struct task *task)
{
	restore_own_arguments(task);
	const bool is_group_stop = tracee_of(task)->state == TRACEE_AT_GROUP_STOP;
	CALL_HOOKS(task_stopped, task);
	if (!tracee_of(task)->diversion) {
		following_at_stop(task);
		resumption_at_stop(task, 0);
	}
	task->is_held = false;
	if (!is_group_stop && task->takes_terminal)
		taking_terminal_begin(task);
	if (!is_group_stop)
		errand_begin(task);
	if (moving_readers_keep_stopped(task))
		return;
	if (is_group_stop && !is_moving_fds(task) && !ASK_HOOKS(guest_tracer, task))
		tracee_listen(task);
	else
		task_resume(task, 0);
}

static uint64_t clone_flags_in(const registers *values)
{
	uint64_t args[6];
	call_arguments_in(values, args);
	if (call_number_in(values) == SYS_vfork)
		return CLONE_VM | CLONE_VFORK;
	return call_number_in(values) == SYS_clone ? args[0] : 0;
}

static bool is_our_tracee(pid_t tid)
{
	siginfo_t info;
	return waitid(P_PID, tid, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) == 0;
}

static void on_fork(struct tracer *tracer, struct task *parent)
{
	unsigned long tid;
	registers values;
	if (!event_message_get(parent->tid, &tid) || !registers_get(parent, &values))
		return;
	int early_status = take_early_child(tracer, (pid_t)tid);
	/* It may have been killed and reaped already, and then its id must not count as a guest's. */
	if ((early_status || is_our_tracee((pid_t)tid)) && !task_find_in_tree(tracer->sandbox, (pid_t)tid)) {
		struct task *child = task_clone(parent, (pid_t)tid, clone_flags_in(&values));
		note_own_arguments(parent, child);
		if (early_status) {
			tracee_note_stop(child, early_status >> 8);
			on_event_stop(child);
		}
	}
	task_resume(parent, 0);
}

static void on_exec(struct tracer *tracer, pid_t pid, int status)
{
	unsigned long former_tid;
	if (!event_message_get(pid, &former_tid))
		return;
	struct task *task = task_find_in_tree(tracer->sandbox, (pid_t)former_tid);
	if (!task) {
		kill(pid, SIGKILL);
		return;
	}
	if (task->tid != pid)
		task_take_id(task, pid);
	tracee_note_stop(task, status >> 8);
	task_note_new_image(task);
	if (stats_of(tracer->sandbox))
		counted_calls_note_exec(task);
	task_resume(exec_completed(task), 0);
}

static void on_signal(struct tracer *tracer, struct task *task, int signal)
{
	siginfo_t info;
	task->retrace = RETRACE_NONE;
	/* All others are blocked, so this is a fault, or the verdict of a filter. */
	if (tracee_of(task)->diversion && signal != SIGSTOP)
		kill(task->tid, SIGKILL);
	const enum whereabouts found =
		tracee_of(task)->diversion ? IN_PROGRAM : own_code_leave(task, &signal);
	if (found == LEAVING_OWN_CODE || !signal_info_get(task->tid, &info)) {
		task_resume(task, signal);
		return;
	}
	/* The call will now trap, and give EFAULT if its pointer was the cause. */
	if (found == LEFT_OWN_CODE && (signal == SIGSEGV || signal == SIGBUS) && info.si_code > 0)
		signal = 0;
	if (signal_present(task, &info))
		signal_info_set(task->tid, &info);
	if (signal && !tracee_of(task)->diversion) {
		following_at_signal(task, &info);
		signal = job_puts_off(task->process, &info) ? 0 : signal;
		if (signal && ASK_HOOKS(keep_at_signal, task, &info))
			return;
		signal = resumption_at_stop(task, signal);
	}
	CALL_HOOKS(task_signalled, task, signal);
	if (signal == SIGTSTP)
		guest_stdio_on_guest_stop(tracer->stdio, task);
	task_resume(task, task->tid == task->sandbox->init_pid && signal == SIGSTOP ? 0 : signal);
}

static void on_stop(struct tracer *tracer, pid_t tid, int status)
{
	/* The id may have been another thread's until now. */
	if (state_at_stop(status >> 8) == TRACEE_AT_EXEC) {
		on_exec(tracer, tid, status);
		return;
	}
	struct task *task = task_find_in_tree(tracer->sandbox, tid);
	if (!task) {
		hold_early_child(tracer, tid, status);
		return;
	}
	switch (tracee_note_stop(task, status >> 8)) {
	case TRACEE_AT_FORK:
		on_fork(tracer, task);
		break;
	case TRACEE_AT_FILTER:
		if (stats_of(tracer->sandbox) && counted_call_enter(task))
			task_resume(task, 0);
		else
			traced_call_enter(task);
		break;
	case TRACEE_AT_INTERRUPT:
	case TRACEE_AT_GROUP_STOP:
		on_event_stop(task);
		break;
	case TRACEE_AT_CALL:
		if (tracee_of(task)->diversion && !tracee_of(task)->traced)
			diversion_step(task);
		else
			traced_call_step(task);
		break;
	default:
		on_signal(tracer, task, WSTOPSIG(status));
	}
}

static void on_exit_of(struct tracer *tracer, pid_t tid, int status)
{
	struct task *task = task_find_in_tree(tracer->sandbox, tid);
	if (!task) {
		take_early_child(tracer, tid);
		return;
	}
	struct sandbox *sandbox = task->sandbox;
	/*
	 * A thread that was killed inside exec dies under the first thread's id, and its own is already free.
	 */
	while (tid == task->process->pid && task->process->thread_count > 1)
		task_end(task->process->threads == task ? task->next_thread : task->process->threads);
	struct job *job = tid == task->process->pid ? task->process->job : NULL;
	CALL_HOOKS(task_exited, task, status);
	task_end(task);
	CALL_HOOKS(fds_closed, sandbox);
	job_note_process_end(job, tid, status);
	command_note_exit(sandbox, tid, status);
}

static void reap(struct tracer *tracer, pid_t tid)
{
	const struct task *task = task_find_in_tree(tracer->sandbox, tid);
	if (task && tid == task->process->pid) {
		/* Once it is reaped, its own CPU time can no longer be told from its children's. */
		CALL_HOOKS(process_reaping, task->process);
		following_before_reaping(task->process);
	}
	int status;
	if (waitpid(tid, &status, __WALL | WNOHANG) == tid)
		on_exit_of(tracer, tid, status);
}

static void on_status(struct tracer *tracer, pid_t tid, int status)
{
	if (!WIFSTOPPED(status))
		on_exit_of(tracer, tid, status);
	else if (tracer->sandbox->ended)
		kill(tid, SIGKILL);
	else if (state_at_stop(status >> 8) == TRACEE_AT_FORK ||
		 !pause_keeps_stop(tracer->sandbox, tid, status))
		on_stop(tracer, tid, status);
}

static bool collect_one(struct tracer *tracer, int flags)
{
	pid_t tid;
	int status;
	if (take_status_put_back(&tid, &status) || pause_returns_stop(tracer->sandbox, &tid, &status)) {
		on_status(tracer, tid, status);
		return true;
	}
	siginfo_t info = {0};
	if (waitid(P_ALL, 0, &info, WEXITED | WNOWAIT | __WALL | flags))
		return errno == EINTR;
	int stop = shows_stop(&info) ? take_stop_code(&info) : NO_STOP;
	if (stop != NO_STOP)
		on_status(tracer, info.si_pid, W_STOPCODE(stop));
	else if (info.si_pid && !shows_stop(&info))
		reap(tracer, info.si_pid);
	return info.si_pid;
}

void tracer_collect(struct tracer *tracer)
{
	for (int count = 0; count < MAX_EVENTS_AT_ONCE; count++)
		if (!collect_one(tracer, WNOHANG))
			return;
	(void)raise(SIGCHLD);
}

void tracer_end_all(struct tracer *tracer)
{
	struct sandbox *sandbox = tracer->sandbox;
	/* Orphans come to us: the first process of a container may never reap them. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	FOR_EACH_IN_TREE(member, sandbox)
		processes_kill(member);
	const struct early_child *child;
	LL_FOREACH(tracer->early_children, child)
		kill(child->tid, SIGKILL);
	while ((tasks_in_tree(sandbox) || tracer->early_children) && collect_one(tracer, 0))
		;
	while (collect_one(tracer, WNOHANG))
		;
	while (tracer->early_children)
		take_early_child(tracer, tracer->early_children->tid);
	timer_disarm(sandbox->reactor, &tracer->orphan_timer);
}
