/*
 * A signal that is read, by sigwaitinfo or from a signalfd, never stops at the tracer to have its sender put
 * right (emulation/core/signals.h). So while one is pending for a process that uses those calls, its calls
 * are watched, and what they have read is put right in its memory.
 */
#pragma once

#include "emulation/core/call.h"

bool reads_signals(const struct process *process);
/* After a waitid: gives the child's virtual user. */
void present_waited_child(struct call *call, long *result, void *data);
