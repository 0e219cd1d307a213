/* Reads HTTP/1 messages with llhttp, and stops after each head and at each end. */
#pragma once

#include <llhttp.h>

#include "helpers/gateway/head.h"

enum http1_event {
	HTTP1_MORE,
	HTTP1_HEAD,
	HTTP1_END,
	HTTP1_TOO_LARGE,
	HTTP1_MALFORMED, /* `problem` says how */
};

struct http1_reader {
	llhttp_t parser;
	struct buffer first; /* the target, or the reason phrase */
	struct head head;    /* after HTTP1_HEAD has been taken from here, the trailers */
	const char *problem;

	struct buffer name, value;
	bool has_name;
	enum http1_event event;
	struct buffer *body;
};

/* For each message. It starts zeroed. */
void http1_reader_start(struct http1_reader *reader, llhttp_type_t type);
void http1_reader_free(struct http1_reader *reader);
/* Takes from the front of `in`, which may be empty. Adds to `body` what is left of it without its framing. */
enum http1_event http1_read(struct http1_reader *reader, struct buffer *in, struct buffer *body);
