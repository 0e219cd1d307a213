/* What the meters keep for each command of a long-lived sandbox. All in bytes. */
#pragma once

#include "emulation/limits/address_space.h"
#include "emulation/process/jobs.h"

struct job_memory {
	struct byte_range bytes; /* when last measured */
	uint64_t shared;         /* the part of that in shared objects */
	uint64_t taken; /* the part of `shared` that came, from nobody knows whom, while it was newest */
	uint64_t peak, peak_of_one;
	uint64_t with_room, at_latest_start; /* see memory_blame.c */
};

struct job_disk {
	uint64_t written; /* by which the files have grown that it was the last to open for writing */
	uint64_t at_mark; /* see disk_blame.c */
	bool has_written;
};

struct job_usage {
	uint64_t ended_cpu_ns;
	struct job_memory memory;
	struct job_disk disk;
};

static inline struct job_usage *usage_of(const struct job *job)
{
	return job->usage;
}
