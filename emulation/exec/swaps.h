/*
 * The kernel reads the loader's path from guest memory, where another thread can swap it for a host path. So
 * an exec that starts anything else, or fails, kills its process before that can run or learn the error.
 *
 * How far such an exec got can still show, as in the page faults that it took. So that a guest cannot ask
 * again and again, its command may from then on exec only where nothing can write to the path.
 */
#pragma once

#include "emulation/core/call.h"

void exec_note_spoiled(struct task *task);
/* Whether the kernel may have put something other than the loader there. No guest may then see its memory. */
bool has_unchecked_image(const struct process *process);
/* At a stop of `first` in a call. True if that is really another thread's exec, which is then dealt with. */
bool exec_failed_in_place_of(struct task *first);
/*
 * Sees that `path` is in the caller's memory, at `*address` if it is there already. EPERM if a swap has been
 * suspected, and another is possible.
 */
int exec_place_path(const struct call *call, const char *path, uint64_t *address);
