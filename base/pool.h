/*
 * Items of one size, for what is made and freed by the ten thousand. The memory comes in runs that are
 * faulted in at once, and is used again but never given back. For one thread.
 */
#pragma once

#include <stddef.h>

struct pool {
	size_t item_size;
	void *returned; /* each starts with a pointer to the next */
	char *run;
	size_t run_size, run_used;
};

/* Filled with zeros. */
void *pool_take(struct pool *pool);
void pool_return(struct pool *pool, void *item);
