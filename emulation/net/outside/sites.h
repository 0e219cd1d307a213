/*
 * The hosts whose connections go to the gateway, and the other ways to their servers that must therefore be
 * shut. A site is the host and port of a secret or an HTTP rule. Each sandbox of a nest has its own, and all
 * that are around a connection count.
 */
#pragma once

#include "emulation/net/dns/names.h"

struct route;

struct site {
	struct net_rule rule;
	enum {
		SITE_OF_SECRET, /* takes nothing away, so nothing is gained by getting round it */
		SITE_OF_ALLOW_RULE,
		SITE_OF_DENY_RULE,
	} kind;
};

struct sites {
	struct site *items;
	size_t count;
	/* Gives copies of both sockets to the gateway. */
	int (*hand_over)(struct network *network, int guest_fd, int host_fd, const struct route *route);
	size_t open_connections; /* that the gateway has. Whoever sets `hand_over` counts them */

	struct endpoint
		*servers; /* a ring of the addresses that ruled names have had, each with its site's port */
	size_t server_count;
};

/* Takes over `items`. */
void sites_set(struct network *network, struct site *items, size_t count);
void sites_destroy(struct network *network);

/* Whether a connection belongs to the gateway. */
bool sites_take(const struct network *network, const struct route *route);
/* Whether any has an HTTP rule. */
bool sites_have_rules(const struct network *network);
/* Whether the route's host has one, for whichever port. */
bool sites_rule_host(const struct network *network, const struct route *route);
/* Whether the route leads to such a host at a port that the rules neither cover nor leave open. */
bool sites_shut_port(const struct network *network, const struct route *route);

/* Brings up to date the addresses of the names that have rules. Its owner sets the first two fields. */
struct site_lookup {
	struct network *network;
	void (*done)(struct site_lookup *lookup);

	size_t next;
	struct name_waiter waiter;
};

/* Returns false if `done` will be called later. To cancel that, stop its waiter. */
bool sites_look_up(struct site_lookup *lookup);
/*
 * After that. Whether the real address `ip`, to which the route leads, is that of another host's server,
 * whose rules a request could escape there.
 */
bool sites_share_server(struct network *network, const struct route *route, struct ip ip);
