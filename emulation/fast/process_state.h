/* What the fast path has learned of one process since its last exec. */
#pragma once

#include "emulation/core/task.h"
#include "emulation/fast/sites.h"

#define MAX_HOT_SITES 24

struct fast_process {
	bool uses_channel; /* its program's opens go through the fast path */
	bool awaits_libc;
	uint32_t libc_image, restored_images; /* a bit for each */
	bool is_inspected;                    /* by a debugger, so its call sites are as they were */

	/* hot_sites.c; inherited, as the code is */
	struct hot_sites {
		unsigned count;
		struct hot_site {
			struct site site; /* with a stub once it has been rewritten */
			unsigned traps;
			bool is_settled;
		} items[MAX_HOT_SITES];
	} sites;

	/* lockers.c */
	bool has_record_locks;
	uint64_t first_lock_due_ms; /* nonzero while that waits for other threads */

	/* prefetch.c */
	unsigned folders_listed, folders_filled, files_of_walk;
	bool uses_what_it_lists;
};

struct fast_task {
	uint64_t seen_in; /* the era of the table in which it was last seen outside an approved open */
	bool has_site_to_rewrite;
};

PROCESS_STATE(fast_process, fast_process, fast_path_part)
TASK_STATE(fast_task, fast_task, fast_path_part)
