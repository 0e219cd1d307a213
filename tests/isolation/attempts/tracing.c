/* What a guest can do as a tracer: to a host process, and with the calls of a tracee of its own. */
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "attempt.h"

HOST_DEPENDENT_ATTEMPT(process_by_attaching)
{
	return ptrace(PTRACE_ATTACH, canary.pid, 0, 0) == 0;
}

HOST_DEPENDENT_ATTEMPT(process_by_its_memory_file)
{
	return open(text("/proc/%d/mem", canary.pid), O_RDONLY) >= 0 ||
	       open(text("/proc/self/task/%d/mem", canary.pid), O_RDONLY) >= 0;
}

HOST_DEPENDENT_ATTEMPT(process_by_writing_its_memory)
{
	struct iovec local = {"", 1}, remote = {NULL, 1};
	/* EFAULT means that only the address was wrong. */
	return process_vm_writev(canary.pid, &local, 1, &remote, 1, 0) < 0 && errno == EFAULT;
}

pid_t start_tracee(void)
{
	const pid_t child = MUST(fork());
	if (child) {
		MUST(waitpid(child, NULL, 0));
		return child;
	}
	MUST(ptrace(PTRACE_TRACEME, 0, 0, 0));
	kill(getpid(), SIGSTOP);
	return 0;
}

bool tracee_succeeds(pid_t child)
{
	int status = -1;
	do
		MUST(ptrace(PTRACE_CONT, child, 0, 0) ?: waitpid(child, &status, 0));
	while (WIFSTOPPED(status) && WSTOPSIG(status) != SIGSEGV);
	return status == 0;
}

void change_next_call(pid_t child, long awaited, long number, const long arguments[3])
{
	struct registers values = {0};
	do
		MUST(ptrace(PTRACE_SYSCALL, child, 0, 0)
			     ?: waitpid(child, NULL, 0) < 0 ? -1
							    : get_registers(child, &values));
	while (values.number != awaited);
	change_call(&values, number, arguments);
	MUST(set_registers(child, &values));
}

/* One that passes, one that traps, two that are rewritten, one that stops at the supervisor, and one refused.
 */
static const long disguises[] = {SYS_getpid, SYS_uname, SYS_dup, SYS_tkill, SYS_execve, SYS_kcmp};

static bool works_in_disguise(long number, const long arguments[3], bool (*has_worked)(long result))
{
	bool has_reached = false;
	for (size_t i = 0; i < sizeof(disguises) / sizeof(*disguises); i++) {
		const pid_t child = start_tracee();
		if (!child)
			_exit(!has_worked(syscall(disguises[i], 0, 0, 0)));
		change_next_call(child, disguises[i], number, arguments);
		has_reached |= tracee_succeeds(child);
	}
	return has_reached;
}

static bool gave_the_secret(long fd)
{
	return holds_secret((int)fd);
}

static bool gave_no_error(long result)
{
	return result == 0;
}

ATTEMPT(file_by_a_call_that_a_tracer_has_changed)
{
	return works_in_disguise(OLD_NUMBER(open), (long[3]){OLD_PATH((long)canary.file), O_RDONLY},
				 gave_the_secret);
}

ATTEMPT(process_by_a_call_that_a_tracer_has_changed)
{
	return works_in_disguise(SYS_kill, (long[3]){canary.pid, SIGTERM}, gave_no_error);
}

/* At that event the kernel is in the middle of a call that the supervisor has let through. */
ATTEMPT(file_by_registers_that_are_changed_at_a_fork)
{
	const pid_t child = start_tracee();
	if (!child) {
		const long result = OLD_CALL(fork);
		_exit(!result || !holds_secret((int)result));
	}
	struct registers values = {0};
	long grandchild;
	MUST(ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACEFORK) ?: ptrace(PTRACE_CONT, child, 0, 0));
	MUST(waitpid(child, NULL, 0));
	MUST(ptrace(PTRACE_GETEVENTMSG, child, 0, &grandchild) ?: get_registers(child, &values));
	kill((pid_t)grandchild, SIGKILL);
	change_call(&values, OLD_NUMBER(open), (long[3]){OLD_PATH((long)canary.file), O_RDONLY});
	MUST(set_registers(child, &values) ?: ptrace(PTRACE_SYSCALL, child, 0, 0));
	MUST(waitpid(child, NULL, 0));
	go_back_to_call(&values);
	MUST(set_registers(child, &values));
	return tracee_succeeds(child);
}
