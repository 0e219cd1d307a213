#include "supervisor/policy/change.h"

#include "base/message.h"

enum concern {
	FOR_EGRESS = 1,
	FOR_GATEWAY = 2,
};

static const struct {
	const char *name;
	unsigned concerns;
} changeable[] = {
	{"allow-net", FOR_EGRESS},
	{"deny-net", FOR_EGRESS},
	{"add-host", FOR_EGRESS},
	{"net-rate", FOR_EGRESS},
	{"secret", FOR_EGRESS | FOR_GATEWAY},
	{"allow-http", FOR_EGRESS | FOR_GATEWAY},
	{"deny-http", FOR_EGRESS | FOR_GATEWAY},
	{"publish", 0},
	{"timeout", 0},
	{"idle-timeout", 0},
	{"cpu-time", 0},
	{"memory", 0},
	{"disk", 0},
	{"max-output", 0},
	{"pids", 0},
};

bool option_can_change(const struct policy_option *option)
{
	for (size_t i = 0; i < ARRAY_SIZE(changeable); i++)
		if (streq(option->name, changeable[i].name))
			return true;
	return false;
}

int change_check_options(const struct strings *named)
{
	for (size_t i = 0; i < named->count; i++) {
		const struct policy_option *option = option_named(named->items[i]);
		if (!option || !option_can_change(option))
			return report_error(
				"--%s cannot change while a sandbox runs: stop it, and start it with that",
				named->items[i]);
	}
	return 0;
}

static void replace_option(Trapbox__Policy *policy, const Trapbox__Policy *given,
			   const struct policy_option *option)
{
	const ProtobufCFieldDescriptor *field = option_field(option);
	for (size_t i = policy_count(policy, field); i--;)
		policy_remove(policy, field, i);
	for (size_t i = 0; i < policy_count(given, field); i++)
		policy_put(policy, field, policy_get(given, field, i));
}

Trapbox__Policy *policy_changeable_part(const Trapbox__Policy *policy)
{
	Trapbox__Policy *part = policy_new();
	FOR_EACH_OPTION(option)
		if (option_can_change(option) || streq(option->name, "level") || streq(option->name, "dns") ||
		    streq(option->name, "ask"))
			replace_option(part, policy, option);
	return part;
}

void policy_replace(Trapbox__Policy *policy, const Trapbox__Policy *given, const struct strings *named)
{
	FOR_EACH_OPTION(option)
		if (strings_contain(named, option->name))
			replace_option(policy, given, option);
}

bool change_names(const Trapbox__PolicyChange *change, const char *option)
{
	return strings_contain(&(struct strings){change->named, change->n_named}, option);
}

static bool has_concern(const Trapbox__PolicyChange *change, enum concern concern)
{
	for (size_t i = 0; i < ARRAY_SIZE(changeable); i++)
		if ((changeable[i].concerns & concern) && change_names(change, changeable[i].name))
			return true;
	return false;
}

bool change_names_egress(const Trapbox__PolicyChange *change)
{
	return has_concern(change, FOR_EGRESS);
}

bool change_names_gateway(const Trapbox__PolicyChange *change)
{
	return has_concern(change, FOR_GATEWAY);
}
