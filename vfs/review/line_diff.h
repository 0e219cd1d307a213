/* The hunks of a unified diff, by Myers's algorithm in linear space. */
#pragma once

#include "base/buffer.h"

/* The result is always right. It is the shortest one too, unless finding that would take seconds. */
void line_diff_add_hunks(struct buffer *out, const struct buffer *before, const struct buffer *after);
/* How many lines those hunks remove and add. */
void line_diff_count(const struct buffer *before, const struct buffer *after, uint64_t *removed,
		     uint64_t *added);
