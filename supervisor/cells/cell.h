/* One piece of code, from its turn to its verdict. */
#pragma once

#include "supervisor/cells/interpreter.h"
#include "supervisor/cells/reply.h"

#define MARKER_BYTES 25

struct cell {
	/* NULL for the cell that sets an interpreter up, and once the client has gone. */
	struct control_call *call;
	struct buffer code;
	uint64_t more_bytes; /* of code, which are still to come as the call's input */
	uint64_t timeout_ms;

	struct interpreter *interpreter; /* NULL until its turn */
	char marker[MARKER_BYTES + 1];
	uint64_t began_ms, max_output, printed;
	bool stream_has_ended[2], awaits_progress;
	struct reply reply;
	struct buffer last_words; /* with no call: the end of stderr */

	struct timer next_step;
	unsigned steps_taken;
	const char *stopped_by; /* the reason, if we have stopped it */
	const char *fault;      /* what the interpreter did to be killed */
};

/* cell.c */
void cell_begin(struct cell *cell, struct interpreter *interpreter);
/* Moves code and output on. True when the verdict is due. */
bool cell_pump(struct cell *cell);
/* Interrupts it, and in the end kills it. `reason` must be a constant; the first one stands. */
void cell_stop(struct cell *cell, const char *reason);
void cell_kill(struct cell *cell, const char *reason);
void cell_free(struct cell *cell);

/* verdict.c */
/* Ends the call, if there is one. */
void cell_send_verdict(struct cell *cell, bool state_was_lost);
/* For the cell that sets an interpreter up: NULL if it has, and else the message for a client. */
char *cell_explain_start(const struct cell *cell, const Trapbox__Context *settings);
