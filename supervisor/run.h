/* One run: from a policy to a sandbox, through its command, and back to nothing. */
#pragma once

#include "supervisor/oversight/oversight.h"
#include "supervisor/policy.h"

/* `given` is the policy as the user gave it; `tap` may be NULL. Returns trapbox's exit status; any failure
 * has been reported. */
int run_command(const Trapbox__Policy *given, char **arguments, struct event_tap *tap);
/* The verb `run`. */
int command_run(int argc, char **argv);
