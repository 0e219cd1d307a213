/*
 * Copies bytes both ways between the far end of a guest's connection and a socket of the host's, and passes
 * on each end of stream and reset. It reads only while the other side takes what was read, so a peer that
 * stalls costs one chunk of memory and holds up nobody else.
 */
#pragma once

#include "emulation/net/outside/egress.h"

/* What a guest's socket knows its relay by, since either may go first. Never 0. */
uint64_t relay_new_id(struct network *network);
/*
 * Takes over both descriptors, which must be non-blocking and ours alone, and frees itself when both sides
 * have ended. Both are TCP sockets, or both Unix ones. With a `route`, the names that the guest asks the
 * server for are checked.
 */
void relay_start(struct network *network, int guest_fd, int host_fd, const struct route *route, uint64_t id);
/* These two take an id that has no relay. In TCP, a close looks like a shutdown until something is written.
 */
void relay_note_close(struct network *network, uint64_t id);
void relay_set_tcp_option(struct network *network, uint64_t id, int name, int value);

/* These reset connections: those out that the rules no longer allow, and some that came to a published port.
 */
void relays_cut_refused(struct network *network, bool refuses_all);
void relays_cut_inbound(struct network *network, bool (*is_meant)(int host_fd, const void *context),
			const void *context);

size_t relay_count(const struct network *network);
/* Changes whenever a peer takes something. */
uint64_t relays_progress(const struct network *network);
/* Resets those that are left, and returns how many of them had yet to deliver something of a guest's. */
size_t relays_destroy(struct network *network);
