/* Applies the rules to what guests try to reach, and tells the sandbox's observer. */
#pragma once

#include "emulation/net/dns/names.h"

/* Where a guest wants to go. */
struct route {
	struct endpoint endpoint; /* as the guest gave it */
	struct host_name name;    /* that the address stands for; empty if it is a real one */
	pid_t pid;
};

struct route route_to(const struct network *network, struct endpoint endpoint, pid_t pid);

static inline const char *route_name(const struct route *route)
{
	return route->name.text[0] ? route->name.text : NULL;
}

enum lookup_verdict {
	LOOKUP_DENIED,
	LOOKUP_NOW,
	LOOKUP_LATER, /* the proxy resolves it, or the user is yet to be asked */
};

enum lookup_verdict egress_admit_lookup(struct network *network, pid_t pid, const char *name);

/* Decides, and tells nobody. */
bool egress_allows(struct network *network, const struct route *route);
/* The same for the very address that is about to be used. `name` led to it, or is NULL. */
bool egress_allows_address(struct network *network, const char *name, struct endpoint endpoint);
/* For what was admitted under earlier rules, and has led to the real address `ip`. */
bool egress_still_allows(struct network *network, const struct route *route, struct ip ip);
#define CUT_BY_UPDATE "cut by an update"
/* 0 or EACCES; with `may_ask`, also EINPROGRESS while the user is being asked. */
int egress_admit(struct network *network, const struct route *route, bool may_ask);
/* Tells of a denial that no flag would lift, and returns EACCES. */
int egress_refuse(struct network *network, const struct route *route, const char *why);

struct address_list {
	struct ip items[MAX_ADDRESSES_OF_NAME];
	size_t count;
};

/* Those of a resolved name's addresses that may be used. EACCES if it has some, but none of them may. */
int egress_choose_addresses(struct network *network, const struct route *route, const struct name *name,
			    struct address_list *list);
/* After sites_look_up(). EACCES if one of these real addresses is a way round another host's HTTP rules. */
int egress_check_servers(struct network *network, const struct route *route, const struct address_list *list);

/* Whether what is sent to one of the guest's own addresses goes to the host's instead. `type` is the
 * socket's. */
bool egress_leads_to_host(struct network *network, int type, struct endpoint destination);
bool egress_uses_proxy(const struct network *network, const struct route *route);
/* Whether the names in the stream need egress_allows_claim(). */
bool egress_checks_claims(const struct network *network, const struct route *route);
/* Whether a server may be asked for `host`, a name or an address, in a TLS hello or an HTTP request. */
bool egress_allows_claim(struct network *network, const struct route *route, const char *host);

/* Takes a turn under --net-rate, and returns the milliseconds until it comes. EAGAIN if that is over
 * `limit_ms`. */
int egress_take_turn(struct network *network, unsigned limit_ms);
