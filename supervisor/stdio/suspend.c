#include "supervisor/stdio/suspend.h"

#include <signal.h>

#include "emulation/core/host_task.h"
#include "supervisor/stdio/own_signals.h"

#define LAST_WORDS_PATIENCE_MS 100

bool stops_at_terminal_signal(pid_t tid)
{
	struct host_signals signals;
	return host_signals_read(tid, &signals) == 0 &&
	       !((signals.ignored | signals.caught) & (1ULL << (SIGTSTP - 1)));
}

void suspend_sandbox(struct sandbox *sandbox, struct console *console, pid_t target)
{
	/*
	 * No limit is enforced while we are stopped. Each task waits for the tracer, and no parent is told.
	 */
	FOR_EACH_IN_TREE(member, sandbox)
		FOR_EACH_TASK(task, member)
			THE_HOOK(interrupt, task);
	if (console)
		console_drain(console, -1, LAST_WORDS_PATIENCE_MS);

	/* A script that runs us has stopped already, so its shell may have continued the job by now. */
	if (target == 0 || !take_pending_signal(SIGCONT))
		suffer_signal(target, SIGTSTP);

	if (console) {
		console_take_back(console);
		/* Full-screen programs redraw at this. */
		kill(-sandbox->init_pid, SIGCONT);
	}
}
