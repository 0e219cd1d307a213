/*
 * Scrubs the messages that a server sends over WebSocket or gRPC. Nothing is held back past the end of one,
 * or a guest could wait for ever for its last byte. The scrubber must keep lengths.
 */
#pragma once

#include "helpers/gateway/scrubber.h"

struct frames {
	uint8_t header[10];
	size_t header_length;
	uint64_t left; /* of the frame's payload */
	bool is_in_payload;
	uint8_t opcode;        /* for the next fragment of a WebSocket message */
	struct buffer control; /* the payload of a WebSocket control frame */
};

/* False for a frame that cannot be scrubbed, because it is compressed or masked. */
bool frames_scrub_websocket(struct frames *frames, struct scrubber *scrubber, const char *data, size_t size,
			    struct buffer *out);
bool frames_scrub_grpc(struct frames *frames, struct scrubber *scrubber, const char *data, size_t size,
		       struct buffer *out);
void frames_free(struct frames *frames);
