/*
 * The one command of a sandbox that is not long-lived: signals for it from outside, and its end.
 * The sandbox ends when the wait for what the command has left running does.
 */
#pragma once

#include "emulation/core/sandbox.h"
#include "emulation/process/leftover_wait.h"

struct leftovers {
	struct leftover_wait wait;
	int exit_status; /* the command's */
	unsigned killed;
};

SANDBOX_STATE(leftovers_of, leftovers, command_part)

/* EAGAIN until the command exists. Its group can outlast it. */
int command_signal(struct sandbox *sandbox, int signal, bool to_group);
/* For the tracer, when a task has been reaped. */
void command_note_exit(struct sandbox *sandbox, pid_t tid, int wait_status);
