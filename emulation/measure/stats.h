/*
 * --stats: how each call was served, and how long the handlers took. The sandbox owns the record, and has
 * none without the option. The figures are only for the user: a guest can make them say what it likes.
 */
#pragma once

#include "base/histogram.h"
#include "emulation/core/call.h"
#include "emulation/core/table.h"

struct call_stats {
	uint64_t passed, cached, trapped;
	struct histogram service_ns; /* of those that trapped */
};

struct stats {
	struct call_stats by_number[SYSCALL_LIMIT];
	struct call_stats unknown; /* the numbers that the table lacks */
	struct call_stats own;     /* what trapbox's own code in the guest asks for itself */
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

/* A call that the table lets pass, which may be word of one that the guest has served itself. `trapped`: by
 * --trap-also. */
void stats_note_pass(const struct call *call, bool trapped);
