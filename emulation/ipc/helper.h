/*
 * System V objects outlive their processes, so a process of ours makes them all, and removes those that are
 * left when the supervisor has gone, however it went. Because it makes them itself, there is no moment at
 * which one exists that it does not know of. It takes orders from the supervisor alone.
 *
 * It also holds the POSIX queues, which the supervisor's Landlock domain may be unable to open. It can be
 * outside that domain, so it trusts no order, and touches only what it has made.
 */
#pragma once

#include <mqueue.h>

#include "base/helper.h"

#define MAX_OBJECTS_OF_A_KIND 1024

enum ipc_kind {
	KIND_MEMORY,
	KIND_SEMAPHORES,
	KIND_MESSAGES,
	KIND_COUNT,
};

/* Otherwise that is left to the first object. */
int janitor_hire(struct helper *janitor);
/*
 * Gives the id of a new object with no key, which only the host user may use. `size` is bytes or semaphores.
 */
int janitor_create(struct helper *janitor, enum ipc_kind kind, size_t size, int flags);
void janitor_remove(const struct helper *janitor, enum ipc_kind kind, int id);
/* Gives the id of a new POSIX queue with no name. Attributes of zero stand for the host's defaults. */
int janitor_create_queue(struct helper *janitor, const struct mq_attr *attributes);
/* Gives a new descriptor. */
int janitor_open_queue(const struct helper *janitor, int id, int flags);
void janitor_remove_queue(const struct helper *janitor, int id);
