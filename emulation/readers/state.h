/* What readers.h keeps in each process and task. */
#pragma once

#include "emulation/core/task.h"

#define SMALL_TABLE 16

/* The regular files that a process may have open: more than it has, but never fewer, unless `is_partial`. */
struct given_files {
	struct given_file {
		uint32_t hash;
		int mount; /* through which it was opened; 0 if that is not known */
	} * items;
	size_t count, count_after_scan;
	/* Its table at the last scan. The numbers are all there if it was small. */
	size_t table_size;
	int numbers[SMALL_TABLE];
	bool is_partial;
	bool is_shared; /* its table of descriptors is another process's too */
};

struct process_reading {
	struct given_files given;
	struct holder *holder; /* while it has descriptors to move */
	uint64_t call_site;    /* of its first trap, which is in the loader; 0 until then */
};

struct task_reading {
	struct file_id last_given; /* by its last call, so it may not have arrived yet */
	bool is_asked;             /* to stop, and has not been let go since */
	bool is_stopped;
	bool is_excused; /* only threads with another table have anything left to move */
	struct move_plan *plan;
	bool is_moving_fds; /* the tracer has begun it */
};

PROCESS_STATE(process_reading, process_reading, readers_part)
TASK_STATE(task_reading, task_reading, readers_part)
