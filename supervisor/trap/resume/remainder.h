/*
 * Calls that return only when all is done, such as a write to a pipe. A stop ends one that is partly done, as
 * a signal does, and the kernel cannot restart it. These say which call does the rest.
 *
 * `own` has the program's own call, and as its result the count so far.
 */
#pragma once

#include "emulation/core/task.h"
#include "supervisor/trap/tracee.h"

/*
 * Gives registers with the next call in them. False if the program's own would not have waited for more.
 * `is_ready` says that the last one only waited for the rest to be possible.
 */
bool remainder_find(struct task *task, const registers *own, bool is_ready, registers *next);

enum progress {
	PROGRESS_MADE,
	PROGRESS_IS_POSSIBLE,
	PROGRESS_HAS_ENDED
};
/* Counts the result of such a call, if it was not interrupted. */
enum progress remainder_add(const struct task *task, registers *own, const registers *made);
