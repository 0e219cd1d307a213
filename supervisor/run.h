/* One run: from a policy to a sandbox, through its command, and back to nothing. */
#pragma once

#include "supervisor/policy.h"

/* `given` is the policy as the user gave it. Returns trapbox's exit status; any failure has been reported. */
int run_command(const Trapbox__Policy *given, char **arguments);
/* The verb `run`. */
int command_run(int argc, char **argv);
