#include "supervisor/nesting/ceiling.h"

#include "base/message.h"
#include "emulation/limits/usage.h"
#include "emulation/net/outside/new_rules.h"
#include "supervisor/policy/change.h"
#include "supervisor/policy/http_options.h"
#include "supervisor/policy/limit_options.h"
#include "supervisor/policy/network_options.h"

/* Nearly every image runs as root. Whatever lies outside it is still reached with the asker's rights. */
int ceiling_check_user(const struct sandbox *child, const struct vfs_user *asker, bool has_image)
{
	if (child->uid || asker->privileged || has_image)
		return 0;
	return report_error("--user 0: more than the sandbox around this one has, where you are user %u",
			    asker->uid);
}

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

static int check_allowed(const struct net_rules *outer, char *const *texts, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct net_rule rule, parts[2];
		for (size_t j = net_rule_parse(texts[i], &rule) ? 0 : net_rule_parts(&rule, parts); j--;)
			if (!has_cover(outer, &parts[j]))
				return report_error(
					"--allow-net %s: more than the sandbox around this one allows",
					texts[i]);
	}
	return 0;
}

static int check_http_hosts(const struct net_rules *outer, const Trapbox__Policy *policy)
{
	for (size_t i = 0; i < policy->n_allow_http; i++) {
		const struct net_rule site = http_rule_of(policy->allow_http[i]).site;
		if (site.kind == RULE_NAME && !rules_allow_lookup(outer, site.name.text))
			return report_error("--allow-http %s: more than the sandbox around this one allows",
					    policy->allow_http[i]);
	}
	return 0;
}

static int check_pins(const struct net_rules *outer, const struct net_rules *rules,
		      const Trapbox__Policy *policy)
{
	for (size_t i = 0; i < rules->pin_count; i++)
		if (!has_pin(outer, &rules->pins[i]))
			return report_error("--add-host %s: the sandbox around this one does not have that "
					    "address for it",
					    policy->add_host[i]);
	return 0;
}

static const struct egress_config *egress_around(const struct sandbox *child)
{
	static const struct egress_config closed;
	const struct network *around = network_if_any(child->parent);
	return around ? &around->egress : &closed;
}

static int read_egress(const Trapbox__Policy *policy, struct egress_config *config)
{
	config->rate = policy->has_net_rate && policy->net_rate != POLICY_UNLIMITED ? policy->net_rate : 0;
	return network_read_rules(policy, &config->rules);
}

/* It has its rules even where the parent has none, since the parent may be updated. */
int ceiling_configure_network(struct sandbox *child, const Trapbox__ChildRequest *request)
{
	const Trapbox__Policy *policy = request->policy;
	const struct egress_config *outer = egress_around(child);
	CLEANUP(egress_config_free) struct egress_config config = {0};
	int err = read_egress(policy, &config);
	err = err ?: check_allowed(&outer->rules, request->named_rules, request->n_named_rules);
	err = err ?: check_http_hosts(&outer->rules, policy);
	err = err ?: check_pins(&outer->rules, &config.rules, policy);
	if (err || !(outer->rules.allowed_count || outer->rules.denied_count || config.rules.allowed_count ||
		     config.rules.denied_count))
		return err;
	egress_inherit(&config, outer);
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

/* For a limit that the user has not named. `value` is 0 for none. */
static uint64_t give_way(enum limit limit, uint64_t value, uint64_t most)
{
	switch (limit) {
	/* These end the parent, and so the child, in any case. */
	case LIMIT_TIMEOUT:
	case LIMIT_CPU_TIME:
	case LIMIT_OUTPUT:
		return value;
	/* These are inherited as they are, perhaps lowered since. */
	case LIMIT_FILES:
	case LIMIT_STACK:
		return value <= most ? value : 0;
	/* With all of these, the child could end the parent. */
	case LIMIT_MEMORY:
	case LIMIT_DISK:
		return MIN(value ?: most, MAX(most / 2, 1));
	default:
		return MIN(value ?: most, most);
	}
}

static uint64_t most_around(const struct sandbox *child, enum limit limit)
{
	uint64_t most = UINT64_MAX;
	FOR_SELF_AND_ANCESTORS(sandbox, child->parent)
		most = MIN(most, limits_of(sandbox)->values[limit] ?: UINT64_MAX);
	return most;
}

int ceiling_configure_limits(struct sandbox *child, const Trapbox__Policy *policy, unsigned named)
{
	struct sandbox *parent = child->parent;
	/* So that the default is half of the parent's. */
	limits_of(child)->host_memory = sandbox_memory_total(parent);
	int err = limits_configure(child, policy);
	for (enum limit limit = 0; !err && limit < LIMIT_COUNT; limit++) {
		uint64_t *value = &limits_of(child)->values[limit], most = most_around(child, limit);
		if (most == UINT64_MAX)
			continue;
		if (!(named >> limit & 1))
			*value = give_way(limit, *value, most);
		else if (!*value || *value > most)
			err = report_excess(limit, *value, most);
	}
	limits_of(child)->measures_peak |= limits_of(parent)->measures_peak;
	return err;
}

int ceiling_check_change(const struct sandbox *child, const Trapbox__PolicyChange *change,
			 struct egress_config *egress)
{
	const Trapbox__Policy *policy = change->policy;
	const struct net_rules *outer = &egress_around(child)->rules;
	int err = read_egress(policy, egress);
	if (!err && change_names(change, "allow-net"))
		err = check_allowed(outer, policy->allow_net, policy->n_allow_net);
	if (!err && change_names(change, "allow-http"))
		err = check_http_hosts(outer, policy);
	if (!err && change_names(change, "add-host"))
		err = check_pins(outer, &egress->rules, policy);
	for (enum limit limit = 0; !err && limit < LIMIT_COUNT; limit++) {
		const uint64_t value = limit_in_policy(policy, limit), most = most_around(child, limit);
		if (change_names(change, limit_option(limit)) && (value ?: UINT64_MAX) > most)
			err = report_excess(limit, value, most);
	}
	return err;
}
