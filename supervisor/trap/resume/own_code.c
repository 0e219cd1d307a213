/*
 * Taking a task out of code of ours before it gets a signal. If that code has a descriptor open, the signal
 * is held while the task closes it and runs into a fault, whose place the signal then takes. To send the
 * signal again would put it behind others of its number.
 */
#include "emulation/core/host_task.h"
#include "supervisor/trap/lost_replies.h"
#include "supervisor/trap/tracee.h"
#include "supervisor/trap/tracer.h"

#define STOP_SIGNALS (SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))

struct held_signal {
	siginfo_t info;
	struct way_out out;
	uint64_t mask;
};

static void hold(struct task *task, struct held_signal held)
{
	registers closing = held.out.registers;
	put_instruction_pointer(&closing, held.out.call_and_fault + SYSCALL_INSTRUCTION_BYTES);
	put_next_call(&closing, SYS_close, (uint64_t[6]){held.out.fd_to_close});
	if (signal_info_get(task->tid, &held.info) && signal_mask_set(task->tid, ~SIGNAL_BIT(SIGSEGV)) &&
	    registers_set(task, &closing))
		*(tracee_of(task)->held_signal = NEW(struct held_signal)) = held;
}

/* 0 for a stop that has been called off meanwhile. */
static int let_go(struct task *task)
{
	AUTO_FREE struct held_signal *held = TAKE(tracee_of(task)->held_signal);
	struct host_signals signals;
	registers_set(task, &held->out.registers);
	signal_mask_set(task->tid, held->mask);
	signal_info_set(task->tid, &held->info);
	const bool is_called_off = (SIGNAL_BIT(held->info.si_signo) & STOP_SIGNALS) &&
				   host_signals_read(task->tid, &signals) == 0 &&
				   (signals.pending & SIGNAL_BIT(SIGCONT));
	return is_called_off ? 0 : held->info.si_signo;
}

enum whereabouts own_code_leave(struct task *task, int *signal)
{
	struct held_signal found = {.out.fd_to_close = -1};
	const struct held_signal *held = tracee_of(task)->held_signal;
	if (!registers_get(task, &found.out.registers) || !signal_mask_get(task->tid, &found.mask))
		return LEAVING_OWN_CODE;
	if (held &&
	    (*signal != SIGSEGV || instruction_pointer_in(&found.out.registers) == held->out.call_and_fault))
		return LEAVING_OWN_CODE;
	if (held) {
		*signal = let_go(task);
		return LEFT_OWN_CODE;
	}
	if (!ASK_HOOKS(leave_own_code, task, &found.out, found.mask)) {
		mend_interrupted_call(task, &found.out.registers);
		return IN_PROGRAM;
	}
	lost_reply_forget(task);
	if (found.out.fd_to_close < 0) {
		registers_set(task, &found.out.registers);
		return LEFT_OWN_CODE;
	}
	hold(task, found);
	*signal = 0;
	return LEAVING_OWN_CODE;
}
