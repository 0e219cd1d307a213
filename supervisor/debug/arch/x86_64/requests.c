#include "emulation/core/memory.h"
#include "supervisor/debug/arch/registers.h"
#include "supervisor/debug/debuggee.h"

int shown_set_get(const struct task *task, unsigned type, struct iovec *bytes)
{
	const bool is_known = type == NT_PRSTATUS || type == NT_PRFPREG || type == NT_X86_XSTATE;
	return is_known ? register_set_get(task->tid, type, bytes) : -EINVAL;
}

int shown_set_set(const struct task *task, unsigned type, struct iovec *bytes)
{
	return register_set_set(task->tid, type, bytes);
}

static int peek_user(const struct request *request)
{
	uint64_t word;
	return user_word_get(request->task->tid, request->address, &word)
		       ?: guest_write(request->call, request->data, &word, sizeof(word));
}

static int move_whole_set(const struct request *request, bool sets, unsigned type, size_t size)
{
	return move_registers(request, sets, type, &(struct iovec){(void *)request->data, size});
}

int serve_own_request(uint64_t name, const struct request *request)
{
	switch (name) {
	case PTRACE_PEEKUSER:
		return peek_user(request);
	case PTRACE_POKEUSER:
		return user_word_set(request->task->tid, request->address, request->data);
	case PTRACE_GETREGS:
	case PTRACE_SETREGS:
		return move_whole_set(request, name == PTRACE_SETREGS, NT_PRSTATUS, sizeof(registers));
	case PTRACE_GETFPREGS:
	case PTRACE_SETFPREGS:
		return move_whole_set(request, name == PTRACE_SETFPREGS, NT_PRFPREG,
				      sizeof(struct user_fpregs_struct));
	default:
		return -EIO;
	}
}
