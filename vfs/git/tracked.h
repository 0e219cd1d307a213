/* Which paths of a work tree its index names. */
#pragma once

#include "vfs/git/repository.h"

struct git_tracked {
	struct strings paths; /* sorted; one that ends in a slash stands for all that is below it */
	bool ignores_case;
	bool is_unknown; /* the index cannot be read, so any path may be tracked */
};

/* `budget` is as for git_index_load(). */
void git_tracked_load(struct git_tracked *tracked, const struct git_repository *repository, bool ignores_case,
		      size_t *budget);
void git_tracked_free(struct git_tracked *tracked);

/* Paths count from the top of the work tree. A folder is tracked if anything in it is. */
bool git_tracks(const struct git_tracked *tracked, const char *path, bool is_folder);
/* Whether the index cannot tell, as in a submodule or in a folder that a sparse index has as one entry. */
bool git_may_track(const struct git_tracked *tracked, const char *path);
