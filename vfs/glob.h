/* Patterns in gitignore syntax. */
#pragma once

#include "base/buffer.h"

#define GLOB_MAX_PARTS 62

struct glob {
	struct strings parts; /* one for each name; "**" stands for any number of names */
	bool negated;
	bool folders_only;
	bool anchored; /* has a slash, so it counts from the folder that it was given for */
	bool ignores_case;
};

/* Gives ENODATA for a blank line or a comment, and E2BIG past GLOB_MAX_PARTS names. */
int glob_parse(const char *line, struct glob *glob);
void glob_free(struct glob *glob);

/* `path` is relative. */
bool glob_matches(const struct glob *glob, const char *path, bool is_folder);
/* How far the pattern has got after `path`. Two folders with equal progress have the same matches below. */
uint64_t glob_progress(const struct glob *glob, const char *path);
