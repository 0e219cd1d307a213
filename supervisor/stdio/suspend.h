/*
 * Ctrl-Z for a whole sandbox. Its processes are in a session of their own, out of the user's shell's reach.
 */
#pragma once

#include "supervisor/stdio/console.h"

/* Whether SIGTSTP would stop this thread, which neither catches nor ignores it. */
bool stops_at_terminal_signal(pid_t tid);
/*
 * Holds every guest still, sends SIGTSTP to `target` (trapbox, or 0 for its group), and returns when trapbox
 * is continued. `console` may be NULL.
 */
void suspend_sandbox(struct sandbox *sandbox, struct console *console, pid_t target);
