/*
 * exec. The program may exist only in the VFS, so the call is rewritten to run the loader, which then asks
 * for the program. The kernel reads the loader's path from guest memory, where another thread can swap it:
 * so any outcome but the loader, started by that very path, ends the sandbox before the image has run.
 */
#pragma once

#include "emulation/call.h"

/* For the tracer, at the exec event. Gives the task, which is a new one if it has entered a child sandbox. */
struct task *exec_completed(struct task *task);
/* A prctl with PRCTL_TRAPBOX. */
struct verdict answer_guest_request(struct call *call);
