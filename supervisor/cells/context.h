/* An interpreter's settings, and the calls that wait for their turn at it. */
#pragma once

#include "supervisor/cells/cell.h"

enum turn_kind {
	TURN_SET_UP, /* our own, before any other at a new interpreter */
	TURN_CODE,
	TURN_OPEN, /* only waits until there is an interpreter, and removes the context if none starts */
	TURN_RESET,
	TURN_REMOVE,
};

struct turn {
	enum turn_kind kind;
	struct context *context;
	struct cell cell;
	struct turn *prev, *next;
};

struct context {
	struct control_server *server;
	Trapbox__Context *settings;
	struct interpreter *interpreter; /* may be NULL */
	struct turn *turns;
	struct io_op wake;
	bool loss_is_untold;
	bool is_going; /* its name is free again */
	struct context *prev, *next;
};

/* Copies `settings`, and adds it to the server's. */
struct context *context_new(struct control_server *server, const Trapbox__Context *settings);
/* Leaves the call open. Nothing happens before the reactor next runs, so the cell can be filled in. */
struct cell *context_add_turn(struct context *context, enum turn_kind kind, struct control_call *call);
/* What clients are told of it. */
Trapbox__Context context_describe(const struct context *context);
/* The sandbox has ended. A cell that was running gets its verdict, and the context is freed. */
void context_end(struct context *context);
