/* Each rule that allows must lie inside one of the ceiling's, and each of its denials must hold or not
 * matter. */
#include "supervisor/policy/within.h"

struct parts {
	struct net_rule items[2];
	size_t count;
};

static struct parts parsed(const char *text)
{
	struct net_rule rule;
	struct parts parts;
	if (net_rule_parse(text, &rule))
		abort(); /* the option's check has passed it */
	parts.count = net_rule_parts(&rule, parts.items);
	return parts;
}

static bool is_by_name(const struct net_rule *rule)
{
	return rule->kind == RULE_NAME || rule->kind == RULE_SUBDOMAINS;
}

static bool is_v4_range(const struct net_rule *rule)
{
	return rule->kind == RULE_RANGE && rule->range.bits >= IPV4_BITS(0) && ip_is_v4(rule->range.first);
}

static bool denial_covers(const struct net_rule *outer, const struct net_rule *inner)
{
	if (outer->port && outer->port != inner->port)
		return false;
	if (outer->kind == RULE_ANY || is_by_name(inner))
		return outer->kind == RULE_ANY || net_rule_covers(outer, inner);
	if (inner->kind != RULE_RANGE)
		return outer->kind == inner->kind;
	return outer->kind == RULE_RANGE && is_v4_range(outer) == is_v4_range(inner) &&
	       range_covers(outer->range, inner->range);
}

static bool could_meet(struct net_rule allowed, struct net_rule denied, bool has_pins)
{
	if (allowed.port && denied.port && allowed.port != denied.port)
		return false;
	allowed.port = denied.port = 0;
	if (is_by_name(&allowed) && is_by_name(&denied))
		return net_rule_covers(&allowed, &denied) || net_rule_covers(&denied, &allowed);
	if (is_v4_range(&allowed) && is_v4_range(&denied))
		return range_covers(allowed.range, denied.range) || range_covers(denied.range, allowed.range);
	/* Unless it is pinned, a name leads only to public addresses. */
	return allowed.kind == RULE_RANGE || denied.kind != RULE_RANGE || has_pins ||
	       !range_is_private(denied.range);
}

static bool could_parts_meet(struct parts allowed, struct parts denied, bool has_pins)
{
	for (size_t i = 0; i < allowed.count; i++)
		for (size_t j = 0; j < denied.count; j++)
			if (could_meet(allowed.items[i], denied.items[j], has_pins))
				return true;
	return false;
}

typedef bool cover_test(const struct net_rule *outer, const struct net_rule *inner);

static bool any_covers_part(char *const *rules, size_t count, const struct net_rule *inner,
			    cover_test *covers)
{
	for (size_t i = 0; i < count; i++) {
		struct parts outer = parsed(rules[i]);
		for (size_t j = 0; j < outer.count; j++)
			if (covers(&outer.items[j], inner))
				return true;
	}
	return false;
}

static bool any_covers(char *const *rules, size_t count, const char *inner_text, cover_test *covers)
{
	struct parts inner = parsed(inner_text);
	for (size_t i = 0; i < inner.count; i++)
		if (!any_covers_part(rules, count, &inner.items[i], covers))
			return false;
	return true;
}

static void check_denial(const Trapbox__Policy *policy, const char *denial, struct strings *excess)
{
	if (any_covers(policy->deny_net, policy->n_deny_net, denial, denial_covers))
		return;
	struct parts denied = parsed(denial);
	for (size_t i = 0; i < policy->n_allow_net; i++) {
		if (could_parts_meet(parsed(policy->allow_net[i]), denied, policy->n_add_host)) {
			strings_add_owned(excess,
					  xprintf("deny-net %s is missing, and allow-net %s could reach it",
						  denial, policy->allow_net[i]));
			return;
		}
	}
}

static bool has_pin(const Trapbox__Policy *policy, const char *text)
{
	struct pinned_name wanted, pin;
	for (size_t i = 0; i < policy->n_add_host; i++)
		if (!pinned_name_parse(text, &wanted) && !pinned_name_parse(policy->add_host[i], &pin) &&
		    streq(wanted.name.text, pin.name.text) && ip_equal(wanted.ip, pin.ip))
			return true;
	return false;
}

void network_find_excess(const Trapbox__Policy *policy, const Trapbox__Policy *ceiling,
			 struct strings *excess)
{
	for (size_t i = 0; i < policy->n_allow_net; i++)
		if (!any_covers(ceiling->allow_net, ceiling->n_allow_net, policy->allow_net[i],
				net_rule_covers))
			strings_add_owned(
				excess, xprintf("allow-net %s is not in the ceiling", policy->allow_net[i]));
	for (size_t i = 0; i < ceiling->n_deny_net; i++)
		check_denial(policy, ceiling->deny_net[i], excess);
	for (size_t i = 0; i < policy->n_add_host; i++)
		if (!has_pin(ceiling, policy->add_host[i]))
			strings_add_owned(excess,
					  xprintf("add-host %s is not in the ceiling", policy->add_host[i]));
}
