/* How a forked process tells its parent whether it has done its job, and what it had to say. */
#pragma once

#include "base/buffer.h"

/* `said` is the lines that it has diverted. */
void outcome_tell(int fd, int err, const struct strings *said);
/* Reads to the end of the pipe, and says the lines. `who` is blamed for a pipe that ends with no outcome. */
int outcome_hear(int fd, const char *who);
/* Forks a process that dies with its parent, however that ends. */
pid_t fork_mortal(const char *name);
/* Kills such a process, unless it has ended, and reaps it. */
void end_child(pid_t *pid);
