/* fcntl's record locks. locks.c says how they last across a copy-up. */
#pragma once

#include "emulation/core/call.h"

/* The commands of fcntl that test, take or drop a record lock. */
struct verdict record_lock(struct call *call);
/* For a file with a node: false if it has one body, and gets no other under the same name. */
bool locks_may_lie_elsewhere(struct sandbox *sandbox, const struct guest_file *file);
