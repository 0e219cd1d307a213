/* The state of sync and syncfs. See flush.c. */
#pragma once

#include <stdint.h>

/* All zero at first. One flush is under way if more have started than finished. */
struct flushes {
	uint64_t started, finished;
	int helper; /* a pipe that the helper holds open until it is done */
};

void flushes_destroy(struct flushes *flushes);
