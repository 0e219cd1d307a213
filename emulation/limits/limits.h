/*
 * Limits over the whole process tree, with no cgroups.
 *
 * What comes through the supervisor is refused when it would pass a limit: a fork, a copy-up, fallocate,
 * shared anonymous memory. The rest is measured, sooner the less room is left, and ends the sandbox, or in a
 * long-lived one the command that is to blame. What its children use counts too. All zero is a sandbox with
 * no limits.
 */
#pragma once

#include <sched.h>
#include <sys/resource.h>

#include "emulation/core/sandbox.h"

#define EXIT_TIMEOUT 124
#define EXIT_LIMIT 137

enum limit {
	LIMIT_TIMEOUT,  /* milliseconds */
	LIMIT_CPU_TIME, /* milliseconds */
	LIMIT_MEMORY,
	LIMIT_DISK,
	LIMIT_OUTPUT,
	LIMIT_PIDS,
	LIMIT_CPUS,
	LIMIT_FILES,
	LIMIT_STACK,
	LIMIT_COUNT,
};

struct memory_meter {
	struct timer tick;
	uint64_t estimate;     /* not below the truth when last measured */
	uint64_t buffer_bytes; /* in pipes and sockets; 0 while they cannot matter */
	uint64_t measured_us, changed_ms;
	uint64_t busy_until_us; /* when the time that measuring has taken will have been earned */
	struct memory_rest {
		uint64_t ends_ms, least_available; /* it ends sooner if the host has less memory than that */
	} rest;

	/* Only in a long-lived sandbox. */
	uint64_t shared, anyones; /* when last measured: shared objects, and those that have no known maker */
	uint64_t forgiven;        /* of those, on top of the limit */
	bool expects_leftovers;   /* from a command that is being ended */
};

struct disk_meter {
	struct timer tick;
	struct disk_measurement {
		uint64_t time_ms, cost_us, free_space;
		bool is_taken;
	} last;

	/* See disk_blame.c. */
	uint64_t mark;
	uint64_t excess;   /* the least that it has held since it first was over the limit */
	unsigned passings; /* of the limit or the mark; 0 while it is within the limit */
	unsigned unexplained;
};

/* See dozing.h. */
struct doze {
	bool is_due;
	uint64_t tried_ms;
	unsigned stopped_timers; /* a bit for each */
};

struct limits {
	struct sandbox *sandbox;
	/* Set before limits_start(). */
	uint64_t values[LIMIT_COUNT]; /* 0 for none */
	bool measures_peak;           /* even where the limit is far off, or there is none */

	unsigned ending_limit, refusing_limits; /* a bit for each */
	uint64_t peak_memory;

	cpu_set_t cpus;
	bool leaves_a_cpu_free;
	bool stays_on_reserved_cpu; /* the supervisor does, against a crowd of sessions */
	uint64_t ended_user_ns, ended_system_ns;
	struct timer cpu_tick, jobs_cpu_tick;
	struct memory_meter memory;
	struct disk_meter disk;
	struct doze doze;
	int spare_fd; /* if above 0; given up for a moment when no other can be had */
	unsigned failed_measurements[LIMIT_COUNT]; /* in a row */
	uint64_t host_memory;                      /* 0 until someone asks */
	struct shared_mapping *shared_mappings;
	uint64_t shared_mapping_bytes;
	size_t rescan_threshold;
};

SANDBOX_STATE(limits_of, limits, limits_part)

/* As the command line names it. */
const char *limit_option(enum limit limit);

/* With them, a guest fills a small limit faster than it can be measured. */
bool limits_forbid_huge_pages(const struct sandbox *sandbox);

/* Just before launch. */
void limits_start(struct sandbox *sandbox);
/* The part of that which concerns whoever relays the output. */
void limits_start_output(struct sandbox *sandbox);
/* Gives init, before it starts the command, the limits that the kernel enforces. */
int limits_confine(const struct sandbox *sandbox, pid_t pid);
/* When no guest is left. Final use above a limit counts as hitting it. Gives trapbox's exit status. */
int limits_finish(struct sandbox *sandbox, int exit_status);

/* For a long-lived sandbox that is running, and not for the limits that the kernel enforces. */
void limit_change(struct sandbox *sandbox, enum limit limit, uint64_t value);

void limit_end_sandbox(struct sandbox *sandbox, enum limit limit);
/* In a long-lived sandbox: kills one command and all that it started. */
void limit_end_job(struct job *job, enum limit limit);
void limit_note_refusal(struct sandbox *sandbox, enum limit limit);
