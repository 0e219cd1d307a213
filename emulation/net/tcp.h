/*
 * Connecting a guest's TCP socket. The kernel has its state, and the record follows: we keep our copy of the
 * socket only until the handshake has ended, so that the guest's close is the last.
 */
#pragma once

#include "emulation/net/socket.h"

struct verdict tcp_connect(struct call *call, struct socket *socket, const struct socket_address *address);
struct verdict tcp_getpeername(struct call *call, struct socket *socket);
/* Brings the record of a socket that was connecting up to date. Takes any socket. */
void tcp_settle(struct socket *socket);
/* Ends a handshake that is going on, with this error. */
void tcp_fail(struct socket *socket, int err);
/* Before its copy is closed. Takes any socket. */
void tcp_stop_connecting(struct socket *socket);
/* What the guest is told for the error that the kernel had on the socket. Both are negative, or 0. */
int tcp_explain_error(struct socket *socket, int err);
