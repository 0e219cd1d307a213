/*
 * The supervisor's side of nesting: makes a child sandbox at a guest's request, and clears it away.
 *
 * Nothing here opens a host path that a guest has named, runs a command, waits, prints or ends the parent.
 * A child frees itself, from the reactor, once its tasks are gone and its outcome has been sent.
 */
#pragma once

#include "emulation/core/sandbox.h"

/* Its guests will get no child. */
void nesting_forbid(struct sandbox *sandbox);

/* When no task is left in the whole tree. */
void nesting_destroy_children(struct sandbox *sandbox);

/*
 * Builds a child of the task's sandbox from the bytes of a request. If that fails, `refusal` gets lines that
 * say why. The child awaits its init, and ends with the task's process.
 */
struct sandbox *nesting_make_child(struct task *asker, const void *bytes, size_t size,
				   struct strings *refusal);
