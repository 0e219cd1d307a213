/*
 * The tracer of every guest task. It keeps the table of tasks exact, serves the TRACE lines, mends calls that
 * a signal interrupted before we saw them, and through PTRACE_O_EXITKILL makes guests die with the
 * supervisor.
 */
#pragma once

#include "emulation/core/call.h"
#include "emulation/core/sandbox.h"
#include "supervisor/stdio/guest_stdio.h"
#include "supervisor/trap/tracee.h"

struct tracer {
	struct sandbox *sandbox;
	struct guest_stdio *stdio;
	/* Children that stopped before their parents' fork events came. They wait for them. */
	struct early_child *early_children;
	struct timer orphan_timer;
};

/* Deals with every stop and exit that is waiting. */
void tracer_collect(struct tracer *tracer);
/* Kills every guest, and returns when they are gone. */
void tracer_end_all(struct tracer *tracer);
void tracer_interrupt(const struct call *call);
/* Whether a call's stop at the entry comes after the filter's, as under gVisor. The launch finds out. */
bool entry_stop_follows_seccomp(void);
void note_that_entry_stop_follows_seccomp(void);

/* traced_calls.c: the transport for calls that come as stops. */
void traced_call_enter(struct task *task);
/* At the entry or the exit of a call of the program's own. */
void traced_call_step(struct task *task);
/* Whether a notification is of a call that has been served at its entry, and so goes to no handler. */
bool traced_call_is_notified(const struct call *call, struct verdict *verdict);
/* Lets a task go on that `keep_at_call` has kept. */
void traced_call_go_in(struct task *task);
/* Lets a stopped task go on. */
void task_resume(struct task *task, int signal);
/* counted_calls.c: only with --stats. False if this seccomp stop is not one of those that it adds. */
bool counted_call_enter(struct task *task);
void counted_calls_note_exec(struct task *task);
/* own_code.c: at a signal, which may become another. */
enum whereabouts {
	IN_PROGRAM,
	LEFT_OWN_CODE,    /* where a fault is not the program's own */
	LEAVING_OWN_CODE, /* it only has to be resumed */
};
enum whereabouts own_code_leave(struct task *task, int *signal);
/* interruptions.c */
void mend_interrupted_call(struct task *task, registers *values);
/* Whether a signal has taken back the notification of the call that these registers return from. */
bool was_never_received(struct task *task, const registers *values);
/* taking_terminal.c: at the stop that `takes_terminal` asked for. */
void taking_terminal_begin(struct task *task);
