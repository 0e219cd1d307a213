/*
 * Calls that have changed nothing yet, and are served again from the start when what they need is there. As
 * in a wait for a disk, no signal ends that.
 */
#pragma once

#include "emulation/core/call.h"
#include "vfs/core/copier.h"

/* `is_ready` is asked every few milliseconds. */
struct verdict call_postpone(const struct call *call, bool (*is_ready)(const struct call *call));
/* Runs the handler, and postpones the call if it needs a large copy. `wait` is from its last attempt. */
struct verdict call_run_copying(struct call *call, call_handler *handler, struct copy_wait *wait);
