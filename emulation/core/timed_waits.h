/*
 * What the tracer has to know to end a resumed wait on time (supervisor/trap/resume/resumption.h), and the
 * kernel does not tell: when the wait began, and what a socket was told to wait for.
 */
#pragma once

#include "emulation/core/call.h"

/* A record of what a guest has set on a socket. Each is 0 if there is none. */
struct wait_options {
	uint64_t receive_timeout_ns, send_timeout_ns;
	int low_water_mark;
};

/* For a setsockopt that is about to be continued. A swap of its value misleads only the guest's own waits. */
void wait_options_note(const struct call *call, struct wait_options *options);
/* Of the timeval or timespec at `address`. -1 if there is none, or it is not valid. */
int64_t task_read_timeout(const struct task *task, uint64_t address, bool is_timeval);
