#include "emulation/net/outside/sites.h"

#include "base/clock.h"
#include "emulation/net/outside/egress.h"

#define MAX_SERVERS 1024
#define HTTP_PORT 80
#define HTTPS_PORT 443

#define FOR_EACH_LEVEL(level, network) for (typeof(network) level = (network); level; level = around(level))
#define FOR_EACH_SITE(site, level)                                                    \
	for (const struct site *site = (level)->sites ? (level)->sites->items : NULL; \
	     site && site < (level)->sites->items + (level)->sites->count; site++)

static struct network *around(const struct network *network)
{
	struct sandbox *parent = network->sandbox->parent;
	return parent ? network_of(parent) : NULL;
}

void sites_set(struct network *network, struct site *items, size_t count)
{
	struct sites *sites = network->sites = network->sites ?: NEW(struct sites);
	free(sites->items);
	free(TAKE(sites->servers));
	sites->server_count = 0;
	sites->items = items;
	sites->count = count;
}

void sites_destroy(struct network *network)
{
	if (network->sites)
		sites_set(network, NULL, 0);
	free(TAKE(network->sites));
}

static bool covers(const struct site *site, const struct route *route)
{
	return net_rule_matches(&site->rule, route_name(route), route->endpoint);
}

static bool rules_host(const struct site *site, const struct route *route)
{
	return site->kind != SITE_OF_SECRET &&
	       net_rule_matches(&site->rule, route_name(route),
				(struct endpoint){route->endpoint.ip, site->rule.port});
}

bool sites_take(const struct network *network, const struct route *route)
{
	FOR_EACH_LEVEL(level, network)
	FOR_EACH_SITE(site, level)
	if (covers(site, route))
		return true;
	return false;
}

bool sites_have_rules(const struct network *network)
{
	FOR_EACH_LEVEL(level, network)
	FOR_EACH_SITE(site, level)
	if (site->kind != SITE_OF_SECRET)
		return true;
	return false;
}

bool sites_rule_host(const struct network *network, const struct route *route)
{
	FOR_EACH_LEVEL(level, network)
	FOR_EACH_SITE(site, level)
	if (rules_host(site, route))
		return true;
	return false;
}

/* Whether the user has written this very host and port, and so means them to be open. */
static bool is_spelled_out(const struct network *level, const struct route *route)
{
	const struct net_rules *rules = &level->egress.rules;
	for (size_t i = 0; i < rules->allowed_count; i++) {
		const struct net_rule *rule = &rules->allowed[i];
		if (rule->port &&
		    (rule->kind == RULE_NAME || (rule->kind == RULE_RANGE && rule->range.bits == 128)) &&
		    net_rule_matches(rule, route_name(route), route->endpoint))
			return true;
	}
	return false;
}

bool sites_shut_port(const struct network *network, const struct route *route)
{
	FOR_EACH_LEVEL(level, network)
	{
		unsigned of_host = 0, of_port = 0;
		FOR_EACH_SITE(site, level)
		{
			of_host |= (unsigned)rules_host(site, route) << site->kind;
			of_port |= (unsigned)covers(site, route) << site->kind;
		}
		if ((of_host & ~of_port) && !(of_port >> SITE_OF_ALLOW_RULE & 1) &&
		    !is_spelled_out(level, route))
			return true;
	}
	return false;
}

static void remember(struct sites *sites, struct endpoint server)
{
	for (size_t i = 0; i < MIN(sites->server_count, MAX_SERVERS); i++)
		if (endpoint_equal(sites->servers[i], server))
			return;
	sites->servers = sites->servers ?: xresize(NULL, MAX_SERVERS, sizeof(server));
	sites->servers[sites->server_count++ % MAX_SERVERS] = server;
}

