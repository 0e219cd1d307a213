/* Has a stopped task make the calls of its errand (emulation/core/fd/errands.h). */
#pragma once

#include "emulation/core/fd/errands.h"

/* At a stop that was asked for. Does nothing if it has none. */
void errand_begin(struct task *task);
