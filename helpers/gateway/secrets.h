/* Puts secrets in place of their stand-ins in a request's headers. */
#pragma once

#include "helpers/gateway/head.h"
#include "helpers/gateway/ruleset.h"
#include "helpers/gateway/scrubber.h"

struct insertion {
	struct scrubber *scrubber; /* for the response, or NULL if the host has no secret */
	struct strings stand_ins;  /* that were replaced */
	bool is_too_large;
};

/* Unless the server `is_verified`, nothing is replaced, but there is a scrubber all the same. */
struct insertion secrets_insert(const struct ruleset *ruleset, const char *host, uint16_t port,
				bool is_verified, struct head *request);
bool secrets_include(const struct ruleset *ruleset, const char *host, uint16_t port, const char *stand_in);
