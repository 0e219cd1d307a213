/*
 * Virtual ids and capabilities. The host knows nothing of them: they count only in the supervisor's checks.
 */
#pragma once

#include "emulation/core/call.h"

void credentials_after_exec(struct task *task);
/* The options of prctl that concern capabilities; EINVAL for any other. */
int capability_prctl(const struct call *call);
/* Whether one task may signal or reschedule another. */
bool task_may_control(const struct task *task, const struct task *other, int capability);
