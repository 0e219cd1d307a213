/*
 * The control protocol's server: it hangs off one sandbox, runs on that sandbox's reactor, and serves any
 * number of byte streams. docs/reference/protocol.md gives the protocol. Nothing that a client sends is
 * trusted to be well formed, and all that is held for one is bounded.
 *
 * Call these in the order in which they stand.
 */
#pragma once

#include "emulation/core/events.h"
#include "supervisor/view/view.h"

#define CONTROL_MAX_CONNECTIONS 128
#define CONTROL_MAX_BRIEF_CONNECTIONS 16 /* beside those */
#define CONTROL_MAX_CALLS 256            /* on one connection */

struct control_server;
struct connection;

/*
 * Before the launch; it turns the sandbox's jobs on. All three must last until control_end(). With no
 * `state`, clients are taken to have no rights on the host: what would read or write it is refused.
 */
struct control_server *control_open(struct sandbox *sandbox, struct view *view, struct state *state);

enum connection_role {
	CONNECTION_VISITOR,
	CONNECTION_OWNER, /* the sandbox ends with it */
	/* These two are the server's own, and have no stream. */
	CONNECTION_BACKGROUND,
	CONNECTION_INTERPRETER,
};

/* Takes descriptors of its own. `*connection` is good only until the reactor next runs. */
int control_connect(struct control_server *server, int in_fd, int out_fd, enum connection_role role,
		    struct connection **connection);
/* Answers a Hello that was read before there was a server. */
void control_welcome(struct connection *connection, uint64_t id, const struct strings *notices);
/* Before the confinement: tells the door about the sandbox, and serves whom it lets in. Reports what fails.
 */
int control_open_door(struct control_server *server, int door_fd);

/* Takes the policy's idle-timeout, at the start and after an update. */
void control_set_idle_timeout(struct control_server *server, const Trapbox__Policy *policy);

/* For the sandbox's observer to pass each event on. */
void control_hear(struct control_server *server, const struct event *event);

/* When no guest is left and the sandbox still exists. It lets go of the sandbox and of the reactor. */
void control_end(struct control_server *server);
/* Says the last words and frees. It waits up to `patience_ms` in all for clients that are slow to read. */
void control_close(struct control_server *server, int exit_status, int patience_ms);
