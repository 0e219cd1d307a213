/* fcntl's record locks. locks.c says how they last across a copy-up. */
#pragma once

#include "emulation/core/call.h"

/* The commands of fcntl that test, take or drop a record lock. */
struct verdict record_lock(struct call *call);
