/* System V IPC and POSIX message queues, under keys and names that only this sandbox knows. */
#pragma once

#include "emulation/core/sandbox.h"

/* What the System V objects hold of the host's memory. */
uint64_t ipc_memory_bytes(struct sandbox *sandbox);
