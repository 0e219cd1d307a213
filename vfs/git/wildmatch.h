#pragma once

#include <stdbool.h>

/* Whether git would match a path with a pattern. Only a "**" that is a whole name crosses a slash. */
bool git_wildmatch(const char *pattern, const char *path, bool ignores_case);
