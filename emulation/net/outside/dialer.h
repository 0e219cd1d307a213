/*
 * The supervisor can make no socket that leaves the sandbox. The dialer, which the broker starts, does that
 * for it and checks each name and address against the outermost sandbox's rules again
 * (helpers/broker/dialer.h).
 *
 * Each request gives a seqpacket socket of its own, on which the rest follows. To close that is to cancel it.
 */
#pragma once

#include "emulation/net/state.h"

enum dialer_order {
	/* One struct resolution follows. */
	DIALER_LOOK_UP_IPV4,
	DIALER_LOOK_UP_IPV6,
	/* An int follows: an errno, or 0 with the connected socket. */
	DIALER_CONNECT,
	/* The same, through the host's proxy at `proxy`. DIALER_HAS_REACHED_PROXY comes first. */
	DIALER_TUNNEL,
	/* Datagrams follow both ways, each after an int. One from the dialer that is not 0 is an errno. */
	DIALER_OPEN_FLOW,
};

#define DIALER_HAS_REACHED_PROXY 1

struct dialer_request {
	struct endpoint endpoint;
	struct ip proxy;
	struct host_name name; /* that led to the address, or empty */
	uint16_t order;
};

/* Gives that socket, which does not block. */
int dialer_ask(const struct network *network, struct dialer_request request);
void dialer_stop(void);
