/* One run: from a policy to a sandbox, through its command, and back to nothing. */
#pragma once

#include "supervisor/audit/audit.h"
#include "supervisor/policy/earlier.h"

/* `given` is the policy as the user gave it; `tap` may be NULL. Returns trapbox's exit status; any failure
 * has been reported. */
int run_command(const Trapbox__Policy *given, char **arguments, struct event_tap *tap);

/* What stands in place of the command in a long-lived sandbox. */
struct run_service {
	struct event_tap tap;
	/* Just before the launch. Reports what fails. */
	int (*begin)(struct run_service *service, struct sandbox *sandbox, struct view *view,
		     struct state *state);
	/* If `begin` was called: when no guest is left. */
	void (*end)(struct run_service *service);
	struct request_relay *relay; /* for the server; set before `begin`, and only inside a sandbox */
};

int run_service(const struct policy_sources *sources, struct run_service *service);
/* The verb `run`. */
int command_run(int argc, char **argv);
