#include "supervisor/stdio/suspend.h"

#include <signal.h>
#include <sys/ptrace.h>

#define MAX_STATUS_BYTES (1 << 20)
#define LAST_WORDS_PATIENCE_MS 100

bool stops_at_terminal_signal(pid_t tid)
{
	AUTO_BUFFER struct buffer status = {0};
	if (read_file_at(AT_FDCWD, short_printf("/proc/%d/status", tid).text, &status, MAX_STATUS_BYTES))
		return false;
	uint64_t diverted = 0;
	FOR_EACH_LINE(line, &status)
		if (starts_with(line, "SigIgn:") || starts_with(line, "SigCgt:"))
			diverted |= strtoull(strchr(line, ':') + 1, NULL, 16);
	return !(diverted & (1ULL << (SIGTSTP - 1)));
}

void suspend_sandbox(struct sandbox *sandbox, struct console *console, pid_t target)
{
	/* No limit is enforced while we are stopped. Each task waits for the tracer, and no parent is told.
	 */
	FOR_EACH_IN_TREE(member, sandbox)
		FOR_EACH_TASK(task, member)
			ptrace(PTRACE_INTERRUPT, task->tid, NULL, NULL);
	if (console)
		console_drain(console, -1, LAST_WORDS_PATIENCE_MS);

	sigset_t stop, before;
	sigemptyset(&stop);
	sigaddset(&stop, SIGTSTP);
	kill(target, SIGTSTP);
	sigprocmask(SIG_UNBLOCK, &stop, &before);
	sigprocmask(SIG_SETMASK, &before, NULL);

	if (console) {
		console_take_back(console);
		/* Full-screen programs redraw at this. */
		kill(-sandbox->init_pid, SIGCONT);
	}
}
