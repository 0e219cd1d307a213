#include "base/pool.h"

#include <sys/mman.h>

#include "base/base.h"

#define SMALLEST_RUN (32 << 10)
#define LARGEST_RUN (256 << 10)

/* Lies in the first of some free items that are next to each other. */
struct free_range {
	struct free_range *next;
	size_t size;
};

static void add_range(struct pool *pool, void *start, size_t size)
{
	struct free_range *range = start;
	*range = (struct free_range){pool->free_ranges, size};
	pool->free_ranges = range;
}

static void add_run(struct pool *pool)
{
	pool->run_size = MIN(MAX(2 * pool->run_size, SMALLEST_RUN), LARGEST_RUN);
	void *run = mmap(NULL, pool->run_size, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	if (run == MAP_FAILED)
		out_of_memory();
	add_range(pool, run, pool->run_size - pool->run_size % pool->item_size);
}

/* ASan has to see each item come and go. */
void *pool_take(struct pool *pool)
{
	if (HAS_ASAN)
		return xalloc(pool->item_size);
	if (!pool->free_ranges)
		add_run(pool);
	struct free_range *range = pool->free_ranges;
	pool->free_ranges = range->next;
	if (range->size > pool->item_size)
		add_range(pool, (char *)range + pool->item_size, range->size - pool->item_size);
	return memset(range, 0, pool->item_size);
}

void pool_return(struct pool *pool, void *item)
{
	if (HAS_ASAN)
		free(item);
	else
		add_range(pool, item, pool->item_size);
}

static int compare_places(const struct free_range *a, const struct free_range *b)
{
	return (uintptr_t)a > (uintptr_t)b ? 1 : -1;
}

void pool_trim(struct pool *pool)
{
	LL_SORT(pool->free_ranges, compare_places);
	for (struct free_range *range = pool->free_ranges; range; range = range->next) {
		while ((uintptr_t)range + range->size == (uintptr_t)range->next)
			*range = (struct free_range){range->next->next, range->size + range->next->size};
		const uintptr_t start = roundup((uintptr_t)(range + 1), page_bytes()),
				end = ((uintptr_t)range + range->size) / page_bytes() * page_bytes();
		if (start < end)
			madvise((void *)start, end - start, MADV_DONTNEED);
	}
}
