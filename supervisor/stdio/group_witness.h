/*
 * Tells a signal that was sent to trapbox's process group from one for trapbox alone. Nothing in a siginfo
 * does, so a child waits in the group with every signal blocked, and is asked whether it has that one too.
 * Linux signals the newest member of a group first.
 */
#pragma once

#include <sys/signalfd.h>

#include "base/base.h"

struct group_witness {
	pid_t pid; /* 0 until it is started */
	int socket;
	bool is_supervisor; /* inside a sandbox no child is needed, and it would count against --pids */
};

/* Does nothing the second time. Without a witness, only the terminal's signals count as the group's. */
void group_witness_start(struct group_witness *witness, bool is_inside_sandbox);
/* Ask once for each signal that is received. */
bool signal_was_for_group(struct group_witness *witness, const struct signalfd_siginfo *info);
void group_witness_stop(struct group_witness *witness);
/* Whether this process is itself a guest. */
bool has_supervisor_for_witness(void);
