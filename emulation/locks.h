#pragma once

#include "emulation/call.h"

/* The commands of fcntl that test, take or drop a record lock. */
struct verdict record_lock(struct call *call);
