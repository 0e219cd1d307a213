#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "supervisor/stdio/batching.h"

#define READS 100000

/* A read finds `at_once` bytes, or `after_pause`. */
static unsigned count_pauses(struct batching *batching, size_t at_once, size_t after_pause)
{
	unsigned pauses = 0;
	for (unsigned i = 0; i < READS; i++) {
		batching_note_read(batching, batching->wants_pause ? after_pause : at_once);
		pauses += batching->wants_pause;
	}
	return pauses;
}

static void line_after_line_is_gathered(void **state UNUSED)
{
	assert_in_range(count_pauses(&(struct batching){0}, 7, 7000), READS - 100, READS);
}

static void one_that_waits_for_answers_is_seldom_held_up(void **state UNUSED)
{
	assert_in_range(count_pauses(&(struct batching){0}, 7, 7), 1, READS / 1000);
}

static void large_writes_are_not_held_up_even_after_lines(void **state UNUSED)
{
	struct batching batching = {0};
	count_pauses(&batching, 7, 7000);
	assert_int_equal(count_pauses(&batching, 4096, 65536), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(line_after_line_is_gathered),
		cmocka_unit_test(one_that_waits_for_answers_is_seldom_held_up),
		cmocka_unit_test(large_writes_are_not_held_up_even_after_lines),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
