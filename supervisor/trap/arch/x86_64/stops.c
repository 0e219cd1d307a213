#include <sys/ptrace.h>

#include "supervisor/trap/tracee.h"

/* Not NT_PRSTATUS, which has another layout while the task runs 32-bit code. */
bool untracked_registers_get(pid_t pid, registers *values)
{
	return ptrace(PTRACE_GETREGS, pid, 0, values) == 0;
}

bool registers_get(const struct task *task, registers *values)
{
	return untracked_registers_get(task->tid, values);
}

bool registers_set(const struct task *task, const registers *values)
{
	return ptrace(PTRACE_SETREGS, task->tid, 0, values) == 0;
}

void untracked_skip_call(pid_t pid)
{
	user_word_set(pid, offsetof(registers, orig_rax), -1);
}

/* libc's wrapper would give the word in place of the result. */
int user_word_get(pid_t tid, uint64_t offset, uint64_t *word)
{
	return or_errno(syscall(SYS_ptrace, PTRACE_PEEKUSER, tid, offset, word));
}

int user_word_set(pid_t tid, uint64_t offset, uint64_t word)
{
	return or_errno(ptrace(PTRACE_POKEUSER, tid, offset, word));
}
