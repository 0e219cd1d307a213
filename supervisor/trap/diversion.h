/* A task that makes calls of ours from outside any call, and then gets its own registers back. */
#pragma once

#include "supervisor/trap/tracee.h"
#include "supervisor/trap/tracer.h"

/* Its owner embeds this at its start. The task frees it. */
struct diversion {
	registers own_registers;
	struct vectors own_vectors;
	uint64_t own_signal_mask;
	uint64_t site; /* of an instruction that makes a call */
	/* Leaves the task stopped. */
	void (*on_result)(struct task *task, long result);

	registers call;
	bool has_entered;
};

/* Takes over `diversion`. Blocks all signals, since no handler may see our registers. */
bool diversion_begin(struct task *task, struct diversion *diversion);
/* The call is made when the task is resumed. One that is interrupted is made again. */
void diversion_call(struct task *task, int number, const uint64_t args[6]);
void diversion_end(struct task *task);
/* These two resume it: from a stop at the entry or the exit of a call, and from one known to be the exit. */
void diversion_step(struct task *task);
void diversion_take_result(struct task *task, long result);

/* moving_readers.c: at a stop of a task that readers.h has asked for. True if it is to stay stopped. */
bool moving_readers_keep_stopped(struct task *task);
