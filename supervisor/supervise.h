/* Running one command in a sandbox whose mounts are set up, from launch until no guest is left. */
#pragma once

#include "emulation/core/sandbox.h"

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
