/*
 * A sandbox that has gone quiet gives back its caches, and what it still keeps for files that the guest has
 * closed. While it is busy these go only when they pass their limits.
 */
#pragma once

struct sandbox;

/* For each call of a guest's, and each request of a client's. */
void idle_note_request(struct sandbox *sandbox);
