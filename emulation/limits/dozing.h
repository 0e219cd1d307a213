/*
 * A long-lived sandbox whose every task waits for something that only another task or the supervisor can
 * bring about, as an interpreter does for its next cell. Nothing can grow there while the supervisor sleeps,
 * so the meters need not wake it.
 */
#pragma once

#include "emulation/limits/limits.h"

void meters_try_to_doze(struct sandbox *sandbox);
void meters_wake(struct sandbox *sandbox);

/* For the supervisor's loop, with nothing between these and its wait. */
static inline void meters_before_wait(struct sandbox *sandbox)
{
	if (limits_of(sandbox)->doze.is_due)
		meters_try_to_doze(sandbox);
}

static inline void meters_after_wait(struct sandbox *sandbox)
{
	if (limits_of(sandbox)->doze.stopped_timers)
		meters_wake(sandbox);
}
