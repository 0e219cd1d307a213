/* Keeps a guest's signal handler from running in the middle of the fast path. */
#pragma once

#include "emulation/task.h"
#include "supervisor/arch/registers.h"

/* If a signal has found the task in the fast path, changes `values` to take it out, and returns true. */
bool leave_fast_path(struct task *task, registers *values);
