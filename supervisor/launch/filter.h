/*
 * The guest's seccomp filter: the one from the build, as --stats and --trap-also change it. Neither lets a
 * call pass that otherwise would not.
 */
#pragma once

#include <linux/filter.h>

#include "emulation/core/sandbox.h"
#include "emulation/core/table.h"

/* Comes with the stops that --stats adds, to tell them from those that a guest's own filter asks for. */
#define TRACE_DATA_OF_STATS 0x5354

struct filter_kind {
	bool is_strict, is_proxied;
	bool has_table; /* of approved paths */
	bool traps_by_ptrace;
};

/* The caller frees its `filter`. */
struct sock_fprog filter_make_of_kind(struct filter_kind kind, const bool also_trapped[SYSCALL_LIMIT]);
struct sock_fprog filter_make(const struct sandbox *sandbox);
/* Makes a stop of each notification, and guards the delivery socket at that descriptor unless it is -1. */
void filter_trap_by_ptrace(struct sock_fprog *program, int delivery_socket_number);
/*
 * What a child adds to the filter of a parent that is not as strict, or not proxied. Only the first filter
 * can notify, so these are stops. Where both trap a call, the notification wins.
 */
struct sock_fprog filter_make_for_child(struct filter_kind kind);
