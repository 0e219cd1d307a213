/* Which files the host would run without being asked. */
#pragma once

#include "base/files.h"

struct change;

/* The folders above a path that git may take for a repository's own, innermost first. */
struct git_level {
	size_t path_length;
	const struct git_level *outer;
};

/* Returns whether `top` is a work tree, and no folder of settings. */
bool list_paths_run_by_host(const char *top, struct strings *paths);
/* Where "name/.." leads depends on what the name is on the day that the link is followed. */
bool climbs_after_a_name(const char *target);

/* A file or link of a guest's, on its way to the host. */
struct arrival {
	const char *path;
	const char *judged; /* the end of `path` in which risky names count */
	bool is_link, is_new;
	const struct git_level *git;
	const struct strings *run_by_host;
};

/* These say why the host might run it unasked, or give NULL. Only the last looks where a link leads. */
const char *risk_of_names(const char *path, bool is_link);
const char *risk_of_arrival(const struct arrival *arrival);
const char *risk_of(const struct change *change, const struct git_level *git);
