/*
 * Which of a debuggee's real stops its debugger is shown, and as what.
 *
 * The supervisor may interrupt a call and have it made again, which the debugger must see as one call. So an
 * exit that asks for a restart is kept back, and is shown only if a signal or a stop then proves it real. One
 * real stop can thus stand for several, which are shown in turn.
 */
#include <sys/wait.h>

#include "emulation/core/host_task.h"
#include "emulation/core/memory.h"
#include "emulation/core/signals.h"
#include "emulation/core/table.h"
#include "emulation/exec/exec.h"
#include "supervisor/debug/arch/registers.h"
#include "supervisor/debug/debuggee.h"
#include "supervisor/trap/errands.h"
#include "supervisor/trap/resume/resumption.h"
#include "supervisor/trap/tracer.h"

#define NEXT_TRY_MS 1

static void send_signal(const struct task *task, int signal, int code, const struct task *sender)
{
	const siginfo_t info = info_standing_for(signal, code, sender ? sender->process->pid : 0,
						 sender ? sender->credentials->uid.real : 0, 0);
	queue_signal(task->process, task->tid, &info);
}

static bool show(struct task *task, struct shown_stop stop)
{
	struct debuggee *debuggee = debuggee_of(task);
	debuggee->shown = stop;
	debuggee->is_kept = true;
	debuggee->wants_interrupt = false;
	/* The registers may change, so a call that was to start again has to ask again. */
	if (!tracee_of(task)->traced)
		task->retrace = RETRACE_NONE;
	CALL_HOOKS(task_inspected, task);
	report_add(task, W_STOPCODE(stop.code));
	return true;
}

static struct shown_stop trap_stop(const struct task *task, int code, unsigned long message)
{
	struct shown_stop stop = {code, .message = message};
	stop.info.si_signo = code & ~CALL_STOP_BIT & UINT8_MAX;
	stop.info.si_code = code;
	stop.info.si_pid = task->tid;
	stop.info.si_uid = task->credentials->uid.real;
	return stop;
}

static bool show_call(struct task *task, int phase)
{
	const int code = SIGTRAP | (debuggee_of(task)->options & PTRACE_O_TRACESYSGOOD ? CALL_STOP_BIT : 0);
	struct shown_stop stop = trap_stop(task, code, phase);
	stop.call_phase = phase;
	return show(task, stop);
}

static bool show_step(struct task *task, const registers *values)
{
	struct shown_stop stop = {SIGTRAP, .info = {.si_signo = SIGTRAP, .si_code = CODE_OF_STEP_OVER_CALL}};
	if (stop.info.si_code != SI_USER)
		stop.info.si_addr = (void *)instruction_pointer_in(values);
	return show(task, stop);
}

static void note_call(struct debuggee *debuggee, const registers *values)
{
	debuggee->call.is_under_way = true;
	debuggee->call.number = call_number_in(values);
	debuggee->call.end = instruction_pointer_in(values);
}

static bool is_back_at_call(const struct debuggee *debuggee, const registers *values)
{
	return is_rewound(values) &&
	       instruction_pointer_in(values) + SYSCALL_INSTRUCTION_BYTES == debuggee->call.end;
}

static bool call_goes_on(const struct task *task, const registers *values)
{
	return debuggee_of(task)->call.number != SYS_rt_sigreturn &&
	       (tracee_of(task)->following.resumption || task->retrace || task->takes_terminal ||
		errand_of(task)->is_pending || will_restart(values) ||
		is_back_at_call(debuggee_of(task), values));
}

/* A call that we have answered has lost its number. */
static void lend_number(const struct task *task, registers *values)
{
	struct debuggee *debuggee = debuggee_of(task);
	if (call_number_in(values) >= 0 || debuggee->call.number == SYS_rt_sigreturn)
		return;
	put_call_number(values, debuggee->call.number);
	debuggee->call.has_borrowed_number = registers_set(task, values);
}

static void take_back_number(const struct task *task)
{
	registers values;
	if (!registers_get(task, &values) || will_restart(&values))
		return;
	put_no_call(&values);
	registers_set(task, &values);
}

static void send_given_signal(const struct task *task, struct debuggee *debuggee)
{
	if (debuggee->call.given_signal)
		send_signal(task, debuggee->call.given_signal, SI_KERNEL, NULL);
	debuggee->call.given_signal = 0;
}

/* On Linux a call runs with such a signal pending. Sent any sooner, it would take a notification back. */
void debuggee_note_served(const struct call *call, struct verdict verdict UNUSED)
{
	if (call->task->retrace != RETRACE_WANTED)
		send_given_signal(call->task, debuggee_of(call->task));
}

