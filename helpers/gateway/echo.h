/* Keeps the secrets that a server echoes in one response from the guest. With no scrubber, all passes as it
 * is. */
#pragma once

#include "helpers/gateway/decoder.h"
#include "helpers/gateway/frames.h"
#include "helpers/gateway/head.h"

struct echo {
	struct scrubber *scrubber; /* owned */
	struct decoder *decoder;
	enum {
		ECHO_BYTES,
		ECHO_WEBSOCKET,
		ECHO_GRPC
	} framing;
	struct frames frames;
	bool is_stream; /* a body of no stated length, whose reader may be waiting for its latest bytes */
	bool is_released;
};

void echo_free(struct echo *echo);
/* Has the request ask for a response that is not compressed. */
void echo_prepare_request(const struct echo *echo, struct head *request);
void echo_scrub_text(const struct echo *echo, char **text);
void echo_scrub_head(const struct echo *echo, struct head *head);

/*
 * For the final head, before it is scrubbed. Takes away its Content-Length if that will not hold. Returns
 * NULL, or why the body cannot be scrubbed.
 */
const char *echo_start_body(struct echo *echo, struct head *response);
void echo_start_websocket(struct echo *echo);

/* These return false if the body is damaged, or cannot be scrubbed. While it is busy, drain it and add
 * nothing. */
bool echo_add(struct echo *echo, const char *data, size_t size, struct buffer *out);
bool echo_is_busy(const struct echo *echo);
bool echo_drain(struct echo *echo, struct buffer *out);
bool echo_end(struct echo *echo, struct buffer *out);

/* Whether a stream has bytes that echo_release() may give, once the server has paused. */
bool echo_awaits_pause(const struct echo *echo);
void echo_release(struct echo *echo, struct buffer *out);
