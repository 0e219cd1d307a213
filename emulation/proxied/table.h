/* The lines that --io proxied puts in the place of the table's, by the number of the call. */
#pragma once

#include "emulation/core/table.h"

extern const struct syscall_entry proxied_calls[ROW_LIMIT];
extern const struct syscall_entry strict_proxied_calls[ROW_LIMIT];

const struct syscall_entry *replaced_calls_for(bool is_strict, bool is_proxied);
