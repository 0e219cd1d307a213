#include "tracing.h"

const char *next_stop(pid_t tid)
{
	int status;
	if (TEMP_FAILURE_RETRY(waitpid(tid, &status, __WALL)) < 0)
		return NULL;
	return WIFSTOPPED(status) ? format("stop %#x, event %d", WSTOPSIG(status), status >> 16)
				  : format("end %#x", status & ~WCOREFLAG);
}

const char *after(enum __ptrace_request request, pid_t tid, long signal)
{
	MUST(ptrace(request, tid, 0, signal));
	return next_stop(tid) ?: "no stop";
}

pid_t start_tracee(long options)
{
	const pid_t child = start_child();
	if (child == 0) {
		MUST(ptrace(PTRACE_TRACEME, 0, 0, 0));
		kill(getpid(), SIGSTOP);
		return 0;
	}
	SHOW_TEXT(next_stop(child));
	MUST(ptrace(PTRACE_SETOPTIONS, child, 0, options));
	return child;
}

struct registers registers_of(pid_t tid)
{
	struct registers values;
	MUST(get_registers(tid, &values));
	return values;
}

siginfo_t info_of(pid_t tid)
{
	siginfo_t info;
	MUST(ptrace(PTRACE_GETSIGINFO, tid, 0, &info));
	return info;
}
