/*
 * Gets a copy of a guest's socket back, for the few calls that act on one after we have let ours go. Docker
 * refuses pidfd_getfd, so the caller is made to send it: its call becomes a sendmsg on a socket that it is
 * lent, then a close of that socket, and then starts again.
 */
#pragma once

#include "emulation/net/socket.h"

/* The verdict for a call whose `socket` has no copy. Its handler is called until it has one. */
struct verdict socket_fetch_copy(struct call *call, struct socket *socket);
void fetches_destroy(struct network *network);
