/* The supervisor's own registers, as the handler of a SIGSYS finds them. */
#pragma once

#include <signal.h>
#include <stdint.h>
#include <ucontext.h>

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
