/*
 * A process of ours makes the TCP sockets that guests and the far ends of their connections get, and ties
 * each to the host's loopback device. Only a capability could untie one. So a supervisor with no network in
 * its policy needs no right to make such sockets, and none that it holds can reach another machine.
 *
 * The helper is outside the supervisor's confinement, and takes no order but a count.
 */
#pragma once

#define LOOPBACK_INDEX 1

/* Before the supervisor's filter is in place. */
int tcp_maker_start(void);
/* A new blocking socket for the caller to own. ENFILE if we have no room for it, ENOBUFS if there is none. */
int tcp_maker_take(void);
/* Closes those that were made ahead. */
void tcp_maker_drop_spares(void);
void tcp_maker_stop(void);
