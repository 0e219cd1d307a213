/* What a datagram socket hears of a send that has already returned: a pending error, and the error queue. */
#pragma once

#include "emulation/net/socket.h"

/* A datagram that came back, for MSG_ERRQUEUE. Each stands for ECONNREFUSED. */
struct returned_datagram {
	struct endpoint destination;
	struct returned_datagram *prev, *next;
	size_t size;
	char data[];
};

/* The socket's next call fails with it. */
void datagram_post_error(struct socket *socket, int err);
/* Nobody listens there. Only a socket that is connected, or has asked for errors, is told. */
void datagram_refused(struct socket *socket, struct endpoint destination, const void *data, size_t size);
/* The oldest, for the caller to free, or NULL. Takes any socket. */
struct returned_datagram *datagram_take_returned(struct socket *socket);
void datagram_drop_returned(struct socket *socket);
/* Whether poll has to report POLLERR, which the stand-in cannot. */
bool datagram_has_error(const struct socket *socket);
