#include "emulation/net/outside/sites.h"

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

static bool has_fixed_name(const struct site *site)
{
	return site->kind != SITE_OF_SECRET && site->rule.kind == RULE_NAME;
}

static void on_resolved(struct name_waiter *waiter, const struct name *name UNUSED)
{
	struct site_lookup *lookup = CONTAINER_OF(waiter, struct site_lookup, waiter);
	if (sites_look_up(lookup))
		lookup->done(lookup);
}

bool sites_look_up(struct site_lookup *lookup)
{
	size_t position = 0;
	lookup->waiter.done = on_resolved;
	FOR_EACH_LEVEL(level, lookup->network)
	FOR_EACH_SITE(site, level)
	{
		if (position++ < lookup->next || !has_fixed_name(site))
			continue;
		lookup->next = position;
		if (!name_resolve(name_intern(level, &site->rule.name), &lookup->waiter))
			return false;
	}
	return true;
}

static void remember(struct sites *sites, struct endpoint server)
{
	for (size_t i = 0; i < MIN(sites->server_count, MAX_SERVERS); i++)
		if (endpoint_equal(sites->servers[i], server))
			return;
	sites->servers = sites->servers ?: xresize(NULL, MAX_SERVERS, sizeof(server));
	sites->servers[sites->server_count++ % MAX_SERVERS] = server;
}

/* A name's addresses change, and the old ones may go on serving it. */
static void remember_servers(struct network *level, const struct route *route, struct ip ip)
{
	const struct net_rules *rules = &level->egress.rules;
	FOR_EACH_SITE(site, level)
	{
		if (site->kind == SITE_OF_SECRET)
			continue;
		if (rules_host(site, route) || site->rule.kind == RULE_RANGE)
			remember(
				level->sites,
				(struct endpoint){site->rule.kind == RULE_RANGE ? site->rule.range.first : ip,
						  site->rule.port});
		for (size_t i = 0; i < rules->pin_count; i++)
			if (net_rule_matches(&site->rule, rules->pins[i].name.text,
					     (struct endpoint){.port = site->rule.port}))
				remember(level->sites, (struct endpoint){rules->pins[i].ip, site->rule.port});
		const struct name *name = has_fixed_name(site) ? name_intern(level, &site->rule.name) : NULL;
		for (size_t i = 0; name && i < name->address_count; i++)
			remember(level->sites, (struct endpoint){name->addresses[i], site->rule.port});
	}
}

static bool is_at_server(const struct network *level, const struct route *route, struct ip ip)
{
	const uint16_t port = route->endpoint.port;
	for (size_t i = 0; i < MIN(level->sites->server_count, MAX_SERVERS); i++) {
		const struct endpoint *server = &level->sites->servers[i];
		const bool is_its_port =
			server->port ? port == server->port : port == HTTP_PORT || port == HTTPS_PORT;
		if (ip_equal(ip_unwrapped(server->ip), ip_unwrapped(ip)) &&
		    (is_its_port || !is_spelled_out(level, route)))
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
		remember_servers(level, route, ip);
		/* The gateway holds what it takes to the route's own name. A child's sites excuse nothing
		 * here. */
		if (!sites_take(level, route) && is_at_server(level, route, ip))
			return true;
	}
	return false;
}
