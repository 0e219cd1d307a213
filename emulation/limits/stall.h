/*
 * The meters run on the supervisor's loop, so none runs during one long step, such as the diff of a running
 * sandbox. A guest chooses how long that takes. Past a moment, it is therefore paused until the step ends.
 */
#pragma once

#include "emulation/core/sandbox.h"

/* A step must neither add nor end a task, and may be part of another. A signal handler reads the tasks
 * meanwhile. */
int stall_guard_begin(struct sandbox *sandbox);
void stall_guard_end(void);
