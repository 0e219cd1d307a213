/*
 * What System V and POSIX message queues share. The supervisor keeps the messages, since the kernel's are a
 * handy way to lay out its heap. They count as the guests' memory.
 */
#pragma once

#include "emulation/core/call.h"

struct queued_message {
	long rank; /* its type or priority */
	size_t size;
	struct queued_message *prev, *next;
	char text[];
};

struct message_list {
	struct sandbox *sandbox;
	struct queued_message *first;
	size_t count, bytes;
};

struct messages {
	struct sysv_queue *sysv_queues; /* see sys_messages.c */
	uint64_t held_bytes;
	uint64_t changes; /* goes up whenever a call that waits might go on */
};

SANDBOX_STATE(messages_of, messages, messages_part)

/* Copies the text from the caller, and puts it before `next`, or last if that is NULL. */
int message_add(const struct call *call, struct message_list *list, struct queued_message *next, long rank,
		uint64_t text, size_t size);
void message_remove(struct message_list *list, struct queued_message *message);
void message_list_clear(struct message_list *list);

/* Runs `attempt` until it is not VERDICT_PARKED, and then lets others go on. */
struct verdict messages_try(struct call *call, call_handler *attempt, bool never_restarts);
void messages_wake(struct sandbox *sandbox);

/* sys_messages.c. The host's queue gives only the id and the status, and stays empty. */
struct msqid_ds;
void sysv_queue_amend_status(struct sandbox *sandbox, int id, struct msqid_ds *status);
void sysv_queue_set_capacity(struct sandbox *sandbox, int id, size_t capacity);
/* Once the object has gone. */
void sysv_queue_drop(struct sandbox *sandbox, int id);
