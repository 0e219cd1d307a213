/*
 * --stats: how each call was served, and how long the handlers took. The sandbox owns the record, and has
 * none without the option. The figures are only for the user: a guest can make them say what it likes.
 */
#pragma once

#include "base/histogram.h"
#include "emulation/call.h"
#include "emulation/table.h"

struct call_stats {
	uint64_t passed, cached, trapped;
	struct histogram service_ns; /* of those that trapped */
};

struct stats {
	struct call_stats by_number[SYSCALL_LIMIT];
	struct call_stats unknown; /* the numbers that the table lacks */
	struct call_stats own;     /* what init, the loader and the fast path ask for themselves */
	size_t loader_bytes;
};

/* Before the launch. */
void stats_start(struct sandbox *sandbox);
void stats_destroy(struct sandbox *sandbox);

/* A call that the table lets pass, which may be the fast path's word of a hit. `trapped`: by --trap-also. */
void stats_note_pass(const struct call *call, bool trapped);
/* Runs `serve` on a call that has trapped, and counts and times it. */
struct verdict stats_serve(struct call *call, call_handler *serve);
