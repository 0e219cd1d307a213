#include "supervisor/nesting/ceiling.h"

#include "base/message.h"
#include "emulation/limits/usage.h"
#include "emulation/net/state.h"
#include "supervisor/limits.h"
#include "supervisor/policy/network_options.h"
#include "supervisor/policy/options.h"

static bool has_cover(const struct net_rules *outer, const struct net_rule *rule)
{
	for (size_t i = 0; i < outer->allowed_count; i++)
		if (net_rule_covers(&outer->allowed[i], rule))
			return true;
	return false;
}

static bool has_pin(const struct net_rules *outer, const struct pinned_name *pin)
{
	for (size_t i = 0; i < outer->pin_count; i++)
		if (streq(outer->pins[i].name.text, pin->name.text) && ip_equal(outer->pins[i].ip, pin->ip))
			return true;
	return false;
}

static int check_rules(const struct net_rules *outer, const struct net_rules *rules,
		       const Trapbox__Policy *policy)
{
	for (size_t i = 0; i < rules->allowed_count; i++)
		if (!has_cover(outer, &rules->allowed[i]))
			return report_error("--allow-net %s: more than the sandbox around this one allows",
					    policy->allow_net[i]);
	for (size_t i = 0; i < rules->pin_count; i++)
		if (!has_pin(outer, &rules->pins[i]))
			return report_error("--add-host %s: the sandbox around this one does not have that "
					    "address for it",
					    policy->add_host[i]);
	return 0;
}

/* Names mean to the child what they mean to the parent, and what the parent denies stays denied. */
static void inherit(struct egress_config *config, const struct egress_config *outer)
{
	struct net_rules *rules = &config->rules;
	for (size_t i = 0; i < outer->rules.denied_count; i++)
		APPEND(rules->denied, rules->denied_count) = outer->rules.denied[i];
	free(TAKE(rules->pins));
	rules->pin_count = 0;
	for (size_t i = 0; i < outer->rules.pin_count; i++)
		APPEND(rules->pins, rules->pin_count) = outer->rules.pins[i];
	config->resolver = outer->resolver;
	config->proxy = proxy_copy(&outer->proxy);
}

int ceiling_configure_network(struct sandbox *child, const Trapbox__Policy *policy)
{
	static const struct egress_config closed;
	const struct network *around = child->family.parent->network;
	const struct egress_config *outer = around ? &around->egress : &closed;
	CLEANUP(egress_config_free) struct egress_config config = {0};
	int err = network_read_rules(policy, &config.rules)
			  ?: check_rules(&outer->rules, &config.rules, policy);
	if (err || !(outer->rules.allowed_count || outer->rules.denied_count || config.rules.denied_count))
		return err;
	config.rate = policy->has_net_rate && policy->net_rate != POLICY_UNLIMITED ? policy->net_rate : 0;
	inherit(&config, outer);
	network_set_egress(child, &config);
	return 0;
}

static int report_excess(enum limit limit, uint64_t asked, uint64_t most)
{
	const struct policy_option *option = option_named(limit_option(limit));
	AUTO_FREE char *asked_text =
		option_format(option, (struct policy_value){.number = asked ?: POLICY_UNLIMITED});
	AUTO_FREE char *most_text = option_format(option, (struct policy_value){.number = most});
	return report_error("--%s %s: more than the sandbox around this one has, which is %s", option->name,
			    asked_text, most_text);
}

int ceiling_configure_limits(struct sandbox *child, const Trapbox__Policy *policy, unsigned named)
{
	struct sandbox *parent = child->family.parent;
	/* So that the default is half of the parent's. */
	child->limits.host_memory = sandbox_memory_total(parent);
	int err = limits_configure(child, policy);
	for (enum limit limit = 0; !err && limit < LIMIT_COUNT; limit++) {
		uint64_t *value = &child->limits.values[limit], most = 0;
		FOR_SELF_AND_ANCESTORS(sandbox, parent)
			most = most ?: sandbox->limits.values[limit];
		if (!most || (*value && *value <= most))
			continue;
		if (named >> limit & 1)
			return report_excess(limit, *value, most);
		/* These three end the parent, and so the child, no later than they would the child. */
		bool runs_out_sooner =
			limit == LIMIT_TIMEOUT || limit == LIMIT_CPU_TIME || limit == LIMIT_OUTPUT;
		/* And these two are inherited as they are, perhaps lowered since. */
		bool is_kernels = limit == LIMIT_FILES || limit == LIMIT_STACK;
		bool would_end_parent = *value && (limit == LIMIT_MEMORY || limit == LIMIT_DISK);
		*value = runs_out_sooner || is_kernels ? 0 : would_end_parent ? MAX(most / 2, 1) : most;
	}
	child->limits.measures_peak |= parent->limits.measures_peak;
	return err;
}
