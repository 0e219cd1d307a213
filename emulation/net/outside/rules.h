/*
 * Which names and addresses outside the sandbox a guest may reach. These functions only decide: they open no
 * socket and look nothing up. A `struct net_rules` owns its arrays; a rule or a pin is a plain value.
 */
#pragma once

#include "emulation/net/address.h"

#define MAX_HOST_NAME 253

/* In lower case, with no final dot. */
struct host_name {
	char text[MAX_HOST_NAME + 1];
};

struct net_rule {
	enum {
		RULE_NAME,
		RULE_SUBDOMAINS,
		RULE_RANGE,
		RULE_PUBLIC,
		RULE_ANY, /* "*": denies everything, but allows no more than `public` */
	} kind;
	struct host_name name;
	struct ip_range range;
	uint16_t port; /* 0 for all */
};

struct pinned_name {
	struct host_name name;
	struct ip ip;
};

struct net_rules {
	struct net_rule *allowed, *denied;
	size_t allowed_count, denied_count;
	struct pinned_name *pins;
	size_t pin_count;
};

/* Where a connection would go. */
struct destination {
	const char *name; /* that led to `ip`, or NULL */
	struct ip ip;
	uint16_t port;
	bool is_host_address; /* `ip` belongs to one of the host's interfaces */
};

/* False for anything but a host name, such as an address in any of the spellings that inet_aton takes. */
bool host_name_parse(const char *text, struct host_name *name);
/* These return NULL, or what is wrong with the text. */
const char *net_rule_parse(const char *text, struct net_rule *rule);
const char *pinned_name_parse(const char *text, struct pinned_name *pin);
/* "localhost" and the names below it stand for 127.0.0.1 and ::1. Any other rule is its own one part. */
size_t net_rule_parts(const struct net_rule *rule, struct net_rule parts[2]);
bool is_localhost(const char *name);
void net_rules_free(struct net_rules *rules);

/* Whether the rule speaks of this name or, with no name, of this address. */
bool net_rule_matches(const struct net_rule *rule, const char *name, struct endpoint endpoint);
/* Whether, as rules that allow, `outer` grants all that `inner` does. */
bool net_rule_covers(const struct net_rule *outer, const struct net_rule *inner);

bool rules_pin_name(const struct net_rules *rules, const char *name);
/* With no `ip`, to any. */
bool rules_pin_name_to(const struct net_rules *rules, const char *name, const struct ip *ip);
/* Whether the name may be looked up: some port of it is allowed. */
bool rules_allow_lookup(const struct net_rules *rules, const char *name);
bool rules_deny_name(const struct net_rules *rules, const char *name, uint16_t port);
bool rules_deny_address(const struct net_rules *rules, struct endpoint endpoint);
/* As far as can be told before the name is resolved. */
bool rules_allow_name(const struct net_rules *rules, const char *name, uint16_t port);
/* The last word, on the very address that is about to be used. */
bool rules_allow_destination(const struct net_rules *rules, struct destination destination);
/* Whether this port of the guest's loopback may lead to the host's. That takes a rule with a port. */
bool rules_open_loopback(const struct net_rules *rules, struct endpoint endpoint);
bool rules_deny_some_name(const struct net_rules *rules, uint16_t port);
/* Whether some name is not allowed on this port, so that the names in a stream need to be looked at. */
bool rules_restrict_names(const struct net_rules *rules, uint16_t port);
