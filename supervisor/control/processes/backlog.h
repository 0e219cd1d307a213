/* The latest output of a background command, in the order in which it came. A position counts all its bytes.
 */
#pragma once

#include "supervisor/control/frames.h"

#define BACKLOG_BYTES (256 << 10)

struct backlog {
	struct buffer bytes;
	struct buffer streams; /* for each of those, a Trapbox__Output__Stream */
	uint64_t start;        /* the position of the first */
};

static inline uint64_t backlog_end(const struct backlog *backlog)
{
	return backlog->start + backlog->bytes.length;
}

/* Where a new follower begins. */
uint64_t backlog_oldest(const struct backlog *backlog);
void backlog_add(struct backlog *backlog, const Trapbox__Output *output);
/* Up to `room` bytes of one stream. They are good until the backlog changes. */
Trapbox__Output backlog_read(const struct backlog *backlog, uint64_t position, size_t room);
/* Forgets what is old, but nothing from `needed` on. */
void backlog_trim(struct backlog *backlog, uint64_t needed);
void backlog_free(struct backlog *backlog);
