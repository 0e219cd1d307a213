/*
 * Sending and receiving on a connection, when the call has an address or a header.
 *
 * These continue. Whatever another thread swaps in, the kernel finds a stream or seqpacket socket, which
 * sends to its peer alone and gives the guest only what was queued for it. Where the kernel would stumble
 * over the stand-in's address or the host's user ids, the call is retraced to put those right.
 */
#pragma once

#include "emulation/net/socket.h"

struct verdict connected_sendto(struct call *call, const struct socket *socket);
struct verdict connected_sendmsg(struct call *call, const struct socket *socket);
struct verdict connected_recvfrom(struct call *call, const struct socket *socket);
struct verdict connected_recvmsg(struct call *call, const struct socket *socket);
