/*
 * A request's path and query, as servers read them. They differ on what they decode, when, and what they tidy
 * away, and the gateway cannot know which kind it faces. So it passes the target on as it came, and works out
 * every reading: a rule allows a request only in all of them, and denies it in any.
 */
#pragma once

#include "base/buffer.h"

struct target {
	struct strings readings;   /* of the path, percent-decoded */
	struct strings parameters; /* of the query, percent-decoded */
};

/* Returns NULL, or why the target cannot be judged. Free it either way. */
const char *target_read(const char *text, struct target *target);
void target_free(struct target *target);

/* For one reading. If the glob has a query, each parameter of either must match one of the other's. */
bool target_is_allowed_by(const struct target *target, const char *reading, const char *glob);
/* Case and a final slash do not count, nor do parameters that the glob does not speak of. */
bool target_is_denied_by(const struct target *target, const char *glob);
