/*
 * System V objects outlive their processes, so a process of ours makes them all, and removes those that are
 * left when the supervisor has gone, however it went. Because it makes them itself, there is no moment at
 * which one exists that it does not know of. It trusts no order, and touches only what it has made.
 */
#pragma once

#include "base/helper.h"

#define MAX_OBJECTS_OF_A_KIND 1024

enum ipc_kind {
	KIND_MEMORY,
	KIND_SEMAPHORES,
	KIND_MESSAGES,
	KIND_COUNT,
};

/* For the broker. */
int ipc_helper_fork(struct helper *helper);
/*
 * Gives the id of a new object with no key, which only the host user may use. `size` is bytes or semaphores.
 */
int ipc_helper_create(struct helper *helper, enum ipc_kind kind, size_t size, int flags);
void ipc_helper_remove(const struct helper *helper, enum ipc_kind kind, int id);
/* IPC_SET, with the owner and the mode left as they are. */
int ipc_helper_set(const struct helper *helper, enum ipc_kind kind, int id, size_t queue_bytes);
