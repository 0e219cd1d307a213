/*
 * A signal takes back a trapped call that has not been received, and the task starts it again. Go signals a
 * thread that it wants to stop as soon as the last handler has run, which could keep that thread from ever
 * getting through such a call. So the sender waits for the call, as the signal would on Linux.
 */
#pragma once

#include "emulation/core/call.h"

static inline void restart_begin(struct task *task)
{
	task->restart = task->restart ?: RESTART_DUE;
}

/* Its call has been answered for good, or has begun to wait. */
void restart_end(struct task *task);
/* Runs `send` once `target` is through its call, or after a few milliseconds. `target` may be NULL. */
struct verdict send_after_restart(struct call *call, struct task *target, call_handler *send);
