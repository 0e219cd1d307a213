#include "base/pool.h"

#include <sys/mman.h>

#include "base/base.h"

#define SMALLEST_RUN (32 << 10)
#define LARGEST_RUN (256 << 10)

static void add_run(struct pool *pool)
{
	pool->run_size = MIN(MAX(2 * pool->run_size, SMALLEST_RUN), LARGEST_RUN);
	pool->run_used = 0;
	pool->run = mmap(NULL, pool->run_size, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	if (pool->run == MAP_FAILED)
		out_of_memory();
}

/* ASan has to see each item come and go. */
void *pool_take(struct pool *pool)
{
	if (HAS_ASAN)
		return xalloc(pool->item_size);
	void *item = pool->returned;
	if (item) {
		pool->returned = *(void **)item;
		return memset(item, 0, pool->item_size);
	}
	if (pool->run_used + pool->item_size > pool->run_size)
		add_run(pool);
	item = pool->run + pool->run_used;
	pool->run_used += pool->item_size;
	return item;
}

void pool_return(struct pool *pool, void *item)
{
	if (HAS_ASAN) {
		free(item);
		return;
	}
	*(void **)item = pool->returned;
	pool->returned = item;
}
