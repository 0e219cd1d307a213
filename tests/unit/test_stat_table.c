/* The table of `diff --stat`, with stdout in a file and on a terminal. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <pty.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/files.h"
#include "supervisor/state/stat_table.h"

static void print_to(int fd, const struct stat_row *rows, size_t count)
{
	fflush(stdout);
	AUTO_CLOSE int saved = dup(STDOUT_FILENO);
	dup2(fd, STDOUT_FILENO);
	stat_table_print(rows, count);
	fflush(stdout);
	dup2(saved, STDOUT_FILENO);
}

static void expect_table(const struct stat_row *rows, size_t count, const char *expected)
{
	AUTO_CLOSE int fd = memfd_create("table", 0);
	AUTO_BUFFER struct buffer text = {0};
	print_to(fd, rows, count);
	assert_int_equal(read_file_at(AT_FDCWD, fd_path(fd).text, &text, page_bytes()), 0);
	assert_string_equal(buffer_text(&text), expected);
}

static void rows_line_up_and_names_are_escaped(UNUSED void **state)
{
	const struct stat_row rows[] = {
		{"caf\u00e9", {3, 1, false}},
		{"\x1b[2J\n", {0, 0, true}},
		{"mode", {0, 0, false}},
	};
	expect_table(rows, ARRAY_SIZE(rows),
		     " caf\u00e9      |   4 +++-\n"
		     " \\x1b[2J\\n | Bin\n"
		     " mode      |   0\n"
		     " 3 files changed, 3 insertions(+), 1 deletion(-)\n");
}

static void the_last_line_is_worded_as_gits(UNUSED void **state)
{
	expect_table(NULL, 0, "");
	expect_table(&(struct stat_row){"a", {1, 0, false}}, 1,
		     " a | 1 +\n 1 file changed, 1 insertion(+)\n");
	expect_table(&(struct stat_row){"a", {0, 2, false}}, 1,
		     " a | 2 --\n 1 file changed, 2 deletions(-)\n");
	expect_table(&(struct stat_row){"a", {0, 0, true}}, 1,
		     " a | Bin\n 1 file changed, 0 insertions(+), 0 deletions(-)\n");
}

static void bars_and_names_shrink_to_80_columns(UNUSED void **state)
{
	const struct stat_row rows[] = {
		{"a-folder-with-a-long-name/another-folder-with-a-long-name/file", {9000, 1, false}},
		{"small", {1, 1, false}},
	};
	expect_table(rows, ARRAY_SIZE(rows),
		     " .../another-folder-with-a-long-name/file        | 9001 ++++++++++++++++++++++-\n"
		     " small                                           |    2 +-\n"
		     " 2 files changed, 9001 insertions(+), 2 deletions(-)\n");
}

static void a_terminal_gives_the_width(UNUSED void **state)
{
	AUTO_CLOSE int screen = -1, terminal = -1;
	assert_int_equal(openpty(&screen, &terminal, NULL, NULL, &(struct winsize){.ws_col = 30}), 0);
	print_to(terminal, &(struct stat_row){"file", {50, 50, false}}, 1);
	close_fd(&terminal);
	AUTO_BUFFER struct buffer text = {0};
	read_to_end(screen, &text, page_bytes());
	assert_true(starts_with(buffer_text(&text), " file | 100 ++++++++---------\r\n"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rows_line_up_and_names_are_escaped),
		cmocka_unit_test(the_last_line_is_worded_as_gits),
		cmocka_unit_test(bars_and_names_shrink_to_80_columns),
		cmocka_unit_test(a_terminal_gives_the_width),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
