/* Questions for the upstream name server, which the dialer asks. */
#pragma once

#include "emulation/net/state.h"

#define MAX_ADDRESSES_IN_ANSWER 8

struct resolution {
	struct ip addresses[MAX_ADDRESSES_IN_ANSWER];
	uint32_t count, ttl_seconds;
	uint32_t failed;     /* no server gave an answer; "no such name" is one */
	uint32_t is_missing; /* there is no such name */
};

typedef void resolution_handler(void *context, const struct resolution *resolution);

/* Calls `done` once, perhaps before it returns. */
void lookup_start(struct network *network, const struct host_name *name, int family, resolution_handler *done,
		  void *context);
/* Those that are open fail. */
void lookups_destroy(struct network *network);
