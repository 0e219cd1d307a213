/*
 * The handlers' time by a name that the guest chooses, in bounded memory. A full table forgets its cheaper
 * half, so a figure can be too low, but never too high. A zeroed table is empty.
 */
#pragma once

#include "base/base.h"

#define MAX_COST_NAME 1024 /* bytes; the rest of a name is cut off */

struct cost {
	uint64_t calls, total_ns;
	UT_hash_handle hh;
	char name[];
};

struct costs {
	struct cost *table;
};

void costs_add(struct costs *costs, const char *name, uint64_t ns);
/* Sorts them and gives the costliest, from which `hh.next` leads to the others. */
const struct cost *costs_ranked(struct costs *costs);
void costs_free(struct costs *costs);
