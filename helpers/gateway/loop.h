/* Owns the connections, and gives each that has something to do a turn of bounded length. */
#pragma once

#include "helpers/gateway/connection.h"

struct loop {
	struct gateway gateway;
	int epoll;
	struct connection *connections; /* by id */
	struct connection *due;
	struct connection *pausing; /* the soonest first */
};

/* `control` wakes loop_wait() too. */
int loop_open(struct loop *loop, int control);
/* Takes over the connection, whose wires have their sockets. */
void loop_add(struct loop *loop, struct connection *connection);
void loop_wake(struct loop *loop, struct connection *connection);
/* Reports that it has closed, and frees it. Unless it has ENDED, both sides are reset. */
void loop_remove(struct loop *loop, struct connection *connection);

void loop_run_due(struct loop *loop);
/* Returns whether something has happened on the control socket. */
bool loop_wait(struct loop *loop);
