/* Hunks turn one text into the other, with the fewest lines removed and added. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "vfs/review/line_diff.h"

#define MAX_LINES 40
#define ROUNDS 20000

/* Each line is one letter. */
static void make_text(struct buffer *text, long letters)
{
	for (long left = random() % (MAX_LINES + 1); left; left--)
		buffer_printf(text, "%c\n", (char)('a' + random() % letters));
}

static size_t common_lines(const struct buffer *a, const struct buffer *b)
{
	size_t longest[MAX_LINES + 1][MAX_LINES + 1] = {0};
	for (size_t i = 0; i < a->length / 2; i++)
		for (size_t j = 0; j < b->length / 2; j++)
			longest[i + 1][j + 1] = a->data[2 * i] == b->data[2 * j]
							? longest[i][j] + 1
							: MAX(longest[i][j + 1], longest[i + 1][j]);
	return longest[a->length / 2][b->length / 2];
}

/* Gives the count of lines removed and added. */
static size_t apply_hunks(struct buffer *hunks, const struct buffer *before, struct buffer *after)
{
	const char *old = buffer_text(before);
	size_t offset = 0, edits = 0;
	FOR_EACH_LINE(line, hunks) {
		if (*line == '@') {
			char *end;
			size_t first = strtoul(line + strlen("@@ -"), &end, 10);
			size_t start = 2 * (first - !starts_with(end, ",0 "));
			assert_in_range(start, offset, before->length);
			buffer_add(after, old + offset, start - offset);
			offset = start;
			continue;
		}
		if (*line != '+') {
			assert_int_equal(old[offset], line[1]);
			offset += 2;
		}
		if (*line != '-')
			buffer_printf(after, "%s\n", line + 1);
		edits += *line != ' ';
	}
	buffer_add_text(after, old + offset);
	return edits;
}

static void hunks_are_right_and_shortest(UNUSED void **state)
{
	srandom(1);
	for (int round = 0; round < ROUNDS; round++) {
		AUTO_BUFFER struct buffer before = {0}, after = {0}, hunks = {0}, patched = {0};
		make_text(&before, 1 + round % 7);
		make_text(&after, 1 + round % 5);
		line_diff_add_hunks(&hunks, &before, &after);
		size_t edits = apply_hunks(&hunks, &before, &patched);
		assert_string_equal(buffer_text(&patched), buffer_text(&after));
		assert_int_equal(edits,
				 (before.length + after.length) / 2 - 2 * common_lines(&before, &after));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(hunks_are_right_and_shortest)};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
