/* What the fast path has learned of one process since its last exec. */
#pragma once

#include "emulation/core/task.h"

struct fast_process {
	bool has_queues;   /* inherited, as the descriptors are */
	bool uses_channel; /* its program's opens go through the fast path */
	bool awaits_libc;
	bool has_asked_for_plan;
	unsigned forks;

	/* open_history.c */
	struct open_history *history;
	unsigned history_step; /* the first that has been neither opened nor sent ahead */

	/* walk_predictor.c */
	unsigned opens_in_walk, wrong_walks;
	bool walk_opens_files;
	int file_flags, folder_flags;

	/* prefetch.c */
	bool stats_what_it_lists;
	unsigned stats_in_a_row;
};

PROCESS_STATE(fast_process, fast_process, fast_path_part)
