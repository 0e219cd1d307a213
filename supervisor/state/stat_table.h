/* Counts of changed lines, laid out as `git diff --stat` does. */
#pragma once

#include "vfs/review/patch.h"

struct stat_row {
	const char *path;
	struct line_counts counts;
};

/* To stdout, as wide as its terminal or else 80 columns. Prints nothing for no rows. */
void stat_table_print(const struct stat_row *rows, size_t count);
