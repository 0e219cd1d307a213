/*
 * Limits over the whole process tree, with no cgroups.
 *
 * What comes through the supervisor is refused when it would pass a limit: a fork, a copy-up, fallocate,
 * shared anonymous memory. The rest is measured on timers, sooner the less room is left, and ends the
 * sandbox. What its children use counts too. All zero is a sandbox with no limits.
 */
#pragma once

#include <sched.h>
#include <sys/resource.h>

#include "base/reactor.h"

#define EXIT_TIMEOUT 124
#define EXIT_LIMIT 137
/* A mapping of a file traps from this size on. */
#define LARGE_MAPPING_BYTES (64ULL << 20)

struct job;
struct process;
struct sandbox;
struct task;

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

struct limits {
	/* Set before limits_start(). */
	uint64_t values[LIMIT_COUNT]; /* 0 for none */
	bool measures_peak;           /* even where the limit is far off, or there is none */

	/* What ended the sandbox, as the report names it; NULL if the command did. */
	const char *end_reason;
	int end_status;
	unsigned ending_limit, refusing_limits; /* a bit for each */
	uint64_t peak_memory;

	cpu_set_t cpus;
	bool leaves_a_cpu_free;
	bool stays_on_reserved_cpu; /* the supervisor does, against a crowd of sessions */
	uint64_t ended_user_ns, ended_system_ns;
	struct timer deadline, cpu_tick, memory_tick, disk_tick;
	struct disk_census {
		uint64_t time_ms, cost_us, free_space;
		bool is_taken;
	} disk_census;
	/* In a sandbox that is over --disk: what it held at its start, or once its commands were dead. */
	uint64_t disk_excess;
	bool disk_was_passed;
	struct page_walk {
		uint64_t expires_ms, exact, counted, available;
	} page_walk;
	struct memory_rest {
		uint64_t ends_ms, least_available; /* it ends sooner if the host has less memory than that */
	} memory_rest;
	int spare_fd; /* if above 0; given up for a moment when no other can be had */
	unsigned failed_measurements[LIMIT_COUNT]; /* in a row */
	uint64_t memory_estimate;                  /* not below the truth when last measured */
	uint64_t buffer_bytes;                     /* in pipes and sockets; 0 while they cannot matter */
	uint64_t most_file_pages; /* in bytes: the most that one process may have had of mapped files */
	uint64_t host_memory;     /* 0 until someone asks */
	struct shared_mapping *shared_mappings;
	uint64_t shared_mapping_bytes;
	size_t rescan_threshold;
};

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

/* sandbox_end() with a reason, which must be a constant. The first one stands. */
void sandbox_end_for(struct sandbox *sandbox, const char *reason, int exit_status);
void limit_end_sandbox(struct sandbox *sandbox, enum limit limit);
/* In a long-lived sandbox: kills one command and all that it started. */
void limit_end_job(struct job *job, enum limit limit);
void limit_note_refusal(struct sandbox *sandbox, enum limit limit);

/* Before a fork or clone. EAGAIN if there is no room for one more task. */
int limits_admit_task(struct task *parent);
/* Before a setsid. */
void limits_note_new_session(struct process *process);
/* Takes out of `cpus` the one that this process has to leave to the supervisor, if any. */
void limits_spare_cpu(const struct process *process, cpu_set_t *cpus);
/* For the tracer, before a new task first runs. */
void limits_note_birth(const struct task *task);
/* For the tracer, when a task has stopped on request. */
void limits_note_stop(struct task *task);
/* For the tracer, when a process has ended: before it is reaped, and after, with the kernel's high-water
 * mark. */
void limits_note_process_end(const struct process *process);
void limits_note_peak(const struct process *process, const struct rusage *usage);