static bool is_about_to_trap(const struct task *task)
{
	registers values;
	uint64_t args[6];
	if (!registers_get(task, &values))
		return false;
	call_arguments_in(&values, args);
	return syscall_treatment(task->sandbox->replaced_calls, call_number_in(&values), args) == TREAT_TRAP;
}

static bool show_end_of_call(struct task *task, registers *values)
{
	struct debuggee *debuggee = debuggee_of(task);
	send_given_signal(task, debuggee);
	const pid_t vfork_child = debuggee->call.vfork_child;
	debuggee->call.vfork_child = 0;
	if (vfork_child)
		return show(task, trap_stop(task, EVENT_CODE(PTRACE_EVENT_VFORK_DONE), vfork_child));
	debuggee->call.is_under_way = false;
	if (debuggee->until == UNTIL_EVENT)
		return false;
	lend_number(task, values);
	return debuggee->until == UNTIL_CALL ? show_call(task, PTRACE_SYSCALL_INFO_EXIT)
					     : show_step(task, values);
}

/* At a stop that interrupts a call on Linux too: the debugger finds the call as the kernel left it. */
static bool show_interrupted_call(struct task *task)
{
	registers values;
	resumption_give_up(task);
	if (!debuggee_of(task)->call.is_under_way || !registers_get(task, &values))
		return false;
	if (is_back_at_call(debuggee_of(task), &values)) {
		take_back_restart(&values);
		registers_set(task, &values);
	}
	return show_end_of_call(task, &values);
}

static bool show_exit(struct task *task, int wait_status)
{
	debuggee_of(task)->has_shown_exit = true;
	return show(task, trap_stop(task, EVENT_CODE(PTRACE_EVENT_EXIT), wait_status));
}

static bool wants_exit_shown(const struct debuggee *debuggee)
{
	return (debuggee->options & PTRACE_O_TRACEEXIT) && !debuggee->has_shown_exit;
}

static bool show_next_at_entry(struct task *task)
{
	registers values;
	uint64_t args[6];
	if (!registers_get(task, &values))
		return false;
	note_call(debuggee_of(task), &values);
	call_arguments_in(&values, args);
	const bool exits = call_number_in(&values) == SYS_exit || call_number_in(&values) == SYS_exit_group;
	return exits && wants_exit_shown(debuggee_of(task)) &&
	       show_exit(task, W_EXITCODE((int)(args[0] & UINT8_MAX), 0));
}

bool debuggee_keep_at_entry(struct task *task)
{
	struct debuggee *debuggee = debuggee_of(task);
	registers values;
	if (!debuggee->tracer || !registers_get(task, &values))
		return false;
	if (debuggee->loading.is_under_way) {
		loading_at_entry(task, &values);
		return false;
	}
	if (runs_our_code(task, &values) ||
	    (debuggee->call.is_under_way && debuggee->call.end == instruction_pointer_in(&values)))
		return false;
	debuggee->kept_at = KEPT_AT_ENTRY;
	return debuggee->until == UNTIL_CALL ? show_call(task, PTRACE_SYSCALL_INFO_ENTRY)
					     : show_next_at_entry(task);
}

