#include "supervisor/policy/within.h"

#include "emulation/limits/usage.h"
#include "helpers/image/reference.h"
#include "supervisor/policy/http_options.h"
#include "supervisor/policy/options.h"
#include "supervisor/repeat/repeat.h"

struct comparison {
	const Trapbox__Policy *policy, *ceiling;
	const struct policy_option *option;
	struct strings own, most; /* the option's values in each */
	struct strings *excess;
};

static void object(const struct comparison *comparison, const char *value, const char *objection)
{
	strings_add_owned(comparison->excess,
			  xprintf("%s %s %s", comparison->option->name, value, objection));
}

/* Each value grants something, so the ceiling must have it too. */
static void compare_grants(const struct comparison *comparison)
{
	for (size_t i = 0; i < comparison->own.count; i++)
		if (!strings_contain(&comparison->most, comparison->own.items[i]))
			object(comparison, comparison->own.items[i], "is not in the ceiling");
}

/* Each value takes something away, so the ceiling's must all be there. */
static void compare_duties(const struct comparison *comparison)
{
	for (size_t i = 0; i < comparison->most.count; i++)
		if (!strings_contain(&comparison->own, comparison->most.items[i]))
			object(comparison, comparison->most.items[i], "is missing");
}

static void compare_both_ways(const struct comparison *comparison)
{
	compare_grants(comparison);
	compare_duties(comparison);
}

/* An empty list allows everything. */
static void compare_allow_list(const struct comparison *comparison)
{
	if (comparison->most.count && !comparison->own.count)
		object(comparison, "is missing,", "so any program may run");
	else if (comparison->most.count)
		compare_grants(comparison);
}

/* A value that the policy spells out gives nothing away. One that it takes from the caller does. */
static void compare_variables(const struct comparison *comparison)
{
	for (size_t i = 0; i < comparison->own.count; i++)
		if (!strchr(comparison->own.items[i], '=') &&
		    !strings_contain(&comparison->most, comparison->own.items[i]))
			object(comparison, comparison->own.items[i], "is not passed in by the ceiling");
}

/* An image may make root of any name, and of none. */
static bool may_be_root(const Trapbox__Policy *policy)
{
	return policy->user ? policy->user->uid == 0 || policy->user->uid == POLICY_UNKNOWN_ID
			    : !!policy->image;
}

static void compare_users(const struct comparison *comparison)
{
	if (may_be_root(comparison->policy) && !may_be_root(comparison->ceiling))
		object(comparison,
		       comparison->own.count ? comparison->own.items[0] : "0, which an image may choose,",
		       "is not in the ceiling");
}

/* A kept sandbox's image has its id added, which only narrows it. */
static void compare_images(const struct comparison *comparison)
{
	AUTO_REFERENCE struct image_reference own = {0}, most = {0};
	const char *image = comparison->policy->image, *allowed = comparison->ceiling->image;
	if (image &&
	    !(allowed && !image_reference_parse(image, &own) && !image_reference_parse(allowed, &most) &&
	      streq(own.name, most.name) && (!*most.digest.hex || streq(own.digest.hex, most.digest.hex))))
		object(comparison, image, "is not in the ceiling");
}

static void compare_io(const struct comparison *comparison)
{
	if (comparison->ceiling->io == TRAPBOX__POLICY__IO__PROXIED)
		compare_duties(comparison);
}

static void compare_nesting(const struct comparison *comparison)
{
	if (comparison->ceiling->nesting == TRAPBOX__POLICY__NESTING__OFF &&
	    comparison->policy->nesting != TRAPBOX__POLICY__NESTING__OFF)
		object(comparison, "on", "is not in the ceiling");
}

/* Whoever knows the seed knows the guest's keys. */
static void compare_seeds(const struct comparison *comparison)
{
	if (policy_has_seed(comparison->policy))
		compare_grants(comparison);
}

/* All else that a level stands for has an option of its own. */
static void compare_levels(const struct comparison *comparison)
{
	if (comparison->ceiling->level == LEVEL_STRICT && comparison->policy->level != LEVEL_STRICT)
		object(comparison, "strict", "is missing, so more calls reach the kernel");
}

