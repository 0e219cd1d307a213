/*
 * What one address space holds, as the host's /proc tells it. Processes that share their memory own it
 * together.
 *
 * The kernel's counters are quick to read, but count a page again in each child of a fork. So the spaces that
 * forks have made of one program are measured together, as a fork group: in three steps, each slower and
 * closer than the one before.
 */
#pragma once

#include "base/base.h"

struct sandbox;
struct task;

/* The truth lies between the two. */
struct byte_range {
	uint64_t least, most;
};

struct fork_group {
	unsigned references;
	uint64_t walked_bytes;
	uint64_t walk_expires_ms; /* 0 once the last walk says nothing of the present */

	/* These last for one measurement. */
	struct address_space *members;
	struct byte_range bytes; /* with page tables */
	struct job *job;
	struct fork_group *next;
};

struct address_space {
	unsigned references;
	struct fork_group *group;
	uint64_t pages, tables; /* in bytes, when last read */
	uint64_t peak;          /* of their sum, also between two readings */
	uint64_t most_file_pages;
	uint64_t cpu_ns; /* of its process, just before a reading; or 0 */

	uint64_t walked_pages, walked_faults;
	bool has_forked; /* since the last walk */

	uint64_t bytes_before_stall; /* see stall.c */
	bool is_killed_in_stall;

	/* These last for one measurement. */
	struct task *reader;
	struct address_space *next_member;
	uint64_t share, unshared;
};

/* `parent` is NULL for a new program. */
struct address_space *address_space_new(struct address_space *parent);
struct address_space *address_space_share(struct address_space *space);
/* `space` may be NULL. */
void address_space_drop(struct address_space *space);

/* Reads the counters through this task. ESRCH if it has exited, though other threads may go on. */
int address_space_read(const struct task *task);

/* The three steps, for a group whose members have been read. Each sets `bytes`. */
void fork_group_add_up(struct fork_group *group);
void fork_group_count_faults(struct fork_group *group);
int fork_group_walk(struct fork_group *group);
