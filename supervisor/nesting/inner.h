/*
 * trapbox inside a sandbox, where it is an ordinary guest. It plans the view, keeps the state, relays stdio
 * and writes the audit and the report with its own rights, and leaves the rest to the supervisor around it.
 *
 * `sandbox` is only a stand-in for the child. It has no view and no tasks, and takes the child's figures at
 * the end, so that the code for stdio, limits and audit needs no second form.
 */
#pragma once

#include "supervisor/audit/audit.h"
#include "supervisor/control/calls.h"
#include "supervisor/nesting/protocol.h"
#include "supervisor/supervise.h"

struct inner {
	const Trapbox__Policy *given; /* by the user just now, with no defaults and nothing that was kept */
	struct view *view;
	struct state *state;
	struct sandbox *sandbox;
	struct audit *audit;
	const struct command *command;
	bool is_long_lived;

	struct request_relay relay;
	char *store; /* the folder of the child's changes; NULL if nobody will look at them */
	struct child_grant grant;
	bool is_granted;
};

bool is_inside_sandbox(void);
/* Why no child can be had just now, or NULL. Under another version of trapbox, `around` is left as it is. */
const char *inner_look_around(struct surroundings *around);

/* inner_request.c. With the first seven fields set, has the child built. Reports what fails. */
int inner_request_child(struct inner *inner);
int inner_give_order(const struct inner *inner, enum child_order order, uint64_t value);
/* As in struct request_relay. */
int inner_update(struct request_relay *relay, const Trapbox__PolicyChange *change, bool only_checks);
void inner_close(struct inner *inner);

/* Starts the command in the child and waits for the outcome. Returns trapbox's exit status. */
int inner_supervise(struct inner *inner);
/* inner_launch.c. Gives the pid of the child's init. Reports what fails. */
pid_t inner_launch(const struct inner *inner, const struct guest_stdio *stdio);

/* inner_relay.c. For the server of a long-lived child's stand-in. */
struct request_relay *inner_relay(struct inner *inner);
/* inner_review.c. Serves a Diff, an Apply or a Hold from the child's journal as it is now. */
void inner_review(const struct inner *inner, struct connection *connection, const Trapbox__Request *request);
