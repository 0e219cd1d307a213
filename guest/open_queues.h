/*
 * Open queues: sockets beside the descriptor channel, in which files wait that the supervisor expects a task
 * to open next. The fast path takes the first if its label is that of the open in hand, and then nothing
 * traps.
 *
 * Any guest can empty an open queue, but it holds only what the policy lets that sandbox open for reading.
 */
#pragma once

#include "guest/channel.h"

#define OPEN_QUEUE_COUNT 3
#define FIRST_OPEN_QUEUE_FD (CHANNEL_FD + 1)

/* In the cache's header. */
struct open_queue_lease {
	int32_t task; /* 0 if it is free */
	uint32_t token;
};

/* The bytes that go with each descriptor. */
struct open_queue_label {
	uint32_t token;
	uint32_t generation, entry; /* the file's name in the cache */
	uint32_t flags;             /* of the open, but for O_CLOEXEC */
};

static inline __attribute__((always_inline)) bool same_label(const struct open_queue_label *a,
							     const struct open_queue_label *b)
{
	return a->token == b->token && a->generation == b->generation && a->entry == b->entry &&
	       a->flags == b->flags;
}

/* The descriptor channel and the open queues, which programs should not find. */
static inline __attribute__((always_inline)) bool is_hidden_number(int fd)
{
	return fd >= CHANNEL_FD && fd <= CHANNEL_FD + OPEN_QUEUE_COUNT;
}
