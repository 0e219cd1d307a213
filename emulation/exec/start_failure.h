/* Tells the user why the sandbox's command could not start, and what was probably meant. */
#pragma once

#include "emulation/core/task.h"

/* `task` is the one that tried. The advice tells only of files that it can see. */
void report_start_failure(struct task *task, const char *command, int error);
