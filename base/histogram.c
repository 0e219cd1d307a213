#include "base/histogram.h"

/* Each doubling of the value has this many buckets, of equal width. */
#define STEP_BITS 4
#define STEPS (1U << STEP_BITS)
#define BUCKETS ((size_t)(64 - STEP_BITS + 1) * STEPS)

static size_t bucket_of(uint64_t value)
{
	unsigned shift = 63 - __builtin_clzll(value | STEPS) - STEP_BITS;
	return (size_t)shift * STEPS + (value >> shift);
}

static uint64_t middle_of(size_t bucket)
{
	size_t shift = MAX(bucket / STEPS, 1) - 1;
	return ((bucket - shift * STEPS) << shift) + (1ULL << shift) / 2;
}

static uint64_t *buckets_of(struct histogram *histogram)
{
	if (!histogram->buckets)
		histogram->buckets = xalloc(BUCKETS * sizeof(*histogram->buckets));
	return histogram->buckets;
}

void histogram_add(struct histogram *histogram, uint64_t value)
{
	buckets_of(histogram)[bucket_of(value)]++;
	histogram->count++;
	histogram->max = MAX(histogram->max, value);
}

void histogram_merge(struct histogram *into, const struct histogram *other)
{
	for (size_t bucket = 0; other->count && bucket < BUCKETS; bucket++)
		buckets_of(into)[bucket] += other->buckets[bucket];
	into->count += other->count;
	into->max = MAX(into->max, other->max);
}

uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent)
{
	uint64_t rank = howmany(histogram->count * percent, 100), seen = 0;
	for (size_t bucket = 0; rank < histogram->count && bucket < BUCKETS; bucket++) {
		seen += histogram->buckets[bucket];
		if (seen >= rank)
			return MIN(middle_of(bucket), histogram->max);
	}
	return histogram->max;
}

void histogram_free(struct histogram *histogram)
{
	free(histogram->buckets);
	*histogram = (struct histogram){0};
}
