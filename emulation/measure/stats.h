/*
 * --stats: how each call was served, and how long the handlers took. The sandbox owns the record, and has
 * none without the option. The figures are only for the user: a guest can make them say what it likes.
 */
#pragma once

#include "base/histogram.h"
#include "emulation/core/call.h"
#include "emulation/core/table.h"
#include "emulation/measure/stats_costs.h"

#define MAX_UNSERVED 100

struct call_stats {
	uint64_t passed, cached, trapped;
	uint64_t total_ns;
	struct histogram service_ns; /* of those that trapped */
};

struct unserved {
	char *program;
	const char *reason;
};

struct stats {
	struct call_stats by_number[SYSCALL_LIMIT];
	struct call_stats unknown; /* the numbers that the table lacks */
	struct call_stats own;     /* what trapbox's own code in the guest asks for itself */
	struct costs paths, programs;
	struct unserved unserved[MAX_UNSERVED]; /* the first that came */
	size_t unserved_count;
};

SANDBOX_STATE(own_stats, stats, stats_part)

/* A tree has one, since it has one filter. May be NULL. */
static inline struct stats *stats_of(const struct sandbox *sandbox)
{
	return own_stats(sandbox_outermost(sandbox));
}

/* Before the launch. */
void stats_start(struct sandbox *sandbox);
/* At an exec event: where the loader begins. */
void stats_note_entry(struct process *process, uint64_t address);
/*
 * The fast path does not serve the program that `process` runs. `reason` is a static string. Any time from
 * task_new_program on will do, and so will a repeat, or a sandbox without --stats.
 */
void stats_note_unserved(const struct process *process, const char *reason);

/* A call that the table lets pass, which may be word of one that the guest has served itself. `trapped`: by
 * --trap-also. */
void stats_note_pass(const struct call *call, bool trapped);
