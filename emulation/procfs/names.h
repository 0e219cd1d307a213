/*
 * Names that are written to /proc/PID/comm. Linux lets only the process itself do that, and the guest gets no
 * descriptor of the host's /proc. So it writes to a pipe, and the name is kept here, with the host's name
 * that it stands in for. When that one changes, by exec or PR_SET_NAME, the written name lapses.
 */
#pragma once

#include "emulation/core/call.h"
#include "emulation/core/sandbox.h"

#define TASK_NAME_SIZE 16

/* NULL if the host's name holds. Good for this request. */
const char *task_written_name(const struct task *task);
