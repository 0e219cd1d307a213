/* Asks the upstream name server, with c-ares on the reactor. */
#pragma once

#include "emulation/net/state.h"

struct resolution {
	bool failed;     /* no server gave an answer; "no such name" is one */
	bool is_missing; /* there is no such name */
	const struct ip *addresses;
	size_t count;
	unsigned ttl_seconds;
};

typedef void resolution_handler(void *context, const struct resolution *resolution);

struct resolver *resolver_new(struct network *network);
/* Open queries fail first. */
void resolver_free(struct resolver *resolver);
/* Calls `done` once, perhaps before it returns. The name is taken as it is: no search domain is tried. */
void resolver_ask(struct resolver *resolver, const char *name, int family, resolution_handler *done,
		  void *context);
