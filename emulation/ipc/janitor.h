/*
 * System V objects outlive their processes, so a process of ours makes them all, and removes those that are
 * left when the supervisor has gone, however it went. Because it makes them itself, there is no moment at
 * which one exists that it does not know of. It takes orders from the supervisor alone.
 */
#pragma once

#include "base/base.h"

#define MAX_OBJECTS_OF_A_KIND 1024

enum ipc_kind {
	KIND_MEMORY,
	KIND_SEMAPHORES,
	KIND_MESSAGES,
	KIND_COUNT,
};

/* All zero until the first object is made. */
struct janitor {
	pid_t pid;
	int socket;
};

/* Gives the id of a new object with no key, which only the host user may use. `size` is bytes or semaphores.
 */
int janitor_create(struct janitor *janitor, enum ipc_kind kind, size_t size, int flags);
void janitor_remove(const struct janitor *janitor, enum ipc_kind kind, int id);
void janitor_dismiss(struct janitor *janitor);
