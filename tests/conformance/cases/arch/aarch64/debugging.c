/* The registers that only a debugger on Arm has. */
#include <asm/ptrace.h>

#include "../../tracing.h"

/* Enabled, in user mode, for these accesses and these bytes. */
#define DEBUG_CONTROL(accesses, bytes) (1 | 2 << 1 | (accesses) << 3 | (bytes) << 5)
#define STORES 2

static volatile long word;

static __attribute__((noinline)) void store(long value)
{
	word = value;
}

static long set_debug_register(pid_t tid, long set, const volatile void *address, unsigned control)
{
	struct user_hwdebug_state state = {.dbg_regs = {{(uintptr_t)address, control, 0}}};
	const size_t size = offsetof(struct user_hwdebug_state, dbg_regs[1]);
	return ptrace(PTRACE_SETREGSET, tid, set, &(struct iovec){&state, size});
}

CASE(ptrace_stops_at_a_hardware_breakpoint_and_a_watchpoint)
{
	const pid_t child = start_tracee(0);
	if (!child) {
		store(42);
		_exit((int)word);
	}
	struct user_hwdebug_state state;
	SHOW(GET_SET(child, NT_ARM_HW_BREAK, &state));
	SHOW_HEX(state.dbg_info);
	SHOW(set_debug_register(child, NT_ARM_HW_BREAK, store, DEBUG_CONTROL(0, 0xf)));
	SHOW(set_debug_register(child, NT_ARM_HW_WATCH, &word, DEBUG_CONTROL(STORES, 0xff)));
	SHOW_TEXT(after(PTRACE_CONT, child, 0));
	SHOW(info_of(child).si_code);
	CHECK(PC(registers_of(child)) == (uintptr_t)store);
	SHOW(set_debug_register(child, NT_ARM_HW_BREAK, NULL, 0));

	/* The stop comes before the store. */
	SHOW_TEXT(after(PTRACE_CONT, child, 0));
	SHOW(info_of(child).si_code);
	CHECK(info_of(child).si_addr == &word);
	SHOW(ptrace(PTRACE_PEEKDATA, child, &word, 0));
	SHOW(set_debug_register(child, NT_ARM_HW_WATCH, NULL, 0));
	SHOW_TEXT(after(PTRACE_SINGLESTEP, child, 0));
	SHOW(ptrace(PTRACE_PEEKDATA, child, &word, 0));
	SHOW_TEXT(after(PTRACE_CONT, child, 0));
}

CASE(ptrace_reads_and_writes_the_register_sets_of_arm)
{
	const pid_t child = start_tracee(0);
	if (!child) {
		uint64_t control;
		__asm__ volatile("mrs %0, fpcr" : "=r"(control));
		SHOW_HEX(control);
		finish();
	}
	void *thread_pointer;
	SHOW(GET_SET(child, NT_ARM_TLS, &thread_pointer));
	CHECK(thread_pointer == __builtin_thread_pointer());
	SHOW(PUT_SET(child, NT_ARM_TLS, &thread_pointer));
	struct user_fpsimd_state floats;
	SHOW(GET_SET(child, NT_PRFPREG, &floats));
	floats.fpcr |= 3 << 22; /* round towards zero */
	SHOW(PUT_SET(child, NT_PRFPREG, &floats));
	struct user_pac_mask masks = {0};
	SHOW(GET_SET(child, NT_ARM_PAC_MASK, &masks));
	SHOW_HEX(masks.insn_mask);
	CHECK(registers_of(child).number == -1);

	/* gdb asks for each of these, and goes by the size that it gets. */
	static const long sets[] = {NT_PRSTATUS, NT_ARM_SYSTEM_CALL,      NT_ARM_TLS,
				    NT_ARM_SVE,  NT_ARM_TAGGED_ADDR_CTRL, NT_ARM_PAC_ENABLED_KEYS};
	for (size_t i = 0; i < COUNT_OF(sets); i++) {
		struct iovec room = {calloc(1, 1024), 1024};
		SHOW(ptrace(PTRACE_GETREGSET, child, sets[i], &room) ?: (long)room.iov_len);
	}
	SHOW(ptrace(PTRACE_PEEKUSER, child, 0, 0));
	SHOW_TEXT(after(PTRACE_CONT, child, 0));
}

CASE(ptrace_shows_the_phase_of_a_stop_in_x7)
{
	const pid_t child = start_tracee(PTRACE_O_TRACESYSGOOD);
	if (!child) {
		mkdir("made", 0700);
		_exit(0);
	}
	for (int stops = 0; stops < 2; stops++) {
		SHOW_TEXT(after(PTRACE_SYSCALL, child, 0));
		const struct registers values = registers_of(child);
		SHOW(values.number);
		SHOW(values.general.regs[0]);
		SHOW(values.general.regs[7]);
		SHOW(values.general.regs[8]);
	}
	SHOW_TEXT(after(PTRACE_CONT, child, 0));
}

static const unsigned long other_modes[] = {PSR_MODE32_BIT, PSR_MODE_EL1h};
static unsigned long wanted_mode;

static void return_in_another_mode(int number, siginfo_t *info, void *context)
{
	(void)number, (void)info;
	((ucontext_t *)context)->uc_mcontext.pstate |= wanted_mode;
}

/* So exec is the only way to the 32-bit ABI. */
CASE(no_tracer_or_signal_handler_leaves_64_bit_user_mode)
{
	for (size_t i = 0; i < COUNT_OF(other_modes); i++) {
		wanted_mode = other_modes[i];
		pid_t child = start_tracee(0);
		if (!child)
			_exit(mkdir(format("%zu", i), 0700));
		for (int stops = 0; stops < 3; stops++) {
			struct registers values = registers_of(child);
			values.general.pstate |= wanted_mode;
			CHECK(set_registers(child, &values) == -1 && errno == EINVAL);
			SHOW_TEXT(after(stops < 2 ? PTRACE_SYSCALL : PTRACE_CONT, child, 0));
		}
		child = start_child();
		if (!child) {
			const struct sigaction action = {.sa_sigaction = return_in_another_mode,
							 .sa_flags = SA_SIGINFO};
			_exit(sigaction(SIGUSR1, &action, NULL) || raise(SIGUSR1));
		}
		SHOW_TEXT(wait_for(child));
	}
}
