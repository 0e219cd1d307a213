/* What the fast path has learned of one process since its last exec. */
#pragma once

#include "emulation/core/task.h"

struct foresight {
	bool has_lanes;    /* inherited, as the descriptors are */
	bool uses_courier; /* its program's opens go through the fast path */
	bool awaits_libc;
	bool has_asked_for_plan;
	unsigned forks;

	/* habits.c */
	struct habit *habit;
	unsigned habit_step; /* the first that has been neither opened nor sent ahead */

	/* scout.c */
	unsigned opens_in_walk, wrong_walks;
	bool walk_opens_files;
	int file_flags, folder_flags;

	/* prefetch.c */
	bool stats_what_it_lists;
	unsigned stats_in_a_row;
};

PROCESS_STATE(foresight_of, foresight, fast_path_part)
