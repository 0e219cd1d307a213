/*
 * Lanes: sockets beside the courier, in which files wait that the supervisor expects a task to open next. The
 * fast path takes the first if its label is that of the open in hand, and then nothing traps.
 *
 * Any guest can empty a lane, but it holds only what the policy lets that sandbox open for reading.
 */
#pragma once

#include "guest/channel.h"

#define LANE_COUNT 3
#define FIRST_LANE_FD (COURIER_FD + 1)

/* In the cache's header. */
struct lane_lease {
	int32_t task; /* 0 if it is free */
	uint32_t token;
};

/* The bytes that go with each descriptor. */
struct lane_label {
	uint32_t token;
	uint32_t generation, entry; /* the file's name in the cache */
	uint32_t flags;             /* of the open, but for O_CLOEXEC */
};

static inline __attribute__((always_inline)) bool same_label(const struct lane_label *a,
							     const struct lane_label *b)
{
	return a->token == b->token && a->generation == b->generation && a->entry == b->entry &&
	       a->flags == b->flags;
}

/* The courier and the lanes, which programs should not find. */
static inline __attribute__((always_inline)) bool is_hidden_number(int fd)
{
	return fd >= COURIER_FD && fd <= COURIER_FD + LANE_COUNT;
}
