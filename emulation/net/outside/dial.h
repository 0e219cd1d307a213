/* Makes one TCP connection for a guest: waits for its turn, resolves the name, checks each address, connects.
 */
#pragma once

#include "emulation/net/outside/egress.h"
#include "emulation/net/outside/sites.h"

/* Its owner embeds it, and sets the first three fields. */
struct dial {
	struct network *network;
	struct route route;
	/* Runs once, perhaps before dial_start() returns, with a non-blocking socket to own or a negative
	 * errno. */
	void (*done)(struct dial *dial, int fd);

	struct timer timer;
	struct name_waiter waiter;
	struct site_lookup sites;
	struct io_op op;
	bool uses_proxy, has_reached_proxy;
	bool is_outdated; /* the rules have changed since the route was admitted */
	bool is_refused;  /* and cannot judge it again */
	struct address_list addresses;
	size_t next_address;
};

/* The route must have been admitted. */
void dial_start(struct dial *dial);
/* Harmless on one that is zeroed or done. */
void dial_cancel(struct dial *dial);
