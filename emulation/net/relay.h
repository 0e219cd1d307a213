/*
 * Copies bytes both ways between the far end of a stand-in and a socket of the host's. It reads only while
 * the other side takes what was read, so a peer that stalls costs one chunk of memory and holds up nobody
 * else.
 */
#pragma once

#include "emulation/net/egress.h"

/*
 * Takes over both descriptors, which must be non-blocking and ours alone, and frees itself when both sides
 * have ended. With a `route`, the names that the guest asks the server for are checked.
 */
void relay_start(struct network *network, int guest_fd, int host_fd, const struct route *route);
/* When no guest is left. What they wrote gets a moment to leave. */
void relays_destroy(struct network *network);
