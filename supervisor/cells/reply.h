/* What the packets of one cell add up to. Results are passed on as they come, so little is held. */
#pragma once

#include "supervisor/cells/packets.h"
#include "supervisor/control/calls.h"

#define MAX_RESULTS 1000
#define MAX_RESULT_BYTES (64 << 20) /* of a cell, beside the text of its value */
#define MAX_TYPE_BYTES 127

struct reply {
	bool has_error, truncated;
	struct buffer error_name, error_value, traceback;

	unsigned results;
	uint64_t result_bytes;
	bool has_value, has_value_text;

	struct {
		bool is_open, is_value, is_dropped, has_been_sent;
	} result;
	struct {
		char type[MAX_TYPE_BYTES + 1];
		uint64_t size, left;
		bool is_dropped;
	} form;
	/* Kept back, so that a frame is full and the last can say that it ends the result. */
	char unsent_type[MAX_TYPE_BYTES + 1];
	struct buffer unsent;
};

/* With no `call`, results are dropped. Gives what is wrong with the packet, or NULL. */
const char *reply_take(struct reply *reply, struct control_call *call, const struct piece *packet);
void reply_free(struct reply *reply);
