#include "emulation/net/outside/egress.h"

#include <ifaddrs.h>

#include "base/clock.h"
#include "emulation/core/events.h"
#include "emulation/net/bindings.h"
#include "emulation/net/outside/sites.h"

#define HOST_ADDRESSES_MEMORY_MS 1000
#define MICROSECONDS 1000000
#define NOT_ALLOWED_AROUND "not allowed in the sandbox around this one"

/* An event, with room for its text. Do not copy it. */
struct report {
	struct event event;
	char target[MAX_HOST_NAME + sizeof(":65535")];
	struct short_text address;
};

static void describe(struct report *report, const struct route *route)
{
	const char *name = route_name(route);
	report->address = ip_text(route->endpoint.ip);
	if (name)
		stpcpy(stpcpy(stpcpy(report->target, name), ":"), decimal(route->endpoint.port).text);
	else
		strcpy(report->target, endpoint_text(route->endpoint).text);
	report->event = (struct event){.kind = EVENT_CONNECT,
				       .pid = route->pid,
				       .target = report->target,
				       .host = name ?: report->address.text,
				       .port = route->endpoint.port};
}

/* `rule` is what --allow-net would have to say, or NULL. */
static void mark_denied(struct event *event, const char *why, const char *rule)
{
	event->denied = true;
	event->why = why;
	event->flag = rule ? "--allow-net" : NULL;
	event->flag_value = rule;
}

int egress_refuse(struct network *network, const struct route *route, const char *why)
{
	struct report report;
	describe(&report, route);
	mark_denied(&report.event, why, NULL);
	event_tell(network->sandbox, &report.event);
	return -EACCES;
}

struct route route_to(const struct network *network, struct endpoint endpoint, pid_t pid)
{
	const struct name *name = name_at(network, endpoint.ip);
	return (struct route){endpoint, name ? name->host : (struct host_name){""}, pid};
}

static bool list_host_addresses(struct network *network)
{
	struct ifaddrs *list;
	if (getifaddrs(&list) < 0)
		return false;
	free(TAKE(network->host_addresses));
	network->host_address_count = 0;
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next)
		if (entry->ifa_addr &&
		    (entry->ifa_addr->sa_family == AF_INET || entry->ifa_addr->sa_family == AF_INET6))
			APPEND(network->host_addresses, network->host_address_count) =
				endpoint_from_address(entry->ifa_addr).ip;
	freeifaddrs(list);
	network->host_addresses_due_ms = monotonic_ms() + HOST_ADDRESSES_MEMORY_MS;
	return true;
}

/* If the host will not say, any address may be its own. */
static bool is_host_address(struct network *network, struct ip ip)
{
	if (network->host_addresses_due_ms <= monotonic_ms() && !list_host_addresses(network))
		return true;
	for (size_t i = 0; i < network->host_address_count; i++)
		if (ip_equal(network->host_addresses[i], ip) ||
		    ip_equal(network->host_addresses[i], ip_unwrapped(ip)))
			return true;
	return false;
}

/* A parent that has no network yet has no rules either, and so allows nothing. */
static struct network *network_around(const struct network *network)
{
	struct sandbox *parent = network->sandbox->parent;
	return parent ? network_of(parent) : NULL;
}

bool egress_allows_address(struct network *network, const char *name, struct endpoint endpoint)
{
	struct network *outer = network_around(network);
	if (outer && !egress_allows_address(outer, name, endpoint))
		return false;
	const struct net_rules *rules = &network->egress.rules;
	struct destination destination = {.name = name, .ip = endpoint.ip, .port = endpoint.port};
	if (!rules_allow_destination(rules, destination))
		return false;
	/* The host is asked for its addresses only where the answer matters. */
	destination.is_host_address = true;
	return rules_allow_destination(rules, destination) || !is_host_address(network, endpoint.ip);
}

static bool is_allowed_around(const struct network *network, const struct route *route)
{
	struct network *outer = network_around(network);
	return !outer || egress_allows(outer, route);
}

