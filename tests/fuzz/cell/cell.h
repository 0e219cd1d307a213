/*
 * A real sandbox that runs guest/director.c, and plays one script after another.
 *
 * Its supervisor runs in a cell: a process that shares our memory, where libFuzzer's counters are, but has
 * its own user, pid, network, IPC and mount namespaces, and a small tmpfs for its root. Whatever it or the
 * guest does, there is no file, process, address or IPC object of the host that they can name.
 *
 * The supervisor's globals are ours too, so only one cell can be open at a time.
 */
#pragma once

#include "tests/fuzz/fuzz.h"

struct cell;

/* `variant` is a byte that picks options. It can play `script_count` scripts. */
struct cell *cell_open(unsigned variant, unsigned script_count);
/* Returns when the script has been played. False if the sandbox has ended. */
bool cell_play(struct cell *cell, const void *script, size_t size);
/* Ends the sandbox. False if the supervisor has done wrong, which has then been printed. */
bool cell_close(struct cell *cell);
