/* System V IPC and POSIX message queues, under keys and names that only this sandbox knows. */
#pragma once

#include "emulation/core/sandbox.h"

/* Starts the helper that makes the objects now, and not at the first of them. */
int ipc_start_helper(struct sandbox *sandbox);
/* What the System V objects hold of the host's memory. */
uint64_t ipc_memory_bytes(struct sandbox *sandbox);
