/*
 * A guest's TCP connection to the outside, until it is up and a relay takes over.
 *
 * The stand-in is connected to us at once. To keep it from polling as writable meanwhile, we fill its send
 * buffer, and empty that when the real connection is made.
 */
#pragma once

#include "emulation/net/socket.h"

/* After an error the socket is as it was. Otherwise it is connecting, or already connected or spent. */
int outbound_start(const struct call *call, struct socket *socket, struct endpoint destination);
/* Takes any socket. */
void outbound_cancel(struct socket *socket);
