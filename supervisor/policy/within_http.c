/* A policy may use only the ceiling's secrets, and must hold each host to the ceiling's HTTP rules. */
#include "supervisor/policy/http_options.h"
#include "supervisor/policy/within.h"

/* With no name, any. */
static bool has_secret(const Trapbox__Policy *policy, const char *name, const struct net_rule *site)
{
	for (size_t i = 0; i < policy->n_secret; i++) {
		const struct secret_rule rule = secret_rule_of(policy->secret[i]);
		if ((!name || streq(rule.name, name)) && net_rule_covers(&rule.site, site))
			return true;
	}
	return false;
}

static bool sites_meet(struct net_rule a, struct net_rule b)
{
	if (a.port && b.port && a.port != b.port)
		return false;
	a.port = b.port = 0;
	return net_rule_covers(&a, &b) || net_rule_covers(&b, &a);
}

static bool any_covers(char *const *rules, size_t count, const struct http_rule *inner)
{
	for (size_t i = 0; i < count; i++) {
		const struct http_rule outer = http_rule_of(rules[i]);
		if (http_rule_covers(&outer, inner))
			return true;
	}
	return false;
}

/* Whether every request to `site` needs one of the policy's --allow-http rules. */
static bool restricts(const Trapbox__Policy *policy, struct net_rule site)
{
	for (size_t i = 0; i < policy->n_allow_http; i++) {
		const struct http_rule rule = http_rule_of(policy->allow_http[i]);
		if (net_rule_covers(&rule.site, &site))
			return true;
	}
	return false;
}

static bool has_rule_near(const Trapbox__Policy *policy, struct net_rule site)
{
	site.port = 0;
	for (size_t i = 0; i < policy->n_allow_http; i++)
		if (sites_meet(http_rule_of(policy->allow_http[i]).site, site))
			return true;
	return false;
}

static bool reaches(const Trapbox__Policy *policy, struct net_rule site)
{
	struct net_rule allowed;
	for (size_t i = 0; i < policy->n_allow_net; i++)
		if (!net_rule_parse(policy->allow_net[i], &allowed) && sites_meet(allowed, site))
			return true;
	return false;
}

/* A rule by which the policy lets requests reach `site` with no --allow-http rule to hold them, or NULL. */
static const char *find_open_way(const Trapbox__Policy *policy, struct net_rule site)
{
	for (size_t i = 0; i < policy->n_allow_net; i++) {
		struct net_rule allowed;
		net_rule_parse(policy->allow_net[i], &allowed);
		struct net_rule shared = net_rule_covers(&site, &allowed) ? allowed : site;
		shared.port = shared.port ?: allowed.port;
		if (sites_meet(allowed, site) && !restricts(policy, shared))
			return policy->allow_net[i];
	}
	return NULL;
}

/*
 * Another name or an address may lead to the same server. That way is shut if the host has a rule, or if the
 * gateway holds each connection to its own name.
 */
static const char *find_side_way(const Trapbox__Policy *policy, struct net_rule site)
{
	if (has_rule_near(policy, site))
		return NULL;
	for (size_t i = 0; i < policy->n_allow_net; i++) {
		struct net_rule allowed;
		net_rule_parse(policy->allow_net[i], &allowed);
		if (!restricts(policy, allowed) && !has_secret(policy, NULL, &allowed))
			return policy->allow_net[i];
	}
	return NULL;
}

/* A host with an HTTP rule keeps its other ports shut, unless a rule names both it and the port. */
static void check_other_ports(const Trapbox__Policy *policy, const Trapbox__Policy *ceiling,
			      struct strings *excess)
{
	const struct strings named = {ceiling->allow_net, ceiling->n_allow_net};
	for (size_t i = 0; i < policy->n_allow_net; i++) {
		struct net_rule allowed;
		net_rule_parse(policy->allow_net[i], &allowed);
		if (allowed.port && allowed.kind == RULE_NAME && has_rule_near(ceiling, allowed) &&
		    !restricts(ceiling, allowed) && !strings_contain(&named, policy->allow_net[i]))
			strings_add_owned(
				excess, xprintf("allow-net %s is another port of a host that has HTTP rules "
						"in the ceiling",
						policy->allow_net[i]));
	}
}

void http_find_excess(const Trapbox__Policy *policy, const Trapbox__Policy *ceiling, struct strings *excess)
{
	for (size_t i = 0; i < policy->n_secret; i++) {
		const struct secret_rule secret = secret_rule_of(policy->secret[i]);
		if (!has_secret(ceiling, secret.name, &secret.site))
			strings_add_owned(excess,
					  xprintf("secret %s is not in the ceiling", policy->secret[i]));
	}
	for (size_t i = 0; i < policy->n_allow_http; i++) {
		const struct http_rule rule = http_rule_of(policy->allow_http[i]);
		if (has_rule_near(ceiling, rule.site) &&
		    !any_covers(ceiling->allow_http, ceiling->n_allow_http, &rule))
			strings_add_owned(excess, xprintf("allow-http %s is not in the ceiling",
							  policy->allow_http[i]));
	}
	for (size_t i = 0; i < ceiling->n_allow_http; i++) {
		const struct net_rule site = http_rule_of(ceiling->allow_http[i]).site;
		const char *way = find_open_way(policy, site) ?: find_side_way(policy, site);
		if (way)
			strings_add_owned(excess,
					  xprintf("allow-http %s is missing, so any request could reach that "
						  "host by %s",
						  ceiling->allow_http[i], way));
	}
	for (size_t i = 0; i < ceiling->n_deny_http; i++) {
		const struct http_rule rule = http_rule_of(ceiling->deny_http[i]);
		if (!any_covers(policy->deny_http, policy->n_deny_http, &rule) &&
		    (reaches(policy, rule.site) || find_side_way(policy, rule.site)))
			strings_add_owned(excess, xprintf("deny-http %s is missing", ceiling->deny_http[i]));
	}
	check_other_ports(policy, ceiling, excess);
}

bool http_rule_is_missed(const Trapbox__Policy *policy, const char *rule)
{
	AUTO_POLICY Trapbox__Policy *whole = policy_with_http_hosts(policy);
	return find_open_way(whole, http_rule_of(rule).site);
}
