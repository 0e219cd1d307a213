/* The signals that trapbox receives while a sandbox runs: each goes to stdio, the command or the command's
 * group. */
#pragma once

#include "supervisor/stdio/group_witness.h"
#include "supervisor/stdio/guest_stdio.h"

struct forwarding {
	struct sandbox *sandbox;
	struct guest_stdio *stdio;
	/* As command_signal(). NULL for a long-lived sandbox, which a signal stops. */
	int (*send)(struct forwarding *forwarding, int signal, bool to_group);

	int fd; /* readable when a signal has come */
	struct group_witness witness;
	sigset_t unsent[2]; /* by `to_group` */
	struct timer retry;
};

/* With the first three fields set, blocks the signals. Reports what fails. Whatever the result, close it. */
int forwarding_open(struct forwarding *forwarding);
/* Deals with the signals that have come. True if SIGCHLD was among them. */
bool forwarding_take(struct forwarding *forwarding);
void forwarding_close(struct forwarding *forwarding);
