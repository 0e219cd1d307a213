/*
 * Calls that would pass, and go to the supervisor in this run. Unless an earlier part takes one, it is only
 * let continue: for --trap-also, that prices a bare trap. None of this protects anything.
 */
#pragma once

#include "emulation/core/sandbox.h"
#include "emulation/core/table.h"

/* A call that comes as a tracer's stop, so that its registers can be changed. */
struct extra_stop {
	int number;
	unsigned pointer;          /* unless 0, the argument that must not be NULL */
	struct register_test test; /* of an int; it may be empty */
};

struct extra_traps {
	bool by_number[SYSCALL_LIMIT];
	struct extra_stop *stops;
	size_t stop_count;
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
/* For a part, before the launch. A call that traps already is left as it is. */
void extra_traps_want(struct sandbox *sandbox, int number);
/* The same, and after all of those. Only a call that would pass stops. */
void extra_stops_want(struct sandbox *sandbox, struct extra_stop stop);
bool is_extra_stop(const struct sandbox *sandbox, int number, const uint64_t args[6]);
/* Whether this call traps or stops only because of an option. */
bool is_extra_trap(const struct sandbox *sandbox, int number, const uint64_t args[6]);
/* Whether the kernel's own handling of such a call can end with ERESTARTSYS. */
bool extra_trap_may_wait(int number, const uint64_t args[6]);
