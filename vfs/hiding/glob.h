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
	char initial; /* of any last name that can match, with bit 0x20 set; 0 if it may be anything */
};

/* Gives ENODATA for a blank line or a comment, and E2BIG past GLOB_MAX_PARTS names. */
int glob_parse(const char *line, struct glob *glob);
void glob_free(struct glob *glob);

static inline char glob_initial(char first)
{
	return (char)(first | 0x20);
}

/* A quick look at a path's last name, for callers that try many patterns on it. */
static inline bool glob_may_match(const struct glob *glob, const char *name)
{
	return !glob->initial || glob->initial == glob_initial(*name);
}

bool glob_last_part_matches(const struct glob *glob, const char *name);
/* `path` is relative. */
bool glob_matches(const struct glob *glob, const char *path, bool is_folder);
/* How far the pattern has got after `path`. Two folders with equal progress have the same matches below. */
uint64_t glob_progress(const struct glob *glob, const char *path);
/* A pattern that matches only this text. */
char *glob_quote(const char *text);
