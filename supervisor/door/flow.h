/* Bytes on their way through the door in one direction, with never a wait. */
#pragma once

#include "base/buffer.h"
#include "supervisor/stdio/user_stream.h"

#define FLOW_ALL UINT64_MAX

struct flow {
	struct user_stream from, to; /* their descriptors are -1 once it has ended */
	struct buffer held;          /* read, and not yet written */
	size_t cleared;              /* of those, how many may be */
	uint64_t unseen;             /* how many more may go on without being looked at */
	bool is_full;                /* it waits for room in `to` */
	bool may_splice;
};

/* Takes over the streams. */
struct flow flow_new(struct user_stream from, struct user_stream to);
void flow_end(struct flow *flow);

static inline bool flow_is_open(const struct flow *flow)
{
	return flow->to.fd >= 0;
}

/* Clears the next `size` bytes, whether they have been read or not. */
void flow_clear(struct flow *flow, uint64_t size);
/* After a failure of these two, or EPIPE for the end of the stream, nothing more can flow. */
/* Call when `from` is readable and the flow is not full. */
int flow_read(struct flow *flow);
int flow_write(struct flow *flow);
