/* Where datagrams go: to another guest socket, to the name server, to netlink, or out of the sandbox. */
#pragma once

#include "emulation/net/datagram_queue.h"

int datagram_connect(const struct call *call, struct socket *socket, const struct socket_address *address);
/* To `address` or, if that is NULL, to the connected peer. EAGAIN if a Unix receiver is full. */
int datagram_send(const struct call *call, struct socket *socket, const struct socket_address *address,
		  struct datagram *datagram);
/* The error of a send with no address, if that has nowhere to go. */
int datagram_check_peer(const struct socket *socket);
/* Sends what UDP_CORK has held back. */
void datagram_uncork(struct socket *socket);
/* As datagram_send(), for what the guest has written into the stand-in itself. */
int datagram_forward(struct socket *socket, struct datagram *datagram);
/* Says where the Unix datagram with descriptors that the guest is about to write will go. */
int datagram_announce(const struct call *call, struct socket *socket, const struct socket_address *address);
/* Hands a UDP socket an answer from beyond the loopback, if it still listens to `source`. */
void datagram_answer(struct socket *socket, struct endpoint source, void *data, size_t size);