bool egress_allows(struct network *network, const struct route *route)
{
	const char *name = route_name(route);
	if (!is_allowed_around(network, route))
		return false;
	return name ? rules_allow_name(&network->egress.rules, name, route->endpoint.port)
		    : egress_allows_address(network, NULL, route->endpoint);
}

static bool is_denied_by_rule(const struct network *network, const struct route *route)
{
	const struct net_rules *rules = &network->egress.rules;
	const char *name = route_name(route);
	return name ? rules_deny_name(rules, name, route->endpoint.port)
		    : rules_deny_address(rules, route->endpoint);
}

static void grant(struct network *network, const struct route *route)
{
	struct net_rules *rules = &network->egress.rules;
	network->egress.granted_count++;
	APPEND(rules->allowed, rules->allowed_count) = (struct net_rule){
		.kind = route_name(route) ? RULE_NAME : RULE_RANGE,
		.name = route->name,
		.range = {route->endpoint.ip, 128},
		.port = route->endpoint.port,
	};
}

int egress_admit(struct network *network, const struct route *route, bool may_ask)
{
	if (is_denied_by_rule(network, route))
		return egress_refuse(network, route, "denied by --deny-net");
	if (!is_allowed_around(network, route))
		return egress_refuse(network, route, NOT_ALLOWED_AROUND);
	struct report report;
	describe(&report, route);
	if (egress_allows(network, route) && sites_shut_port(network, route))
		return egress_refuse(network, route, "its host has HTTP rules, and this port has none");
	if (!egress_allows(network, route)) {
		struct event denial = report.event;
		mark_denied(&denial, "not allowed", report.target);
		/* A rule with port 0 would be one for every port. */
		enum answer answer =
			may_ask && route->endpoint.port ? event_ask(network->sandbox, &denial) : ANSWER_NO;
		if (answer == ANSWER_PENDING)
			return -EINPROGRESS;
		if (answer == ANSWER_YES)
			grant(network, route);
		else
			report.event = denial;
	}
	return event_tell(network->sandbox, &report.event) && !report.event.denied ? 0 : -EACCES;
}

static bool is_lookup_allowed_around(const struct network *network, const char *name)
{
	const struct network *outer = network_around(network);
	return !outer ||
	       (rules_allow_lookup(&outer->egress.rules, name) && is_lookup_allowed_around(outer, name));
}

enum lookup_verdict egress_admit_lookup(struct network *network, pid_t pid, const char *name)
{
	const struct egress_config *config = &network->egress;
	struct event event = {.kind = EVENT_DNS, .pid = pid, .target = name, .host = name};
	const bool is_allowed_outside = is_lookup_allowed_around(network, name);
	const bool is_allowed = is_allowed_outside && rules_allow_lookup(&config->rules, name);
	if (rules_deny_name(&config->rules, name, 0))
		mark_denied(&event, "denied by --deny-net", NULL);
	else if (!is_allowed && !events_await_connection(network->sandbox, name))
		mark_denied(&event, is_allowed_outside ? "not allowed" : NOT_ALLOWED_AROUND,
			    is_allowed_outside ? name : NULL);
	if (!event_tell(network->sandbox, &event) || event.denied)
		return LOOKUP_DENIED;
	bool uses_proxy = config->proxy.port && !rules_pin_name(&config->rules, name);
	return is_allowed && !uses_proxy ? LOOKUP_NOW : LOOKUP_LATER;
}

int egress_choose_addresses(struct network *network, const struct route *route, const struct name *name,
			    struct address_list *list)
{
	list->count = 0;
	for (size_t i = 0; i < name->address_count; i++)
		if (egress_allows_address(network, name->host.text,
					  (struct endpoint){name->addresses[i], route->endpoint.port}))
			list->items[list->count++] = name->addresses[i];
	if (list->count || !name->address_count)
		return 0;

	struct endpoint refused = {name->addresses[0], route->endpoint.port};
	if (rules_deny_address(&network->egress.rules, refused))
		return egress_refuse(network, route, "its address is denied by --deny-net");
	struct report report;
	struct short_text rule = endpoint_text(refused);
	describe(&report, route);
	mark_denied(&report.event, "it leads to a private address", rule.text);
	event_tell(network->sandbox, &report.event);
	return -EACCES;
}

