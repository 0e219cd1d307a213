/* Turns calls into events for the sandbox's observer, so that no handler needs to know of it. */
#pragma once

#include "emulation/core/events.h"
#include "emulation/exec/plan.h"

/* exec_events.c. Every file that the exec would run counts: scripts and their interpreters. */
int exec_permission(const struct call *call, const struct load_plan *plan);
