/* Finding out, and putting right, what the kernel keeps from a tracer about an interrupted call. */
#include <sys/ptrace.h>
#include <time.h>
#include <ucontext.h>

#include "emulation/core/memory.h"
#include "emulation/core/table.h"
#include "emulation/measure/extra_traps.h"
#include "supervisor/trap/resume/blocking_file.h"
#include "supervisor/trap/tracee.h"

/* The kernel tells it only at a stop on the way into a call, and goes by the stop's siginfo for that. */
bool kernels_argument_get(pid_t tid, uint64_t *argument)
{
	const siginfo_t of_filter = {.si_signo = SIGTRAP, .si_code = SIGTRAP | PTRACE_EVENT_SECCOMP << 8};
	struct __ptrace_syscall_info call = {0};
	siginfo_t own;
	if (!signal_info_get(tid, &own) || !signal_info_set(tid, &of_filter))
		return false;
	ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof(call), &call);
	*argument = call.seccomp.args[0];
	return signal_info_set(tid, &own) && call.op == PTRACE_SYSCALL_INFO_SECCOMP;
}

/* Code need not be readable. The word is aligned, so that it lies in one page. */
static bool makes_call_at(pid_t tid, uint64_t address)
{
	call_instruction pair[2];
	return syscall(SYS_ptrace, PTRACE_PEEKTEXT, tid, address & -sizeof(pair), pair) == 0 &&
	       makes_call(pair[address / sizeof(*pair) % 2]);
}

/* What that call gives if a signal interrupts it. 0 if it cannot wait, or gives EINTR itself. */
static long likely_code(const struct task *task, const registers *values)
{
	const int number = call_number_in(values);
	uint64_t args[6];
	call_arguments_in(values, args);
	const bool traps = is_extra_trap(task->sandbox, number, args) ||
			   syscall_treatment(task->sandbox->replaced_calls, number, args) == TREAT_TRAP;
	if (traps && number == task->ended_call)
		return -ERESTARTNOHAND;
	/* A signal can take back a notification, but not a stop. */
	if (traps && number != task->blocking_call)
		return task->sandbox->traps_by_ptrace ? 0 : -ERESTARTSYS;
	switch (number) {
	case SYS_ppoll:
	case SYS_pselect6:
	case SYS_rt_sigsuspend:
		return -ERESTARTNOHAND;
	case SYS_clock_nanosleep:
		return args[1] & TIMER_ABSTIME ? -ERESTARTNOHAND : -ERESTART_RESTARTBLOCK;
	case SYS_nanosleep:
	case SYS_restart_syscall:
		return -ERESTART_RESTARTBLOCK;
	case SYS_futex:
	case SYS_wait4:
	case SYS_waitid:
	case SYS_ioctl:
	case SYS_sendfile:
		return -ERESTARTSYS;
	default:
		return traps || direction_of_call(number) != NEITHER ? -ERESTARTSYS : 0;
	}
}

/* One that is only about to make its call passes for one that is to make it again, and goes on as that. */
void guess_call(const struct task *task, registers *values, uint64_t *kernels_argument)
{
	const uint64_t place = instruction_pointer_in(values);
	const bool is_at_call = makes_call_at(task->tid, place),
		   is_past_call = makes_call_at(task->tid, place - SYSCALL_INSTRUCTION_BYTES);
	registers guess = *values;
	guess.number = (int)values->user.regs[NUMBER_REGISTER];
	if (guess.number < 0 || !(is_at_call || is_past_call) ||
	    !kernels_argument_get(task->tid, kernels_argument))
		return;
	guess.first_argument = *kernels_argument;
	const long code =
		is_at_call && values->user.regs[0] == *kernels_argument ? likely_code(task, &guess) : 0;
	if (code) {
		guess.user.pc += SYSCALL_INSTRUCTION_BYTES;
		put_call_result(&guess, code);
		guess.has_guessed_code = guess.number != SYS_restart_syscall;
	}
	if (code || (is_past_call && !will_restart(&guess)))
		*values = guess;
}

/* The frame is the guest's, and goes nowhere but into its own registers. */
bool mend_signal_frame(const struct task *task, uint64_t stack, const registers *call)
{
	const uint64_t address = stack + sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs),
		       end = call->user.pc + (call->is_rewound ? SYSCALL_INSTRUCTION_BYTES : 0);
	struct user_regs_struct saved;
	if (task_read(task, address, &saved, sizeof(saved)) || end - saved.pc > SYSCALL_INSTRUCTION_BYTES)
		return false;
	const long code = call->is_rewound                                ? -ERESTARTNOINTR
			  : will_restart(call) && !call->has_guessed_code ? call_result_in(call)
									  : 0;
	/* Only the kernel knows whether the handler has SA_RESTART. */
	if (!code || code == -ERESTARTSYS)
		return saved.pc == end;
	const bool restarts = code == -ERESTARTNOINTR;
	saved.regs[0] = restarts ? call->first_argument : (uint64_t)-EINTR;
	saved.pc = restarts ? end - SYSCALL_INSTRUCTION_BYTES : end;
	task_write(task, address, &saved, sizeof(saved));
	return !restarts;
}
