/* The transport for TRAP lines: seccomp notifications. */
#pragma once

#include "emulation/core/sandbox.h"

void listener_prepare(int listener);
/* Takes one notification, which poll has said is there, and dispatches it. */
void listener_serve(int listener, struct sandbox *sandbox, bool came_while_busy);
