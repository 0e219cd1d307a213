/* Sizes, times and counts as people write them. "unlimited" is UINT64_MAX. */
#pragma once

#include "base/files.h"

enum quantity {
	QUANTITY_SIZE, /* bytes; every unit is a power of 1024 */
	QUANTITY_TIME, /* milliseconds; a bare number is seconds */
	QUANTITY_COUNT,
};

/* Returns what is wrong with the text, or NULL. A fraction of the smallest unit is rounded up. */
const char *quantity_parse(enum quantity kind, const char *text, uint64_t *value);
/* Exact, in the largest unit that divides it. */
struct short_text quantity_format(enum quantity kind, uint64_t value);
