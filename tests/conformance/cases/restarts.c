/* Calls that are stopped on their way, more than once or with an odd number. */
#include <sys/ptrace.h>

#include "tracing.h"

static void signal_once_asleep(pid_t pid, int number)
{
	for (int asleep = 0; asleep < 3; sleep_ms(2))
		asleep = strstr(file_text(format("/proc/%d/stat", pid)), ") S ") ? asleep + 1 : 0;
	MUST(kill(pid, number));
}

CASE(a_handler_ends_a_sleep_that_ignored_signals_have_woken)
{
	for (int ignored = 0; ignored < 3; ignored++) {
		const struct gate is_ready = new_gate();
		const pid_t child = start_child();
		if (!child) {
			struct timespec left = {0};
			handle_signal(SIGUSR1, count_signal, SA_RESTART);
			open_gate(is_ready);
			SHOW(nanosleep(&(struct timespec){1000, 0}, &left));
			CHECK(signals_counted == 1 && left.tv_sec > 500 && left.tv_sec < 1000);
			finish();
		}
		await_gate(is_ready);
		for (int i = 0; i < ignored; i++)
			signal_once_asleep(child, SIGWINCH);
		signal_once_asleep(child, SIGUSR1);
		SHOW_TEXT(wait_for(child));
	}
}

CASE(ptrace_keeps_in_step_after_a_negative_call_number)
{
	const pid_t child = start_tracee(PTRACE_O_TRACESYSGOOD);
	if (!child) {
		syscall(-2, 5);
		syscall(SYS_sched_yield);
		syscall(SYS_sched_yield);
		_exit(0);
	}
	int yields = 0;
	while (strncmp(after(PTRACE_SYSCALL, child, 0), "stop", 4) == 0) {
		struct __ptrace_syscall_info info;
		MUST(ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof(info), &info));
		yields += info.op == PTRACE_SYSCALL_INFO_ENTRY && info.entry.nr == SYS_sched_yield;
	}
	SHOW(yields);
}
