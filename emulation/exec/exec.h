/*
 * exec. The program may exist only in the VFS, so the call is rewritten to run the loader, which then asks
 * for the program. All that could make that exec fail is checked first; swaps.h has what happens otherwise.
 */
#pragma once

#include "emulation/call.h"

/* For the tracer, at the exec event. Gives the task, which is a new one if it has entered a child sandbox. */
struct task *exec_completed(struct task *task);
/* A prctl with PRCTL_TRAPBOX. */
struct verdict answer_guest_request(struct call *call);
