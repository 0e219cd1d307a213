/*
 * Reading backwards from a syscall instruction, over the moves that set up its registers. Those do the same
 * wherever they are run. Each function gives how many bytes before it one of them starts, or 0.
 */
#pragma once

#include "base/base.h"

/* How many bytes before it they read. */
#define MOVES_REACH 40

/* One with room for a jump. `*number` is the call that is made there, or -1 if that varies. */
size_t find_long_move(const uint8_t *syscall, int *number);
/* The last of a run that is too long to be an accident. */
size_t find_short_move(const uint8_t *syscall);
