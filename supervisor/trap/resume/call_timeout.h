/* The timeouts that begin again, or lose time, when a call is made again. The kernel keeps all others. */
#pragma once

#include "emulation/core/task.h"
#include "supervisor/trap/tracee.h"

struct call_timeout {
	int64_t ns;  /* negative if there is none */
	long result; /* of a call that times out with nothing done */
	bool is_renewed_by_progress;
	/* Where select and its like keep the time that is left, which `ns` then is. Else 0. */
	uint64_t address;
	bool is_timeval;
};

/* `own` has the call, and as its result what it has done so far. */
struct call_timeout call_timeout_of(struct task *task, const registers *own);
void call_timeout_put_left(const struct task *task, const struct call_timeout *timeout, uint64_t ns);
/* For a call that has just been interrupted. 0 if nothing tells. */
uint64_t call_start_time(const struct task *task, const registers *own);
