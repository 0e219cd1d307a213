/*
 * A sandbox that has gone quiet gives back its caches, and what it still keeps for files that the guest has
 * closed. While it is busy these go only when they pass their limits.
 */
#pragma once

#include "base/reactor.h"

struct sandbox;

struct idleness {
	struct timer tick;
	unsigned requests; /* since the last tick */
	bool was_quiet;
};

/* For each call of a guest's, and each request of a client's. */
void idle_note_request(struct sandbox *sandbox);
