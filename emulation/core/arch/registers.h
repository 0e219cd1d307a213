/*
 * A stopped task's registers, as far as system calls go. They show a call in one way on each architecture:
 * with its number and all its arguments from its entry until the task runs on, with ENOSYS for a result until
 * it has one, and past its instruction even if it is to be restarted.
 */
#pragma once

#include <linux/audit.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/user.h>
#include <unistd.h>

#include "base/compat.h"

#ifdef __aarch64__
#include "emulation/core/arch/aarch64/registers.h"
#else
#include "emulation/core/arch/x86_64/registers.h"
#endif

/* For a task that is returning from a call: has it run the same instruction again, as another call. */
static inline void put_next_call(registers *values, int number, const uint64_t args[6])
{
	put_call(values, number, args);
	put_restart(values);
}

static inline bool is_restart_code(long result)
{
	return result == -ERESTARTSYS || result == -ERESTARTNOINTR || result == -ERESTARTNOHAND ||
	       result == -ERESTART_RESTARTBLOCK;
}

/* Unless a handler runs first. */
static inline bool will_restart(const registers *values)
{
	return call_number_in(values) >= 0 && is_restart_code(call_result_in(values));
}
