/*
 * The sandbox's System V objects. On the host each belongs to the host user and has no key. Keys,
 * owners and permissions are kept here. A System V object has the same id inside and out, so a call that
 * names one of ours in a register can be left to the kernel.
 */
#pragma once

#include <sys/ipc.h>

#include "emulation/core/call.h"
#include "emulation/ipc/helper.h"

struct ipc_object {
	enum ipc_kind kind;
	int id;
	struct ipc_perm permissions; /* with the key */
	size_t size;                 /* bytes or semaphores */
	pid_t creator;
	bool removed; /* a segment lasts, and can be attached, until its last user has gone */
	struct {
		uint64_t resident, swapped;
	} use; /* of a segment, in bytes, at the last ipc_measure_segments() */
	UT_hash_handle hh;
};

struct ipc {
	struct ipc_object *objects[KIND_COUNT]; /* by id, oldest first */
	struct helper helper;
	struct named_queue *queues; /* by name */
	unsigned queue_count;       /* with those that have been unlinked */
};

/* NULL until its first use, which is by ipc_of(). */
SANDBOX_STATE(ipc_if_any, ipc, ipc_part)
struct ipc *ipc_of(struct sandbox *sandbox);

/* `mask` is R_OK, W_OK and X_OK. */
bool ipc_permits(const struct task *task, const struct ipc_perm *permissions, int mask);
bool ipc_is_owner(const struct task *task, const struct ipc_object *object);

/* shmget, semget and msgget. */
int ipc_get(struct task *task, enum ipc_kind kind, key_t key, size_t size, int flags);
/* EINVAL for any id that is not the sandbox's, as for one that does not exist. */
int ipc_find(struct task *task, enum ipc_kind kind, int id, int mask, struct ipc_object **object);
void ipc_remove(struct ipc *ipc, struct ipc_object *object);
void ipc_forget_dead_segments(struct ipc *ipc);
void ipc_measure_segments(const struct ipc *ipc);

/* queues.c */
void named_queues_destroy(struct ipc *ipc);
