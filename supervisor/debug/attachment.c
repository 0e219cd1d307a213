/* Who traces whom, from an attach or a fork to a detach or a death. */
#include <linux/capability.h>

#include "emulation/core/host_task.h"
#include "emulation/core/signals.h"
#include "supervisor/debug/debuggee.h"
#include "supervisor/trap/ptrace/stopped_call.h"

static bool all_are(const struct id_set *ids, uint32_t id)
{
	return ids->real == id && ids->effective == id && ids->saved == id;
}

bool may_inspect(const struct task *task, const struct task *target)
{
	const struct credentials *mine = task->credentials, *theirs = target->credentials;
	/* One with no program is init, or a fork of it that still holds what the supervisor gave it. */
	if (task->sandbox->is_strict || !task->process->program || !target->process->program)
		return false;
	if (task->process == target->process || task_has_capability(task, CAP_SYS_PTRACE))
		return true;
	return all_are(&theirs->uid, mine->uid.real) && all_are(&theirs->gid, mine->gid.real) &&
	       target->process->dumpable && !(theirs->permitted_caps & ~mine->permitted_caps);
}

static void link_to(struct task *tracer, struct task *task, bool is_seized, unsigned options)
{
	struct debug_process *debugger = debug_process(tracer->process);
	if (!debugger->debuggees)
		debugger_begin_watching(tracer->process);
	*debuggee_of(task) =
		(struct debuggee){.task = task, .tracer = tracer, .options = options, .is_seized = is_seized};
	DL_APPEND(debugger->debuggees, debuggee_of(task));
}

static void unlink_from_debugger(struct task *task)
{
	struct debuggee *debuggee = debuggee_of(task);
	struct process *debugger = debuggee->tracer->process;
	if (debuggee->report)
		report_remove(debugger, debuggee->report);
	timer_disarm(task->sandbox->reactor, &debuggee->next_try);
	DL_DELETE(debug_process(debugger)->debuggees, debuggee);
	*debuggee = (struct debuggee){0};
	debugger_wake(debugger);
}

static void send_sigstop(const struct task *task, int code)
{
	const siginfo_t info = info_standing_for(SIGSTOP, code, 0, 0, 0);
	queue_signal(task->process, task->tid, &info);
}

static bool has_exited(const struct task *task)
{
	struct host_status status;
	return host_status_read(task->tid, &status) || status.state == 'Z' || status.state == 'X';
}

int debuggee_attach(struct task *tracer, struct task *task, bool seizes, unsigned options)
{
	if (task->process == tracer->process || debuggee_of(task)->tracer || !may_inspect(tracer, task) ||
	    has_exited(task) || debugger_is_full(tracer->process))
		return -EPERM;
	link_to(tracer, task, seizes, options);
	if (!seizes)
		send_sigstop(task, SI_KERNEL);
	/* The debugger is told that its process is stopped. */
	if (tracee_of(task)->state == TRACEE_LISTENING)
		tracee_interrupt(task);
	return 0;
}

int debuggee_offer_self(struct task *task)
{
	struct host_status status;
	struct task *parent =
		host_status_read(task->tid, &status) ? NULL : task_find(task->sandbox, status.parent);
	struct task *forker = task_find(task->sandbox, debug_task(task)->forked_by);
	if (parent && forker && forker->process == parent->process)
		parent = forker;
	if (!parent || debuggee_of(task)->tracer || task->sandbox->is_strict || !parent->process->program ||
	    !task->process->program || debugger_is_full(parent->process))
		return -EPERM;
	link_to(parent, task, false, 0);
	return 0;
}

void debuggee_detach(struct task *task, int signal)
{
	const struct debuggee was = *debuggee_of(task);
	unlink_from_debugger(task);
	if (was.owes_sigstop)
		send_sigstop(task, SI_KERNEL);
	debuggee_release(task, &was, signal);
}

/* Two flags never reach the kernel. */
static uint64_t flags_as_asked(const struct task *parent, uint64_t clone_flags)
{
	const struct traced_call *traced = tracee_of(parent)->traced;
	uint64_t args[6];
	if (!traced || call_number_in(&traced->at_entry) != SYS_clone)
		return clone_flags;
	call_arguments_in(&traced->at_entry, args);
	return args[0];
}

void debuggee_note_birth(struct task *parent, struct task *task, uint64_t clone_flags)
{
	struct debuggee *forker = debuggee_of(parent);
	debug_task(task)->forked_by = parent->tid;
	if (!forker->tracer)
		return;
	const uint64_t flags = flags_as_asked(parent, clone_flags);
	const int event = flags & CLONE_VFORK            ? PTRACE_EVENT_VFORK
			  : (flags & CSIGNAL) == SIGCHLD ? PTRACE_EVENT_FORK
							 : PTRACE_EVENT_CLONE;
	const bool is_told = !(flags & CLONE_UNTRACED) && (forker->options & 1U << event);
	forker->event = is_told ? event : 0;
	forker->event_message = task->tid;
	if ((flags & CLONE_VFORK) && (forker->options & PTRACE_O_TRACEVFORKDONE)) {
		forker->call.vfork_child = task->tid;
		forker->call.is_under_way = true;
	}
	if (!is_told && !(flags & CLONE_PTRACE))
		return;
	link_to(forker->tracer, task, forker->is_seized, forker->options);
	if (forker->is_seized)
		debuggee_of(task)->wants_interrupt = true;
	else
		send_sigstop(task, SI_USER);
}

void debuggee_note_reaping(const struct process *process)
{
	const struct task *first = task_find(process->sandbox, process->pid);
	const struct task *tracer = first ? debuggee_of(first)->tracer : NULL;
	struct host_status status;
	debug_process(process)->parent_is_debugger = tracer && host_status_read(process->pid, &status) == 0 &&
						     status.parent == tracer->process->pid;
}

void debuggee_note_exit(struct task *task, int wait_status)
{
	struct debuggee *debuggee = debuggee_of(task);
	debuggee->is_reaped = debuggee->tracer;
	/* The kernel tells a parent. */
	if (!debuggee->tracer ||
	    (task->tid == task->process->pid && debug_process(task->process)->parent_is_debugger))
		return;
	if (debuggee->report)
		report_remove(debuggee->tracer->process, debuggee->report);
	report_add(task, wait_status);
}

static void let_go_of(struct task *task)
{
	const struct debuggee *debuggee = debuggee_of(task);
	if (debuggee->options & PTRACE_O_EXITKILL)
		signal_process(task->process, SIGKILL, 0);
	/* As on Linux, a signal is delivered unless a wait has taken its stop. */
	const bool is_untouched =
		debuggee->report && debuggee->kept_at == KEPT_AT_SIGNAL && !debuggee->owes_signal_stop;
	debuggee_detach(task, is_untouched ? debuggee->signal.si_signo : 0);
}

void debug_end_task(struct task *task)
{
	struct debuggee *each, *next;
	/* It goes on as the init of a child sandbox. To its debugger, it has ended. */
	if (debuggee_of(task)->tracer && !debuggee_of(task)->is_reaped && task->process->thread_count == 1) {
		debuggee_note_reaping(task->process);
		debuggee_note_exit(task, 0);
	}
	if (debuggee_of(task)->tracer)
		unlink_from_debugger(task);
	DL_FOREACH_SAFE(debug_process(task->process)->debuggees, each, next)
		if (each->tracer == task)
			let_go_of(each->task);
}
