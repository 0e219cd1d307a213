/*
 * One run of a context's interpreter. It is a command like any other, and the supervisor is its client, on a
 * connection that has no stream: requests are calls of functions, and responses are read where they were put.
 */
#pragma once

#include "supervisor/cells/languages.h"
#include "supervisor/control/calls.h"

struct interpreter {
	struct connection link;
	struct io_op *wake; /* its owner's, posted at any news */
	const struct language *language;

	struct buffer unsent;
	size_t input_room;

	struct buffer unread[2]; /* for the owner to take from */
	size_t output_allowed;
	bool has_dropped_output; /* between cells */

	Trapbox__Response *progress; /* the answer to interpreter_ask_progress() */
	Trapbox__Response *end;      /* an Exit, or an Error if it never ran */
	uint64_t cpu_ms;             /* by the end of the last cell */
	bool is_killed;
};

struct interpreter *interpreter_start(struct control_server *server, const Trapbox__Context *settings,
				      struct io_op *wake);
/* Kills it if it still runs. */
void interpreter_free(struct interpreter *interpreter);
void interpreter_wake_owner(struct interpreter *interpreter);

/* Sends what there is room for of `unsent`. */
void interpreter_send(struct interpreter *interpreter);
/* Lets it write as much again as has been taken from `unread`. */
void interpreter_read_on(struct interpreter *interpreter);
/* The same while no cell runs. The oldest output is dropped, so that a server that logs never blocks. */
void interpreter_read_idly(struct interpreter *interpreter);

void interpreter_interrupt(struct interpreter *interpreter);
/* What it has started since the last progress, which spares what earlier cells left running. */
void interpreter_kill_children(struct interpreter *interpreter);
void interpreter_kill(struct interpreter *interpreter);
void interpreter_ask_progress(struct interpreter *interpreter);
/* The sandbox has ended. `end` is set by the time this returns. */
void interpreter_note_sandbox_end(struct interpreter *interpreter);
