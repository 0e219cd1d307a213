/*
 * Items of one size, for what is made and freed by the ten thousand. The memory comes in runs that are
 * faulted in at once, and goes back to the host only at pool_trim(). For one thread.
 */
#pragma once

#include <stddef.h>

struct pool {
	size_t item_size; /* a multiple of 8, and at least 16 */
	struct free_range *free_ranges;
	size_t run_size;
};

/* Filled with zeros. */
void *pool_take(struct pool *pool);
void pool_return(struct pool *pool, void *item);
/* Gives back the pages that no item is on. */
void pool_trim(struct pool *pool);
