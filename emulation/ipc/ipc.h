/* System V IPC and POSIX message queues: host objects, under keys and names that only this sandbox knows. */
#pragma once

#include "emulation/sandbox.h"

/* Starts the helper that makes the objects now, and not at the first of them. */
int ipc_start_helper(struct sandbox *sandbox);
/* Forgets the removed segments whose last user has gone. */
void ipc_prune(struct sandbox *sandbox);
/* Removes every object that the guest has left. */
void ipc_destroy(struct sandbox *sandbox);
/* What the System V objects hold of the host's memory. */
uint64_t ipc_memory_bytes(struct sandbox *sandbox);
