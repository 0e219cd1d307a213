/* Puts an exec to the sandbox's observer. Every file that it would run counts: scripts and their
 * interpreters. */
#pragma once

#include "emulation/call.h"
#include "emulation/exec/plan.h"

/* EACCES, or EINPROGRESS while the user is being asked. Call in the request that made the plan. */
int exec_permission(const struct call *call, const struct load_plan *plan);
