#include "emulation/net/outside/new_rules.h"

#include "emulation/net/outside/flows.h"
#include "emulation/net/outside/outbound.h"
#include "emulation/net/outside/relay.h"
#include "emulation/net/outside/sites.h"

void egress_inherit(struct egress_config *config, const struct egress_config *outer)
{
	struct net_rules *rules = &config->rules;
	rules->denied_count -= config->inherited_count;
	config->inherited_count = outer->rules.denied_count;
	for (size_t i = 0; i < outer->rules.denied_count; i++)
		APPEND(rules->denied, rules->denied_count) = outer->rules.denied[i];
	free(TAKE(rules->pins));
	rules->pin_count = 0;
	for (size_t i = 0; i < outer->rules.pin_count; i++)
		APPEND(rules->pins, rules->pin_count) = outer->rules.pins[i];
	config->resolver = outer->resolver;
	proxy_free(&config->proxy);
	config->proxy = proxy_copy(&outer->proxy);
}

void egress_replace(struct egress_config *config, struct egress_config *next)
{
	const struct net_rules *old = &config->rules;
	for (size_t i = old->allowed_count - config->granted_count; i < old->allowed_count; i++)
		APPEND(next->rules.allowed, next->rules.allowed_count) = old->allowed[i];
	next->granted_count = config->granted_count;
	egress_config_free(config);
	*config = *next;
	*next = (struct egress_config){0};
}

static bool knows_servers_of_sites(struct network *network)
{
	struct site_lookup lookup = {.network = network};
	const bool knows = sites_look_up(&lookup);
	name_stop_waiting(&lookup.waiter);
	return knows;
}

/* Parents come first, since each child copies from its own. */
static void enforce(struct sandbox *sandbox, bool has_new_http_rules)
{
	struct network *network = network_of(sandbox);
	if (sandbox->parent)
		egress_inherit(&network->egress, &network_of(sandbox->parent)->egress);
	names_expire(network);
	/* Until a ruled name is resolved, any connection may be to its server, and a way round its rules. */
	const bool refuses_all = has_new_http_rules && !knows_servers_of_sites(network);
	relays_cut_refused(network, refuses_all);
	struct socket *socket;
	DL_FOREACH(network->sockets, socket) {
		outbound_note_new_rules(socket, refuses_all);
		flows_cut_refused(socket, refuses_all);
	}
}

void network_change_egress(struct sandbox *sandbox, struct egress_config *next, bool has_new_http_rules)
{
	egress_replace(&network_of(sandbox)->egress, next);
	FOR_EACH_IN_TREE(member, sandbox)
		enforce(member, has_new_http_rules);
}
