/* One side of a connection: a socket that never blocks, with or without TLS, between two buffers of
 * cleartext. */
#pragma once

#include <openssl/ssl.h>

#include "base/buffer.h"

struct wire {
	int fd;
	int epoll; /* which would go on watching it after a close, if the supervisor has a copy */
	SSL *tls;
	struct buffer in, out;
	struct buffer sealed; /* records that are yet to be written, so that one call writes many */
	/* Set by epoll, which tells only of changes. */
	bool is_readable, is_writable, has_hung_up;
	bool has_ended;  /* nothing more will come in */
	bool was_reset;  /* and something may have been lost */
	bool is_deaf;    /* nothing more can be written */
	bool should_end; /* once `out` has been written */
	bool has_said_goodbye, is_shut;
};

void wire_note_events(struct wire *wire, uint32_t epoll_events);
void wire_start_tls(struct wire *wire, SSL_CTX *context);
/* These return whether anything has changed. */
bool wire_receive(struct wire *wire);
bool wire_send(struct wire *wire);
bool wire_has_room(const struct wire *wire);
/* Frees the buffers that are empty, so that an idle connection holds little. */
void wire_rest(struct wire *wire);
/* With `resets`, the peer cannot take what it got for all that there was. */
void wire_close(struct wire *wire, bool resets);
