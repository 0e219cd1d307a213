/* Percentiles of any number of values, to within about 3%, in 8 KiB. A zeroed histogram is empty. */
#pragma once

#include "base/base.h"

struct histogram {
	uint64_t count, max;
	uint64_t *buckets; /* NULL while it is empty */
};

void histogram_add(struct histogram *histogram, uint64_t value);
void histogram_merge(struct histogram *into, const struct histogram *other);
/* The least value that `percent` of them do not exceed; 0 if there are none. */
uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent);
void histogram_free(struct histogram *histogram);