static bool is_stop_signal(int signal)
{
	return signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

static bool would_kill(const struct task *task, int signal)
{
	struct host_signals signals;
	return signal && !is_stop_signal(signal) && host_signals_read(task->tid, &signals) == 0 &&
	       !((signals.caught | signals.without_effect | signals.blocked) & SIGNAL_BIT(signal));
}

static bool show_next_at_signal(struct task *task)
{
	struct debuggee *debuggee = debuggee_of(task);
	const int signal = debuggee->signal.si_signo;
	if (!debuggee->owes_signal_stop)
		return wants_exit_shown(debuggee) && would_kill(task, signal) && show_exit(task, signal);
	if (show_interrupted_call(task))
		return true;
	debuggee->owes_signal_stop = false;
	return show(task, (struct shown_stop){signal, debuggee->signal, 0, 0});
}

static void try_again(struct timer *timer)
{
	struct debuggee *debuggee = CONTAINER_OF(timer, struct debuggee, next_try);
	if (debuggee->owes_sigstop)
		send_signal(debuggee->task, SIGSTOP, SI_KERNEL, NULL);
	else
		tracee_interrupt(debuggee->task);
	debuggee->owes_sigstop = false;
}

/* It is about to leave that code, and once its call sites are its own again it does not come back. */
static void try_outside_our_code(struct task *task)
{
	if (exec_has_started(task))
		CALL_HOOKS(task_inspected, task);
	debuggee_of(task)->next_try.fire = try_again;
	timer_arm(task->sandbox->reactor, &debuggee_of(task)->next_try, NEXT_TRY_MS);
}

bool debuggee_keep_at_signal(struct task *task, const siginfo_t *info)
{
	struct debuggee *debuggee = debuggee_of(task);
	registers values;
	if (!debuggee->tracer || process_exec(task->process)->is_spoiled || !registers_get(task, &values))
		return false;
	if (info->si_signo == SIGSTOP && runs_our_code(task, &values)) {
		debuggee->owes_sigstop = true;
		try_outside_our_code(task);
		task_resume(task, 0);
		return true;
	}
	debuggee->kept_at = KEPT_AT_SIGNAL;
	debuggee->signal = *info;
	debuggee->owes_signal_stop = true;
	return show_next_at_signal(task);
}

static void note_program_start(struct task *task)
{
	struct debuggee *debuggee = debuggee_of(task);
	debuggee->call.is_under_way = true;
	debuggee->call.number = SYS_execve;
	debuggee->call.end = 0;
	if (debuggee->options & PTRACE_O_TRACEEXEC)
		debuggee->event = PTRACE_EVENT_EXEC;
	else if (!debuggee->is_seized)
		send_signal(task, SIGTRAP, SI_USER, task);
}

static bool show_event(struct task *task, const registers *values)
{
	struct debuggee *debuggee = debuggee_of(task);
	const int event = debuggee->event;
	debuggee->event = 0;
	if (!debuggee->call.is_under_way)
		note_call(debuggee, values);
	return show(task, trap_stop(task, EVENT_CODE(event), debuggee->event_message));
}

static bool show_group_stop(struct task *task)
{
	const int signal = tracee_of(task)->stop_signal;
	debuggee_of(task)->group = GROUP_STOP_SHOWN;
	return show(task, debuggee_of(task)->is_seized ? trap_stop(task, signal | PTRACE_EVENT_STOP << 8, 0)
						       : (struct shown_stop){.code = signal});
}

static bool keep_at_interrupt(struct task *task, const registers *values)
{
	struct debuggee *debuggee = debuggee_of(task);
	const bool is_group_stop = tracee_of(task)->state == TRACEE_AT_GROUP_STOP;
	if (!is_group_stop) {
		debuggee->wants_interrupt |= debuggee->group == GROUP_STOP_LISTENS;
		debuggee->group = GROUP_RUNS;
	}
	if (!debuggee->wants_interrupt && debuggee->group == GROUP_STOP_LISTENS) {
		tracee_listen(task);
		return true;
	}
	if (!debuggee->wants_interrupt && (!is_group_stop || debuggee->group == GROUP_STOP_SHOWN))
		return false;
	if (runs_our_code(task, values)) {
		try_outside_our_code(task);
		return false;
	}
	return show_interrupted_call(task) ||
	       (is_group_stop ? show_group_stop(task)
			      : show(task, trap_stop(task, EVENT_CODE(PTRACE_EVENT_STOP), 0)));
}

static bool keep_elsewhere(struct task *task)
{
	struct debuggee *debuggee = debuggee_of(task);
	struct tracee *tracee = tracee_of(task);
	const bool is_at_exit =
		tracee->state == TRACEE_AT_CALL && !tracee->following.entered_ns && !tracee->traced;
	registers values;
	if (is_at_exit && loading_finish(task))
		note_program_start(task);
	if (debuggee->loading.is_under_way || !registers_get(task, &values))
		return false;
	debuggee->kept_at = KEPT_ELSEWHERE;
	if (debuggee->event)
		return show_event(task, &values);
	if (!tracee->traced &&
	    (tracee->state == TRACEE_AT_INTERRUPT || tracee->state == TRACEE_AT_GROUP_STOP))
		return keep_at_interrupt(task, &values);
	if (is_at_exit && debuggee->call.is_under_way && !call_goes_on(task, &values) &&
	    show_end_of_call(task, &values))
		return true;
	tracee->wants_stop |= debuggee->wants_interrupt && !debuggee->next_try.armed;
	return false;
}

bool debuggee_keep_stopped(struct task *task)
{
	const struct debuggee *debuggee = debuggee_of(task);
	if (!debuggee->tracer || debuggee->is_kept)
		return debuggee->is_kept;
	return !tracee_of(task)->diversion && !process_exec(task->process)->is_spoiled &&
	       keep_elsewhere(task);
}

static void note_delivery(const struct task *task, int signal)
{
	for (const struct task *each = task->process->threads; each; each = each->next_thread)
		if (is_stop_signal(signal) && debuggee_of(each)->group == GROUP_STOP_SHOWN)
			debuggee_of(each)->group = GROUP_RUNS;
}

static void leave_stop(struct task *task, enum kept_at kept_at, const siginfo_t *info)
{
	const int signal = kept_at == KEPT_AT_SIGNAL ? info->si_signo : 0;
	if (signal) {
		signal_info_set(task->tid, info);
		note_delivery(task, signal);
		CALL_HOOKS(task_signalled, task, signal);
	}
	if (kept_at == KEPT_AT_ENTRY)
		traced_call_go_in(task);
	else
		task_resume(task, signal);
}

/* Linux lets a debugger give a signal at a signal's stop and at a call's, and ignores it at any other. */
static void take_signal(const struct task *task, struct debuggee *debuggee, int signal)
{
	const bool was_signal = !(debuggee->shown.code >> 8) && debuggee->shown.info.si_signo;
	if (debuggee->call.has_borrowed_number)
		take_back_number(task);
	debuggee->call.has_borrowed_number = false;
	if (!was_signal)
		return;
	if (debuggee->kept_at != KEPT_AT_SIGNAL || debuggee->owes_signal_stop) {
		debuggee->call.given_signal = signal;
		if (signal && (debuggee->kept_at != KEPT_AT_ENTRY || !is_about_to_trap(task)))
			send_given_signal(task, debuggee);
	} else if (signal == debuggee->shown.info.si_signo) {
		debuggee->signal = debuggee->shown.info;
	} else {
		debuggee->signal = (siginfo_t){.si_signo = signal, .si_code = SI_USER};
		debuggee->signal.si_pid = debuggee->tracer->process->pid;
		debuggee->signal.si_uid = debuggee->tracer->credentials->uid.real;
	}
}

static void end_shown_stop(struct debuggee *debuggee)
{
	if (debuggee->report)
		report_remove(debuggee->tracer->process, debuggee->report);
	debuggee->is_kept = false;
}

void debuggee_go_on(struct task *task, enum run_until until, int signal)
{
	struct debuggee *debuggee = debuggee_of(task);
	end_shown_stop(debuggee);
	take_signal(task, debuggee, signal);
	debuggee->until = until;
	if (debuggee->kept_at == KEPT_AT_ENTRY
		    ? show_next_at_entry(task)
		    : debuggee->kept_at == KEPT_AT_SIGNAL && show_next_at_signal(task))
		return;
	leave_stop(task, debuggee->kept_at, &debuggee->signal);
}

void debuggee_release(struct task *task, const struct debuggee *was, int signal)
{
	struct debuggee last = *was;
	if (last.loading.is_under_way)
		tracee_of(task)->owed_mask = (struct owed_mask){true, last.loading.own_mask};
	/* At that stop it rejoins its process, if that is stopped. */
	if (last.loading.is_under_way || last.group != GROUP_RUNS || last.next_try.armed)
		tracee_of(task)->wants_stop = tracee_interrupt(task);
	if (last.is_kept)
		take_signal(task, &last, signal);
	send_given_signal(task, &last);
	if (last.is_kept)
		leave_stop(task, last.kept_at, &last.signal);
}

int debuggee_listen(struct task *task)
{
	struct debuggee *debuggee = debuggee_of(task);
	if (!debuggee->is_seized || debuggee->shown.code >> 8 != PTRACE_EVENT_STOP)
		return -EIO;
	end_shown_stop(debuggee);
	debuggee->group = GROUP_STOP_LISTENS;
	task_resume(task, 0);
	return 0;
}

void debuggee_interrupt(struct task *task)
{
	debuggee_of(task)->wants_interrupt = true;
	if (task->parked && !task->parked->ignores_signals)
		parked_interrupt(task->parked);
	else if (!debuggee_of(task)->is_kept)
		tracee_interrupt(task);
}

bool debuggee_is_watched(const struct task *task)
{
	const struct debuggee *debuggee = debuggee_of(task);
	return debuggee->until != UNTIL_EVENT || debuggee->call.is_under_way ||
	       debuggee->loading.is_under_way || (debuggee->options & PTRACE_O_TRACEEXIT);
}

/* A step over a call is made by the stops at its entry and exit, since the call may take several tries. */
bool debuggee_steps(struct task *task, int signal)
{
	const struct debuggee *debuggee = debuggee_of(task);
	struct host_signals signals;
	registers values;
	call_instruction instruction;
	if (debuggee->until != UNTIL_NEXT_INSTRUCTION || debuggee->call.is_under_way ||
	    debuggee->loading.is_under_way || !registers_get(task, &values))
		return false;
	if (signal && host_signals_read(task->tid, &signals) == 0 && (signals.caught & SIGNAL_BIT(signal)))
		return true;
	return !will_restart(&values) &&
	       (task_read(task, instruction_pointer_in(&values), &instruction, sizeof(instruction)) ||
		!makes_call(instruction));
}
