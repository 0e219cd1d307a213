/* The lines that --io proxied puts in the place of the table's, by the number of the call. */
#pragma once

#include "emulation/core/table.h"

extern const struct syscall_entry proxied_calls[SYSCALL_LIMIT];
