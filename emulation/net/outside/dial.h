/* Makes one TCP connection for a guest: waits for its turn, resolves the name, checks each address, connects.
 */
#pragma once

#include "emulation/net/outside/egress.h"

/* Its owner embeds it, and sets the first three fields. */
struct dial {
	struct network *network;
	struct route route;
	/* Runs once, perhaps before dial_start() returns, with a non-blocking socket to own or a negative
	 * errno. */
	void (*done)(struct dial *dial, int fd);

	struct timer timer;
	struct name_waiter waiter;
	struct io_op op;
	bool uses_proxy;
	struct address_list addresses;
	size_t next_address;
	struct buffer response; /* the proxy's */
};

/* The route must have been admitted. */
void dial_start(struct dial *dial);
/* Harmless on one that is zeroed or done. */
void dial_cancel(struct dial *dial);
/* A non-blocking socket of the host's, connected or connecting to an address that has been checked. */
int connect_on_host(struct network *network, int type, struct endpoint endpoint);
