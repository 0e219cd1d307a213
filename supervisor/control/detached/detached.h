/* What `serve --stdio` does for sandboxes that are not its own. Each function reports what fails. */
#pragma once

#include "supervisor/control/frames.h"
#include "supervisor/policy/policy.h"

/* bridge.c. These two answer the Hello, and pass bytes until either side has gone. */
struct bridge {
	int in_fd, out_fd;
	uint64_t hello_id;
};

int bridge_to_running(const struct bridge *bridge, const Trapbox__Hello *hello);
/* Takes over `first_stream`, which may be an error. The new supervisor says on it how its start went. */
int bridge_to_new(const struct bridge *bridge, const char *name, int first_stream);

/* finding.c */
/* Gives a policy a random `keep`, and `rm`. */
int choose_id(Trapbox__Policy *policy);
/* Adds the variables of the running sandbox that the policy's `from` names, if it names one. */
int inherit_variables(Trapbox__Policy *policy);
/* Answers ListSandboxes, and gives the exit status. */
int serve_listing(int out_fd, const Trapbox__Request *request);
