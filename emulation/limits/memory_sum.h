/*
 * The one definition of memory, for the limit, the report, a command's usage, status and /proc: private
 * pages, resident or swapped, with their page tables, and the objects that processes share. Pages of mapped
 * files do not count, since the kernel can drop them.
 */
#pragma once

#include "emulation/limits/address_space.h"
#include "emulation/limits/limits.h"

struct memory_question {
	uint64_t threshold;  /* the sum is exact if it is above this */
	bool follows_peaks;  /* and so is that of each job, if it is well above the job's peak */
	bool holds_crowd;    /* if it may be above the limit */
	bool skips_sleepers; /* in a crowd: those whose CPU time has not moved, which it may do a tick late */
	const struct address_space *just_read; /* may be NULL */
};

struct memory_sum {
	struct byte_range bytes;
	uint64_t shared;      /* the part of that which is not private pages */
	uint64_t peak_of_one; /* the most that one address space has had */
	int error;            /* with which some of it could not be read */
	uint64_t jobless; /* among jobs: of a child sandbox whose init has gone, and whose guests are dying */
};

/* Also leaves the part of each job in its `memory`. */
struct memory_sum memory_add_up(struct sandbox *sandbox, const struct memory_question *question);
/* A walk of page tables is not worth a smaller gain than this in a peak. */
uint64_t well_above(uint64_t peak);
