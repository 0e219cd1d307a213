#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/message.h"
#include "supervisor/audit/stats_output.h"

static void a_program_that_is_not_served_is_named_once_for_each_reason(void **state UNUSED)
{
	static struct sandbox sandbox;
	struct process process = {.sandbox = &sandbox};
	stats_note_unserved(&process, "nobody asked");
	stats_start(&sandbox);
	for (int i = 0; i < 2 * MAX_UNSERVED; i++)
		stats_note_unserved(&process, i % 2 ? "second" : "first");
	AUTO_STRINGS struct strings lines = {0};
	{
		MESSAGES_TO(&lines);
		stats_print(stats_of(&sandbox));
	}
	assert_string_equal(lines.items[lines.count - 2], "the fast path did not serve trapbox: first");
	assert_string_equal(lines.items[lines.count - 1], "the fast path did not serve trapbox: second");
	json_auto_t *json = stats_as_json(stats_of(&sandbox));
	assert_int_equal(json_array_size(json_object_get(json, "unserved")), 2);
	stats_part.hooks.sandbox_destroy(&sandbox);
}

static void costs_are_bounded_and_keep_the_costliest(void **state UNUSED)
{
	struct costs costs = {0};
	char long_name[2 * MAX_COST_NAME] = {0};
	memset(long_name, 'a', sizeof(long_name) - 1);
	for (int i = 0; i < 20000; i++) {
		costs_add(&costs, short_printf("%d", i).text, 100);
		costs_add(&costs, long_name, 1);
	}
	assert_in_range(HASH_COUNT(costs.table), 2048, 4096);
	assert_int_equal(costs_ranked(&costs)->calls, 20000);
	assert_int_equal(strlen(costs_ranked(&costs)->name), MAX_COST_NAME);
	costs_free(&costs);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_program_that_is_not_served_is_named_once_for_each_reason),
		cmocka_unit_test(costs_are_bounded_and_keep_the_costliest),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
