/*
 * The guest's first three descriptors. Only a pipe, a read-only file and /dev/null are handed over as they
 * are. Output files and sockets are relayed, and a terminal is mirrored by a pty of the sandbox's own.
 */
#pragma once

#include <signal.h>

#include "emulation/core/sandbox.h"

struct guest_stdio {
	int fds[3];   /* for the guest, each 3 or above; -1 for one that is closed */
	int terminal; /* which of them, 0 to 2, becomes the controlling terminal; or -1 */
	struct stdio_state *state;
};

/* Reports what fails. */
int guest_stdio_open(struct guest_stdio *stdio, struct sandbox *sandbox);
/* NULL unless that stream is a file that is relayed. stderr has none while it goes with stdout. */
struct relay *guest_stdio_file_relay(const struct guest_stdio *stdio, unsigned number);
/* The guest has its copies: closes ours, and starts relaying. */
void guest_stdio_start(struct guest_stdio *stdio);
/* Adds the signals that the supervisor's loop is to block, receive and pass to guest_stdio_on_signal(). */
void guest_stdio_add_signals(const struct guest_stdio *stdio, sigset_t *signals);
/* Offered every signal that the loop receives. False leaves it to be forwarded to the command. */
bool guest_stdio_on_signal(struct guest_stdio *stdio, int signal, bool to_group);
/* When no guest is left, or none was started: writes out the rest, restores the terminal, and frees. */
int guest_stdio_close(struct guest_stdio *stdio);

/* For the tracer, when SIGTSTP is about to reach `task`. If the user asked for that, suspends trapbox too. */
void guest_stdio_on_guest_stop(struct guest_stdio *stdio, const struct task *task);
/* From one to the other, a program on the host can use the terminal to ask the user something. `stdio` may be
 * NULL. */
void guest_stdio_lend_terminal(struct guest_stdio *stdio);
void guest_stdio_reclaim_terminal(struct guest_stdio *stdio);

/* Between guest_stdio_start() and guest_stdio_close(); else NULL. */
SANDBOX_STATE(stdio_of, guest_stdio, stdio_part)
