#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "base/base.h"
#include "base/pool.h"

#define ITEM_SIZE 360
#define ITEMS 4000

static unsigned char *items[ITEMS];

static void assert_filled(const unsigned char *item, unsigned char byte)
{
	unsigned char expected[ITEM_SIZE];
	assert_memory_equal(item, memset(expected, byte, ITEM_SIZE), ITEM_SIZE);
}

static void take(struct pool *pool, size_t i)
{
	items[i] = pool_take(pool);
	assert_filled(items[i], 0);
	memset(items[i], (unsigned char)(i | 1), ITEM_SIZE);
}

static void give(struct pool *pool, size_t i)
{
	assert_filled(items[i], i | 1);
	pool_return(pool, TAKE(items[i]));
}

static void items_keep_their_contents_through_any_trim(void **state UNUSED)
{
	struct pool pool = {.item_size = ITEM_SIZE};
	srandom(1);
	for (int round = 0; round < 40; round++) {
		const long percent_wanted = round % 2 ? 2 : 90;
		for (size_t i = 0; i < ITEMS; i++) {
			const bool is_wanted = random() % 100 < percent_wanted;
			if (is_wanted != !!items[i])
				(is_wanted ? take : give)(&pool, i);
		}
		pool_trim(&pool);
	}
	for (size_t i = 0; i < ITEMS; i++)
		if (items[i])
			give(&pool, i);
}

static size_t count_resident(const uintptr_t places[ITEMS])
{
	size_t count = 0;
	for (size_t i = 0; i < ITEMS; i++) {
		unsigned char flags;
		assert_int_equal(mincore((void *)(places[i] / page_bytes() * page_bytes()), 1, &flags), 0);
		count += flags & 1;
	}
	return count;
}

static void a_trim_gives_back_free_pages(void **state UNUSED)
{
	if (HAS_ASAN)
		skip();
	static uintptr_t places[ITEMS];
	struct pool pool = {.item_size = ITEM_SIZE};
	for (size_t i = 0; i < ITEMS; i++) {
		take(&pool, i);
		places[i] = (uintptr_t)items[i];
	}
	for (size_t i = 0; i < ITEMS; i++)
		give(&pool, i * 7 % ITEMS);
	assert_int_equal(count_resident(places), ITEMS);
	pool_trim(&pool);
	assert_in_range(count_resident(places), 0, ITEMS / 20 * (page_bytes() / SMALLEST_PAGE_BYTES));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(items_keep_their_contents_through_any_trim),
		cmocka_unit_test(a_trim_gives_back_free_pages),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
