/* Running one command in a sandbox whose mounts are set up, from launch until no guest is left. */
#pragma once

#include "emulation/sandbox.h"

struct confinement;
struct guest_stdio;

struct command {
	char **arguments;
	char **environment;
	struct vfs_node *cwd;
	mode_t umask;
};

/* Returns trapbox's exit status. Any failure has been reported. */
int supervise(struct sandbox *sandbox, const struct command *command, const struct confinement *confinement);
/*
 * Blocks SIGCHLD and the signals that are for the command or its stdio, and gives them. Reports what fails.
 */
int supervise_open_signal_fd(const struct guest_stdio *stdio);
/* For a long-lived sandbox, which has no one command to pass a signal to. */
void supervise_stop_at_signal(struct sandbox *sandbox, int signal);
