/*
 * Pausing a long-lived sandbox, with those in it. Each task is asked for a stop, and the tracer is told of no
 * stop until the pause is over. So no signal is sent, and a guest sees only that time has passed.
 */
#pragma once

#include "emulation/core/sandbox.h"

void sandbox_pause(struct sandbox *sandbox);
void sandbox_resume(struct sandbox *sandbox);
/* Itself, or one around it. */
bool sandbox_is_paused(const struct sandbox *sandbox);
/* Whether a task has not come to its stop yet. */
bool pause_is_under_way(const struct sandbox *sandbox);

/* For the tracer, with each stop but that of a fork, whose child has to become known. True if it is kept. */
bool pause_keeps_stop(const struct sandbox *top, pid_t tid, int status);
/* Gives back one that was kept, if its pause is over. */
bool pause_returns_stop(const struct sandbox *top, pid_t *tid, int *status);
