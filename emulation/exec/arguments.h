/* The checks that Linux makes on the arguments and environment of an exec. */
#pragma once

#include "emulation/core/call.h"

/* `added_bytes` is what a script adds. `*first_size` gets the size of the first argument with its NUL. */
int check_exec_arguments(const struct call *call, uint64_t arguments, uint64_t environment,
			 size_t added_bytes, size_t *first_size);
