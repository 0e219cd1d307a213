/*
 * Listening sockets. The stand-in is a real listener, so it polls as one, and two guests end up joined by a
 * real connection that does not pass through us. We make and take every connection, so we know who is next.
 */
#pragma once

#include "emulation/net/socket.h"

/* What the accepted socket will say of itself. */
struct introduction {
	struct socket_address local, peer;
	struct ucred peer_credentials;
	uint32_t host_address; /* of a TCP client's real socket */
	uint64_t relay_id;
};

/* Connects the real socket `fd`, or for TCP starts to. EAGAIN if too many are waiting. Call socket_wake()
 * afterwards. */
int listener_enter(struct socket *socket, int fd, const struct introduction *introduction);
/* For SO_PEERCRED at the other end. */
struct ucred listener_credentials(const struct socket *socket);
/* These take any socket. */
bool listener_has_arrivals(const struct socket *socket);
void listener_close(struct socket *socket);
