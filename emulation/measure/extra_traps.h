/*
 * --trap-also: calls that would pass go to the supervisor, which only lets them continue. That prices a bare
 * trap. It protects nothing.
 */
#pragma once

#include "emulation/core/sandbox.h"
#include "emulation/core/table.h"

struct extra_traps {
	bool by_number[SYSCALL_LIMIT];
};

SANDBOX_STATE(own_extra_traps, extra_traps, extra_traps_part)

/* A tree has one filter, and so one set. */
static inline bool is_named_trap(const struct sandbox *sandbox, int number)
{
	return (unsigned)number < SYSCALL_LIMIT &&
	       own_extra_traps(sandbox_outermost(sandbox))->by_number[number];
}

/* What is wrong with trapping the call of this name, or NULL. */
const char *extra_trap_check(const char *name);
/* Before the launch, once the kind of I/O is settled. Reports its errors. */
int extra_traps_add(struct sandbox *sandbox, const char *name);
/* Whether this call traps only because the user asked for it. */
bool is_extra_trap(const struct sandbox *sandbox, int number, const uint64_t args[6]);
/* Whether the kernel's own handling of such a call can end with ERESTARTSYS. */
bool extra_trap_may_wait(int number, const uint64_t args[6]);