/* A child's rule must not have a name looked up that a sandbox around it would keep from the name server. */
static struct name *name_of(struct network *owner, const struct site *site)
{
	if (site->kind == SITE_OF_SECRET || site->rule.kind != RULE_NAME)
		return NULL;
	FOR_EACH_LEVEL(level, owner)
	if (!rules_allow_lookup(&level->egress.rules, site->rule.name.text))
		return NULL;
	return name_intern(owner, &site->rule.name);
}

/* A name's addresses change, and the old ones may go on serving it. */
static void remember_servers(struct network *level)
{
	const struct net_rules *rules = &level->egress.rules;
	FOR_EACH_SITE(site, level)
	{
		const uint16_t port = site->rule.port;
		if (site->kind == SITE_OF_SECRET)
			continue;
		if (site->rule.kind == RULE_RANGE)
			remember(level->sites, (struct endpoint){site->rule.range.first, port});
		for (size_t i = 0; i < rules->pin_count; i++)
			if (net_rule_matches(&site->rule, rules->pins[i].name.text,
					     (struct endpoint){.port = port}))
				remember(level->sites, (struct endpoint){rules->pins[i].ip, port});
		const struct name *name = name_of(level, site);
		for (size_t i = 0; name && i < name->address_count; i++)
			remember(level->sites, (struct endpoint){name->addresses[i], port});
	}
}

static void on_resolved(struct name_waiter *waiter, const struct name *name UNUSED)
{
	struct site_lookup *lookup = CONTAINER_OF(waiter, struct site_lookup, waiter);
	if (sites_look_up(lookup))
		lookup->done(lookup);
}

/* A child's names are a guest's choice, so those lookups are events. */
static bool may_resolve(struct network *level, const struct name *name)
{
	return !around(level) || name->open_queries || name->expires_ms > monotonic_ms() ||
	       egress_admit_lookup(level, 0, name->host.text) != LOOKUP_DENIED;
}

bool sites_look_up(struct site_lookup *lookup)
{
	size_t position = 0;
	lookup->waiter.done = on_resolved;
	FOR_EACH_LEVEL(level, lookup->network)
	{
		remember_servers(level);
		FOR_EACH_SITE(site, level)
		{
			struct name *name = position++ < lookup->next ? NULL : name_of(level, site);
			lookup->next = MAX(lookup->next, position);
			if (name && may_resolve(level, name) && !name_resolve(name, &lookup->waiter))
				return false;
		}
	}
	return true;
}

static bool could_serve(const struct network *level, const struct route *route, uint16_t site_port)
{
	const uint16_t port = route->endpoint.port;
	return (site_port ? port == site_port : port == HTTP_PORT || port == HTTPS_PORT) ||
	       !is_spelled_out(level, route);
}

static bool is_at_server(struct network *level, const struct route *route, struct ip ip)
{
	for (size_t i = 0; i < MIN(level->sites->server_count, MAX_SERVERS); i++) {
		const struct endpoint *server = &level->sites->servers[i];
		if (ip_equal(ip_unwrapped(server->ip), ip_unwrapped(ip)) &&
		    could_serve(level, route, server->port))
			return true;
	}
	/* A guest can make a lookup fail, and then any address may be the server's. Behind a proxy they fail
	 * anyway. */
	FOR_EACH_SITE(site, level)
	{
		const struct name *name = level->egress.proxy.port ? NULL : name_of(level, site);
		if (name && name->lookup_failed && !name->address_count &&
		    could_serve(level, route, site->rule.port))
			return true;
	}
	return false;
}

bool sites_share_server(struct network *network, const struct route *route, struct ip ip)
{
	FOR_EACH_LEVEL(level, network)
	{
		if (!level->sites)
			continue;
		remember_servers(level);
		FOR_EACH_SITE(site, level)
		if (rules_host(site, route))
			remember(level->sites, (struct endpoint){ip, site->rule.port});
		/* The gateway holds what it takes to the route's own name. A child's sites excuse nothing
		 * here. */
		if (!sites_take(level, route) && is_at_server(level, route, ip))
			return true;
	}
	return false;
}