static uint64_t limit_in(const Trapbox__Policy *policy, const ProtobufCFieldDescriptor *field)
{
	struct statfs disk;
	if (policy_count(policy, field))
		return policy_get(policy, field, 0).number;
	/* These two depend on the host. Whole MiB read well in a message. */
	if (streq(field->name, "memory"))
		return host_memory_bytes() >> 21 << 20;
	if (streq(field->name, "disk") && statfs(".", &disk) == 0)
		return disk.f_bavail * disk.f_bsize >> 21 << 20;
	return POLICY_UNLIMITED;
}

static void compare_limits(const struct comparison *comparison)
{
	const ProtobufCFieldDescriptor *field = option_field(comparison->option);
	uint64_t own = limit_in(comparison->policy, field), most = limit_in(comparison->ceiling, field);
	if (own <= most || (!comparison->own.count && !comparison->most.count))
		return;
	AUTO_FREE char *own_text = option_format(comparison->option, (struct policy_value){.number = own});
	AUTO_FREE char *most_text = option_format(comparison->option, (struct policy_value){.number = most});
	AUTO_FREE char *objection = xprintf("is above the ceiling's %s", most_text);
	object(comparison, own_text, objection);
}

static void compare_rates(const struct comparison *comparison)
{
	if (policy_may_go_out(comparison->policy))
		compare_limits(comparison);
}

/* An option with no row here is a limit if it is a quantity, and otherwise counts as a grant. */
static const struct rule {
	const char *option;
	void (*compare)(const struct comparison *comparison);
} rules[] = {
	{"env", compare_variables},  {"user", compare_users},      {"allow-exec", compare_allow_list},
	{"kill-on", compare_duties}, {"audit", compare_both_ways}, {"dns", compare_both_ways},
	{"io", compare_io},          {"net-rate", compare_rates},  {"nesting", compare_nesting},
	{"level", compare_levels},   {"image", compare_images},    {"seed", compare_seeds},
};

/* These count through the view and the network rules, or grant nothing. */
static const char *const judged_elsewhere[] = {
	"ro",         "rw",        "cow",       "tmp",          "workspace", "no-workspace", "hide",
	"unhide",     "rootfs",    "workdir",   "allow-net",    "deny-net",  "add-host",     "quiet",
	"stats",      "trap",      "trap-also", "no-fast-path", "pull",      "entrypoint",   "secret",
	"allow-http", "deny-http", "metadata",  "rm",
};

static void compare_option(const struct comparison *comparison)
{
	const struct policy_option *option = comparison->option;
	for (size_t i = 0; i < ARRAY_SIZE(judged_elsewhere); i++)
		if (streq(option->name, judged_elsewhere[i]))
			return;
	void (*compare)(const struct comparison *) =
		option_field(option)->type == PROTOBUF_C_TYPE_UINT64 ? compare_limits : compare_grants;
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		if (streq(option->name, rules[i].option))
			compare = rules[i].compare;
	compare(comparison);
}

static int compare_views(const Trapbox__Policy *policy, const Trapbox__Policy *ceiling,
			 struct strings *excess)
{
	CLEANUP(view_free) struct view own = {.is_sketch = true}, most = {.is_sketch = true};
	int err = view_plan(&own, policy) ?: view_plan(&most, ceiling);
	if (!err)
		view_find_excess(&own, &most, excess);
	return err;
}

int policy_find_excess(const Trapbox__Policy *policy, const Trapbox__Policy *ceiling, struct strings *excess)
{
	int err = policy_check_http(policy) ?: policy_check_http(ceiling) ?: compare_views(policy, ceiling, excess);
	if (err)
		return err;
	AUTO_POLICY Trapbox__Policy *own = policy_with_http_hosts(policy),
				    *most = policy_with_http_hosts(ceiling);
	network_find_excess(own, most, excess);
	http_find_excess(own, most, excess);
	FOR_EACH_OPTION(option) {
		struct comparison comparison = {policy, ceiling, option, .excess = excess};
		option_list_values(option, policy, &comparison.own);
		option_list_values(option, ceiling, &comparison.most);
		compare_option(&comparison);
		strings_free(&comparison.own);
		strings_free(&comparison.most);
	}
	return 0;
}
