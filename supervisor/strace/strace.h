/* --strace: a line for each call of the guests', as they make it and as they see it end. */
#pragma once

#include "emulation/core/sandbox.h"

/* Before the launch. Both report their errors. */
int strace_start(struct sandbox *sandbox, int fd, const char *path);
/* When no guest is left. Fails if a line was lost. */
int strace_finish(struct sandbox *sandbox);
