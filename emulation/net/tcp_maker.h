/*
 * A process of ours makes the TCP sockets that guests and the far ends of their connections get, and ties
 * each to the host's loopback device. Only a capability could untie one. So the supervisor needs no right to
 * make such sockets, and none of these can reach another machine.
 *
 * The helper is outside the supervisor's confinement, and takes no order but a count of sockets.
 */
#pragma once

#include "base/helper.h"

/* For the broker, which starts it at the first socket. */
int tcp_maker_fork(struct helper *helper);
/* Where the host's loopback is down: before any confinement, since it tries for a network namespace of its
 * own. */
int tcp_maker_start_apart(void);
/* A new blocking socket for the caller to own. ENFILE if we have no room for it, ENOBUFS if there is none. */
int tcp_maker_take(void);
/* Each gives a sock_diag socket to own: for the network that we are in, and for the one that those sockets
 * are in. */
int open_own_diag(void);
int tcp_maker_open_diag(void);
/* Closes those that were made ahead. */
void tcp_maker_drop_spares(void);
void tcp_maker_stop(void);
