/* A task's mappings, from the host's /proc. Another thread can change them at once. */
#pragma once

#include "base/base.h"

struct host_mapping {
	uint64_t start, end, offset;
	uint64_t inode;  /* 0 for private anonymous memory, and for the first System V segment */
	bool is_segment; /* of System V */
};

struct host_mappings {
	struct host_mapping *items;
	size_t count;
};

/* Those that touch the range, in order. The caller frees `items`. */
int host_mappings_read(pid_t tid, uint64_t start, uint64_t end, struct host_mappings *found);
bool host_mappings_cover(const struct host_mappings *mappings, uint64_t start, uint64_t end);
/* ENOMEM unless all of it is mapped. */
int host_range_check(pid_t tid, uint64_t start, uint64_t size);
