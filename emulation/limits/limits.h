/*
 * Limits over the whole process tree, with no cgroups.
 *
 * What comes through the supervisor is refused when it would pass a limit: a fork, a copy-up, fallocate, shared
 * anonymous memory. The rest is measured on timers, sooner the less room is left, and ends the sandbox.
 * All zero is a sandbox with no limits.
 */
#pragma once

#include <sched.h>
#include <sys/resource.h>

#include "base/reactor.h"

#define EXIT_TIMEOUT 124
#define EXIT_LIMIT 137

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
	/* Runs at most once for each limit. `ends` is false if a call was only refused. */
	void (*on_hit)(struct sandbox *sandbox, enum limit limit, bool ends);

	/* What ended the sandbox, as the report names it; NULL if the command did. */
	const char *end_reason;
	int end_status;
	uint64_t peak_memory;

	unsigned told; /* a bit for each limit */
	cpu_set_t cpus;
	uint64_t ended_user_ns, ended_system_ns;
	struct timer deadline, cpu_tick, memory_tick, disk_tick;
	struct memory_meter *memory;
};

/* Just before launch. */
void limits_start(struct sandbox *sandbox);
/* In the first guest process, before it gives up its rights: sets what the kernel enforces. */
int limits_confine_self(const struct sandbox *sandbox);
/* When no guest is left. Final use above a limit counts as hitting it. Gives trapbox's exit status. */
int limits_finish(struct sandbox *sandbox, int exit_status);

/* sandbox_end() with a reason, which must be a constant. The first one stands. */
void sandbox_end_for(struct sandbox *sandbox, const char *reason, int exit_status);
void limit_end_sandbox(struct sandbox *sandbox, enum limit limit);
void limit_note_refusal(struct sandbox *sandbox, enum limit limit);

/* Before a fork or clone. EAGAIN if there is no room for one more task. */
int limits_admit_task(struct task *parent);
/* For the tracer: the last thread of a process has ended, and has not been reaped yet. */
void limits_note_exit(struct sandbox *sandbox, pid_t pid, const struct rusage *usage);
