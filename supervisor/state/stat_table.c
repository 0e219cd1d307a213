#include "supervisor/state/stat_table.h"

#include <stdio.h>
#include <sys/ioctl.h>

#include "base/files.h"
#include "base/message.h"

#define DEFAULT_COLUMNS 80
/* A space before the name, " | " after it, a space after the count, and the last column, which stays free. */
#define FIXED_COLUMNS 6
#define MIN_NAME_COLUMNS 10
#define MIN_BAR_COLUMNS 6
#define BINARY_MARK "Bin"
#define CUT_MARK "..."

struct layout {
	size_t name, number, bar; /* in columns */
	uint64_t most_lines;
};

static size_t terminal_columns(void)
{
	struct winsize size;
	return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : DEFAULT_COLUMNS;
}

static bool starts_character(char byte)
{
	return (byte & 0xc0) != 0x80;
}

static size_t count_characters(const char *text)
{
	size_t count = 0;
	for (; *text; text++)
		count += starts_character(*text);
	return count;
}

static struct short_text number_of(const struct line_counts *counts)
{
	return counts->is_binary ? short_printf(BINARY_MARK) : decimal(counts->added + counts->removed);
}

static struct layout lay_out(const struct stat_row *rows, size_t count, size_t columns)
{
	struct layout layout = {0};
	for (const struct stat_row *row = rows; row < rows + count; row++) {
		AUTO_BUFFER struct buffer name = {0};
		buffer_add_escaped(&name, row->path);
		layout.name = MAX(layout.name, count_characters(buffer_text(&name)));
		layout.number = MAX(layout.number, strlen(number_of(&row->counts).text));
		layout.most_lines = MAX(layout.most_lines, row->counts.added + row->counts.removed);
	}
	size_t fixed = FIXED_COLUMNS + layout.number;
	size_t room = MAX(columns, fixed + MIN_NAME_COLUMNS + MIN_BAR_COLUMNS) - fixed;
	/* Long names may squeeze the bars, but only so far. */
	size_t bar_share = MIN(layout.most_lines, MAX(room / 3, MIN_BAR_COLUMNS));
	layout.name = MIN(layout.name, room - bar_share);
	layout.bar = MIN(layout.most_lines, room - layout.name);
	return layout;
}

/* One that is too long loses its start, and whole folders if it can. */
static void print_name(const char *path, size_t columns)
{
	AUTO_BUFFER struct buffer escaped = {0};
	buffer_add_escaped(&escaped, path);
	const char *name = buffer_text(&escaped), *mark = "";
	size_t length = count_characters(name);
	if (length > columns) {
		mark = CUT_MARK;
		while (length + strlen(mark) > columns)
			length -= starts_character(*++name);
		name = strchr(name, '/') ?: name;
	}
	printf(" %s%s%*s", mark, name, (int)(columns - strlen(mark) - count_characters(name)), "");
}

/* Any lines at all get a sign. */
static uint64_t scale(uint64_t lines, const struct layout *layout)
{
	if (!lines || layout->most_lines <= layout->bar)
		return lines;
	return 1 + lines * (layout->bar - 1) / layout->most_lines;
}

static void print_bar(const struct line_counts *counts, const struct layout *layout)
{
	uint64_t length = scale(counts->added + counts->removed, layout);
	if (counts->added && counts->removed)
		length = MAX(length, 2);
	uint64_t pluses = counts->added < counts->removed ? scale(counts->added, layout)
							  : length - scale(counts->removed, layout);
	if (length)
		putchar(' ');
	for (uint64_t i = 0; i < length; i++)
		putchar(i < pluses ? '+' : '-');
}

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

void stat_table_print(const struct stat_row *rows, size_t count)
{
	if (!count)
		return;
	struct layout layout = lay_out(rows, count, terminal_columns());
	uintmax_t added = 0, removed = 0;
	for (const struct stat_row *row = rows; row < rows + count; row++) {
		print_name(row->path, layout.name);
		printf(" | %*s", (int)layout.number, number_of(&row->counts).text);
		print_bar(&row->counts, &layout);
		putchar('\n');
		added += row->counts.added;
		removed += row->counts.removed;
	}
	printf(" %zu file%s changed", count, plural(count));
	if (added || !removed)
		printf(", %ju insertion%s(+)", added, plural(added));
	if (removed || !added)
		printf(", %ju deletion%s(-)", removed, plural(removed));
	putchar('\n');
}
