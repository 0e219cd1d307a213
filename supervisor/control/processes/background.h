/*
 * A command that belongs to the sandbox. Its Exec is a call on a connection that has no stream, and each
 * client's call only follows that.
 */
#pragma once

#include "supervisor/control/calls.h"
#include "supervisor/control/processes/backlog.h"

struct background {
	struct connection link;
	uint64_t number; /* 0 until it has started */
	pid_t pid;
	struct strings title;

	struct backlog backlog;
	size_t output_allowed;
	bool takes_input, input_has_ended;
	size_t input_room;
	Trapbox__Response *end; /* its Exit, or an Error if it never ran */

	struct follower *followers;
	struct background *prev, *next; /* those that have ended are in the order in which they did */
};

/* The memory that all of them hold. */
size_t backgrounds_bytes(const struct control_server *server);
/* May be NULL. */
struct background *background_numbered(const struct control_server *server, uint64_t number);
