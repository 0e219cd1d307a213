/*
 * Finds out what guests have closed, since close does not trap. A scan looks through every table of
 * descriptors and marks the records that it meets. A descriptor can move meanwhile, so a thing counts as
 * closed only when two scans in a row have missed it. Its owner decides when to scan, and frees it.
 */
#pragma once

#include "emulation/core/task.h"

/* What the collector knows of one thing that a descriptor can stand for. Starts as zeros. */
struct sighting {
	uint64_t scan; /* the last that met it */
	unsigned misses;
	uint64_t sent; /* 0 if it has never been in a socket */
};

struct scan_order {
	size_t max_cost;   /* in descriptors. A scan that would cost more gives up */
	bool every_thread; /* slower, but also finds a table that close_range has split off unseen */
};

/* Gives how many descriptors it looked at. */
size_t collector_scan(struct sandbox *sandbox, struct scan_order order);
/* False if the last one could not see everything. */
bool collector_saw_all(const struct sandbox *sandbox);
/* For a record's `note_held`, and for whatever else shows that it is open. */
void collector_mark(const struct sandbox *sandbox, struct sighting *sighting);
bool collector_has_met(const struct sandbox *sandbox, const struct sighting *sighting);
/* Call once after a scan. True if the thing may be freed. */
bool collector_is_closed(const struct sandbox *sandbox, struct sighting *sighting);

/*
 * No scan can see a descriptor that lies in a socket, and nothing says when it has been received or dropped.
 * So what was sent is kept until enough others have been sent after it. `weight` is 1 for a plain record.
 */
void collector_note_sent(struct sandbox *sandbox, struct sighting *sighting, unsigned weight);
bool may_be_in_flight(const struct sandbox *sandbox, const struct sighting *sighting);
void collector_forget_sent(struct sandbox *sandbox);
