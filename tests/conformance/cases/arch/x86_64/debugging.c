/* The registers that only a debugger on x86-64 has. */
#include "../../tracing.h"

#define WATCH_WRITES_OF_8_BYTES 0x90001

static volatile long word;

CASE(ptrace_stops_at_a_watchpoint)
{
	const pid_t child = start_tracee(0);
	if (!child) {
		word = 42;
		_exit((int)word);
	}
	struct user_fpregs_struct floats;
	SHOW(ptrace(PTRACE_GETFPREGS, child, 0, &floats));
	SHOW_HEX(floats.mxcsr);
	SHOW(ptrace(PTRACE_POKEUSER, child, DEBUG_REGISTER(0), &word));
	SHOW(ptrace(PTRACE_POKEUSER, child, DEBUG_REGISTER(7), WATCH_WRITES_OF_8_BYTES));
	SHOW_TEXT(after(PTRACE_CONT, child, 0));
	SHOW(info_of(child).si_code);
	SHOW(ptrace(PTRACE_PEEKUSER, child, DEBUG_REGISTER(6), 0) & 0xf);
	SHOW(ptrace(PTRACE_PEEKDATA, child, &word, 0));
	SHOW_TEXT(after(PTRACE_CONT, child, 0));
}