int egress_check_servers(struct network *network, const struct route *route, const struct address_list *list)
{
	bool is_shared = false;
	for (size_t i = 0; i < list->count; i++)
		is_shared |= sites_share_server(network, route, list->items[i]);
	return is_shared ? egress_refuse(network, route,
					 "it may share its server with a host that has HTTP rules, so it "
					 "needs one too")
			 : 0;
}

static bool opens_loopback(const struct network *network, struct endpoint destination)
{
	for (const struct network *level = network; level; level = network_around(level))
		if (!rules_open_loopback(&level->egress.rules, destination))
			return false;
	return true;
}

bool egress_leads_to_host(struct network *network, int type, struct endpoint destination)
{
	return opens_loopback(network, destination) && !port_has_server(network, type, destination.port);
}

bool egress_still_allows(struct network *network, const struct route *route, struct ip ip)
{
	const char *name = route_name(route);
	return egress_allows_address(network, name, (struct endpoint){ip, route->endpoint.port}) &&
	       (name || !ip_is_loopback(ip) || opens_loopback(network, route->endpoint)) &&
	       !sites_shut_port(network, route) && !sites_share_server(network, route, ip);
}

bool egress_uses_proxy(const struct network *network, const struct route *route)
{
	const struct egress_config *config = &network->egress;
	const char *name = route_name(route);
	return !(name && rules_pin_name(&config->rules, name)) && !ip_is_loopback(route->endpoint.ip) &&
	       proxy_is_for(&config->proxy, name, route->endpoint);
}

bool egress_checks_claims(const struct network *network, const struct route *route)
{
	const struct net_rules *rules = &network->egress.rules;
	const struct network *outer = network_around(network);
	if (sites_have_rules(network) || (outer && egress_checks_claims(outer, route)))
		return true;
	return route_name(route) ? rules_restrict_names(rules, route->endpoint.port)
				 : rules_deny_some_name(rules, route->endpoint.port);
}

bool egress_allows_claim(struct network *network, const struct route *route, const char *host)
{
	struct route claim = {.endpoint = route->endpoint, .pid = route->pid};
	if (ip_parse(host, &claim.endpoint.ip))
		claim = route_to(network, claim.endpoint, route->pid);
	else if (!host_name_parse(host, &claim.name))
		return !egress_refuse(network, route, "the stream asks for something that is no host name");
	if (is_denied_by_rule(network, &claim))
		return !egress_refuse(network, &claim, "denied by --deny-net");
	const bool is_own_host =
		route_name(route) ? streq(claim.name.text, route->name.text)
				  : !route_name(&claim) && ip_equal(claim.endpoint.ip, route->endpoint.ip);
	if (!is_own_host && sites_rule_host(network, &claim))
		return !egress_refuse(network, &claim,
				      "it has HTTP rules, and was asked for on a connection to another host");
	/* A rule for an address allows whatever is served there. */
	if (!route_name(route) || egress_allows(network, &claim))
		return true;
	struct report report;
	describe(&report, &claim);
	mark_denied(&report.event, "asked for on a connection to another name", report.target);
	event_tell(network->sandbox, &report.event);
	return false;
}

/* Up to a second's worth of turns may be taken at once. */
int egress_take_turn(struct network *network, unsigned limit_ms)
{
	struct network *outer = network_around(network);
	int outer_delay_ms = outer ? egress_take_turn(outer, limit_ms) : 0;
	if (outer_delay_ms < 0 || !network->egress.rate)
		return outer_delay_ms;
	uint64_t now = monotonic_ms() * 1000;
	uint64_t next = MAX(network->next_turn_us, now) + MICROSECONDS / network->egress.rate;
	uint64_t delay_ms = next > now + MICROSECONDS ? (next - now - MICROSECONDS + 999) / 1000 : 0;
	if (delay_ms > limit_ms)
		return -EAGAIN;
	network->next_turn_us = next;
	return MAX((int)delay_ms, outer_delay_ms);
}
