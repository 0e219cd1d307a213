#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/histogram.h"

static void an_empty_one_gives_zero(void **state UNUSED)
{
	assert_int_equal(histogram_percentile(&(struct histogram){0}, 50), 0);
}

static void values_of_every_size_come_back_within_a_thirty_second(void **state UNUSED)
{
	for (uint64_t value = 0; value < UINT64_MAX / 10 * 9; value += value / 50 + 1) {
		struct histogram histogram = {0};
		histogram_add(&histogram, value);
		histogram_add(&histogram, UINT64_MAX);
		assert_in_range(histogram_percentile(&histogram, 50), value - value / 32, value + value / 32);
		assert_int_equal(histogram_percentile(&histogram, 100), UINT64_MAX);
		histogram_free(&histogram);
	}
}

static void a_merged_one_ranks_the_values_of_both(void **state UNUSED)
{
	struct histogram low = {0}, high = {0};
	for (uint64_t value = 1; value <= 10; value++) {
		histogram_add(&low, value);
		histogram_add(&high, value + 10);
	}
	histogram_merge(&low, &high);
	histogram_merge(&low, &(struct histogram){0});
	assert_int_equal(histogram_percentile(&low, 50), 10);
	assert_int_equal(histogram_percentile(&low, 90), 18);
	assert_int_equal(histogram_percentile(&low, 99), 20);
	histogram_free(&low);
	histogram_free(&high);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_empty_one_gives_zero),
		cmocka_unit_test(values_of_every_size_come_back_within_a_thirty_second),
		cmocka_unit_test(a_merged_one_ranks_the_values_of_both),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
