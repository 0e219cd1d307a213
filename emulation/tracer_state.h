/* What the tracer and the listener keep in each task to mend its interrupted calls. */
#pragma once

#include "base/reactor.h"

/* See supervisor/tracing/following.h. */
struct following {
	struct resumption *resumption; /* owned */
	unsigned calls_left;
	bool knows_of_timeouts;
	uint64_t renewed_ms;
	uint64_t entered_ns; /* of the call that it is in, or 0 if that was not seen */
	struct timer deadline, time_off;
};

/* See supervisor/lost_replies.h. */
struct given_reply {
	uint64_t address; /* of the call; 0 if there is none */
	int number;
	uint64_t args[6];
	long result;
	uint64_t gaps;
	bool is_suspect;
};
