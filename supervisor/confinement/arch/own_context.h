/* The supervisor's own registers, as the handler of a SIGSYS finds them, and how it reads a guest's. */
#pragma once

#include <signal.h>
#include <stdint.h>
#include <ucontext.h>

#ifdef __aarch64__
#define OWN_PTRACE_REQUESTS(EACH) EACH(PTRACE_PEEKTEXT), EACH(PTRACE_GET_SYSCALL_INFO)

static inline void own_call_arguments(const ucontext_t *context, uint64_t args[3])
{
	for (int i = 0; i < 3; i++)
		args[i] = context->uc_mcontext.regs[i];
}

static inline void own_call_set_result(ucontext_t *context, long result)
{
	context->uc_mcontext.regs[0] = result;
}
#else
#define OWN_PTRACE_REQUESTS(EACH) \
	EACH(PTRACE_GETREGS), EACH(PTRACE_SETREGS), EACH(PTRACE_PEEKUSER), EACH(PTRACE_POKEUSER)

static inline void own_call_arguments(const ucontext_t *context, uint64_t args[3])
{
	args[0] = context->uc_mcontext.gregs[REG_RDI];
	args[1] = context->uc_mcontext.gregs[REG_RSI];
	args[2] = context->uc_mcontext.gregs[REG_RDX];
}

static inline void own_call_set_result(ucontext_t *context, long result)
{
	context->uc_mcontext.gregs[REG_RAX] = result;
}
#endif
