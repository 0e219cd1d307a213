#include "supervisor/policy/earlier.h"

#include "base/message.h"
#include "supervisor/policy/http_options.h"
#include "supervisor/policy/options.h"
#include "supervisor/policy/within.h"
#include "vfs/hiding/host_tree.h"

#define MAX_METADATA 64

static Trapbox__Policy *join(const struct policy_sources *sources, const Trapbox__Policy *earlier)
{
	Trapbox__Policy *policy = sources->defaults ? policy_copy(sources->defaults) : policy_new();
	policy_merge(policy, earlier);
	policy_merge(policy, sources->named);
	return policy;
}

static bool is_one_of(const struct policy_option *option, const char *const *names)
{
	while (*names && !streq(*names, option->name))
		names++;
	return *names;
}

#define IS_ONE_OF(option, ...) is_one_of(option, (const char *[]){__VA_ARGS__, NULL})

/* Adds the positions, last first, of the stored values that nothing says now. Gives their number. */
static size_t find_unsaid(const struct policy_sources *sources, const Trapbox__Policy *earlier,
			  const struct policy_option *option, size_t **positions)
{
	AUTO_STRINGS struct strings stored = {0}, said = {0};
	option_list_values(option, sources->named, &said);
	/* These are what the sandbox is of, and are stored even if nobody named them. */
	if (IS_ONE_OF(option, "workspace", "no-workspace", "image", "metadata") ||
	    (said.count && !option_is_list(option)))
		return 0;
	if (sources->defaults)
		option_list_values(option, sources->defaults, &said);
	option_list_values(option, earlier, &stored);
	size_t count = 0;
	for (size_t i = stored.count; i--;)
		if (!strings_contain(&said, stored.items[i]))
			APPEND(*positions, count) = i;
	return count;
}

/* An --allow-http rule both grants and restricts. It is only the second if all else leaves its host wide
 * open. */
static int is_last_rule_of_open_host(const struct policy_sources *sources, const char *rule)
{
	AUTO_POLICY Trapbox__Policy *none = policy_new(), *said = join(sources, none),
				    *now = policy_effective(said);
	return check_http_rule(rule) || http_rule_is_missed(now, rule);
}

/* Whether the guest could do more without that value, as it could without a read-only mount in a writable
 * one. */
static int restricts(const struct policy_sources *sources, const Trapbox__Policy *earlier,
		     const struct policy_option *option, size_t position)
{
	/* These stay even while they have nothing to take away, since a later run may grant it. */
	if (IS_ONE_OF(option, "hide", "deny-net", "deny-http", "kill-on"))
		return true;
	if (IS_ONE_OF(option, "allow-net", "add-host", "publish", "allow-socket", "unhide", "env", "ask",
		      "secret"))
		return false;
	if (IS_ONE_OF(option, "allow-exec"))
		return !sources->named->n_allow_exec;
	if (IS_ONE_OF(option, "allow-http"))
		return is_last_rule_of_open_host(sources, earlier->allow_http[position]);
	if (IS_ONE_OF(option, "level"))
		return earlier->level == LEVEL_STRICT;
	AUTO_POLICY Trapbox__Policy *rest = policy_copy(earlier);
	policy_remove(rest, option_field(option), position);
	AUTO_POLICY Trapbox__Policy *with = join(sources, earlier), *without = join(sources, rest);
	AUTO_POLICY Trapbox__Policy *ceiling = policy_effective(with), *policy = policy_effective(without);
	AUTO_STRINGS struct strings excess = {0};
	return policy_find_excess(policy, ceiling, &excess) ?: excess.count > 0;
}

static void mention(struct buffer *list, const struct policy_option *option, const Trapbox__Policy *policy,
		    size_t position)
{
	AUTO_FREE char *value = option_format(option, policy_get(policy, option_field(option), position));
	buffer_printf(list, "%s%s %s", list->length ? ", " : "", option->name, value);
}

/* Gives how many went. */
static int drop_grants(const struct policy_sources *sources, Trapbox__Policy *earlier, struct buffer *dropped,
		       struct buffer *staying)
{
	int total = 0;
	buffer_free(staying);
	FOR_EACH_OPTION(option) {
		AUTO_FREE size_t *positions = NULL;
		const size_t count = find_unsaid(sources, earlier, option, &positions);
		for (size_t i = 0; i < count; i++) {
			const int stays = restricts(sources, earlier, option, positions[i]);
			if (stays < 0)
				return stays;
			mention(stays ? staying : dropped, option, earlier, positions[i]);
			if (!stays)
				policy_remove(earlier, option_field(option), positions[i]);
			total += !stays;
		}
	}
	return total;
}

static int keep_only_restrictions(const struct policy_sources *sources, Trapbox__Policy *earlier)
{
	AUTO_BUFFER struct buffer dropped = {0}, staying = {0};
	int result;
	/* A value may have restricted only what another granted. */
	while ((result = drop_grants(sources, earlier, &dropped, &staying)) > 0)
		;
	if (!result && dropped.length)
		notice("not in the policy file, so no longer in force: %s", dropped.data);
	if (!result && staying.length)
		notice("not in the policy file, but kept as restrictions from an earlier run: %s",
		       staying.data);
	return result;
}

static int check_stored(const Trapbox__Policy *earlier, const Trapbox__Policy *named)
{
	const char *name = named->from ?: named->keep;
	if (!earlier)
		return report_error("sandbox %s: its policy is damaged", name);
	/* What this version does not know may be a protection. */
	if (earlier->base.n_unknown_fields)
		return report_error("sandbox %s: its policy is from a newer trapbox", name);
	const char *workspace = named->workspace || named->no_workspace ? NULL : earlier->workspace;
	return workspace && access(workspace, F_OK) && errno == ENOENT ? host_tree_report(-ENOENT, workspace)
								       : 0;
}

/* Of two values for a name, the later one holds. */
static int settle_metadata(Trapbox__Policy *policy)
{
	const ProtobufCFieldDescriptor *field = option_field(option_named("metadata"));
	for (size_t kept = 0; kept < policy->n_metadata; kept++) {
		if (kept == MAX_METADATA)
			return report_error("--metadata: a sandbox has at most %d names", MAX_METADATA);
		const char *item = policy->metadata[policy->n_metadata - 1 - kept];
		for (size_t i = policy->n_metadata - 1 - kept; i--;)
			if (strncmp(policy->metadata[i], item, strcspn(item, "=") + 1) == 0)
				policy_remove(policy, field, i);
	}
	return 0;
}

Trapbox__Policy *policy_with_earlier(const struct policy_sources *sources, const struct buffer *stored)
{
	AUTO_POLICY Trapbox__Policy *earlier =
		trapbox__policy__unpack(NULL, stored->length, (const uint8_t *)buffer_text(stored));
	if (check_stored(earlier, sources->named))
		return NULL;
	if (sources->named->rm && !sources->may_be_long_lived) {
		report_error("--rm is for trapbox start: changes are dropped unless you give --keep");
		return NULL;
	}
	/* It is stored only so that what a killed supervisor has left can be found. */
	earlier->has_rm = earlier->rm = false;
	if (sources->has_file && keep_only_restrictions(sources, earlier))
		return NULL;
	AUTO_POLICY Trapbox__Policy *policy = join(sources, earlier);
	return settle_metadata(policy) ? NULL : TAKE(policy);
}
