#include "vfs/hiding/hide.h"

#include "vfs/hiding/secret_names.h"
#include "vfs/hiding/secrets.h"

void hide_rules_free(struct hide_rules *rules)
{
	for (size_t i = 0; i < rules->rule_count; i++) {
		glob_free(&rules->rules[i].glob);
		free(rules->rules[i].pattern);
	}
	for (size_t i = 0; i < rules->anchor_count; i++) {
		free(rules->anchors[i].host_path);
		free(rules->anchors[i].guest_path);
	}
	free(rules->rules);
	free(rules->anchors);
	free(rules->private_folders);
	free(rules->state_path);
	strings_free(&rules->guarded);
	secrets_free(rules->secrets);
	*rules = (struct hide_rules){0};
}

static int add_rule(struct hide_rules *rules, const char *pattern, bool unhide, enum hide_verdict verdict)
{
	struct hide_rule rule = {.unhide = unhide, .is_default = verdict != HIDE_BY_USER};
	int err = glob_parse(pattern, &rule.glob);
	if (err)
		return err;
	rule.pattern = xstrdup(pattern);
	rule.glob.negated ^= unhide;
	/* On a file system that folds case, ".ENV" is the same file. */
	rule.glob.ignores_case = rule.is_default;
	rule.verdict = !rule.glob.negated ? verdict : rule.is_default ? HIDE_NOTHING : HIDE_LIFTED;
	const char *last = rule.glob.parts.items[rule.glob.parts.count - 1];
	rule.ending = last + strlen(last);
	while (rule.ending > last && !strchr("*?]\\", rule.ending[-1]))
		rule.ending--;
	rule.ending_length = strlen(rule.ending);
	if (!rule.glob.negated) {
		uint16_t *chain = &rules->by_initial[(unsigned char)rule.glob.initial];
		if (!rule.glob.initial)
			rules->has_final[rule.ending_length ? (unsigned char)glob_initial(
								      rule.ending[rule.ending_length - 1])
							    : 0] = true;
		rule.next = *chain;
		*chain = rules->rule_count + 1;
	}
	APPEND(rules->rules, rules->rule_count) = rule;
	return 0;
}

int hide_add(struct hide_rules *rules, const char *pattern, bool unhide)
{
	return rules->rule_count - rules->default_count < HIDE_MAX_RULES
		       ? add_rule(rules, pattern, unhide, HIDE_BY_USER)
		       : -E2BIG;
}

static void add_each(struct hide_rules *rules, const char *const *patterns, enum hide_verdict verdict)
{
	for (; *patterns; patterns++)
		if (add_rule(rules, *patterns, false, verdict))
			abort();
}

void hide_add_defaults(struct hide_rules *rules)
{
	add_each(rules, names_of_secrets, HIDE_SECRET);
	add_each(rules, names_of_logins, HIDE_LOGIN);
	rules->default_count = rules->rule_count;
	rules->secrets = secrets_new();
}

void hide_add_anchor(struct hide_rules *rules, const char *host_path, const char *guest_path)
{
	APPEND(rules->anchors, rules->anchor_count) =
		(struct hide_anchor){xstrdup(host_path), xstrdup(guest_path)};
}

const char *hide_anchor_over(const struct hide_rules *rules, const char *host_path)
{
	const char *deepest = NULL;
	for (size_t i = 0; i < rules->anchor_count; i++) {
		const char *top = rules->anchors[i].host_path;
		if (path_below(host_path, top) && (!deepest || strlen(top) > strlen(deepest)))
			deepest = top;
	}
	return deepest;
}

void hide_add_private_folder(struct hide_rules *rules, struct file_id id)
{
	APPEND(rules->private_folders, rules->private_folder_count) = id;
}

bool hide_is_private_folder(const struct hide_rules *rules, struct file_id id)
{
	for (size_t i = 0; i < rules->private_folder_count; i++)
		if (same_file(rules->private_folders[i], id))
			return true;
	return false;
}

/* The ways in which a user may have spelled the path: two for each anchor, NULL where it is not below. */
static char *spelling(const struct hide_rules *rules, const char *host_path, size_t index)
{
	const struct hide_anchor *anchor = &rules->anchors[index / 2];
	const char *relative = path_below(host_path, anchor->host_path);
	if (!relative)
		return NULL;
	return index % 2 ? path_join(anchor->guest_path + 1, relative) : xstrdup(relative);
}

static bool rule_matches(const struct hide_rules *rules, const struct hide_rule *rule, const char *host_path,
			 bool is_folder)
{
	if (glob_matches(&rule->glob, host_path + 1, is_folder))
		return true;
	if (!rule->glob.anchored || rule->is_default)
		return false;
	for (size_t i = 0; i < 2 * rules->anchor_count; i++) {
		AUTO_FREE char *path = spelling(rules, host_path, i);
		if (path && glob_matches(&rule->glob, path, is_folder))
			return true;
	}
	return false;
}

static bool has_ending(const struct hide_rule *rule, const char *name, size_t length)
{
	const size_t size = rule->ending_length;
	return !size || (size <= length && glob_initial(name[length - size]) == glob_initial(*rule->ending) &&
			 strcasecmp(name + length - size, rule->ending) == 0);
}

static bool chain_may_match(const struct hide_rules *rules, char initial, const char *name, size_t length)
{
	for (size_t next = rules->by_initial[(unsigned char)initial]; next;) {
		const struct hide_rule *rule = &rules->rules[next - 1];
		if (has_ending(rule, name, length) && glob_last_part_matches(&rule->glob, name))
			return true;
		next = rule->next;
	}
	return false;
}

static bool may_match(const struct hide_rules *rules, const char *name)
{
	const size_t length = strlen(name);
	const bool has_final = rules->has_final[0] ||
			       (length && rules->has_final[(unsigned char)glob_initial(name[length - 1])]);
	return (has_final && chain_may_match(rules, 0, name, length)) ||
	       chain_may_match(rules, glob_initial(*name), name, length);
}

bool hide_may_match(const struct hide_rules *rules, const char *name)
{
	AUTO_STRINGS struct strings originals = {0};
	list_originals(name, &originals);
	for (size_t i = 0; i < originals.count; i++)
		if (may_match(rules, originals.items[i]))
			return true;
	return may_match(rules, name);
}

/* By the rules from `first` to before `end`. */
static enum hide_verdict judge(const struct hide_rules *rules, size_t first, size_t end,
			       const char *host_path, bool is_folder)
{
	const char *name = path_last_name(host_path);
	const size_t length = strlen(name);
	for (size_t i = end; i-- > first;) {
		const struct hide_rule *rule = &rules->rules[i];
		if (glob_may_match(&rule->glob, name) && has_ending(rule, name, length) &&
		    !(is_folder && rule->verdict == HIDE_SECRET) &&
		    rule_matches(rules, rule, host_path, is_folder))
			return rule->verdict;
	}
	return HIDE_NOTHING;
}

enum hide_verdict hide_judge(const struct hide_rules *rules, const char *host_path, bool is_folder,
			     bool with_defaults)
{
	const enum hide_verdict verdict = judge(rules, with_defaults ? 0 : rules->default_count,
						rules->rule_count, host_path, is_folder);
	if (verdict || !with_defaults)
		return verdict;
	const char *name = path_last_name(host_path);
	AUTO_STRINGS struct strings originals = {0};
	list_originals(name, &originals);
	for (size_t i = 0; i < originals.count; i++) {
		AUTO_FREE char *path =
			xprintf("%.*s%s", (int)(name - host_path), host_path, originals.items[i]);
		/* No tool obeys a copy, so a guest may make one. */
		if (judge(rules, 0, rules->default_count, path, is_folder))
			return is_folder ? HIDE_LOGIN : HIDE_SECRET;
	}
	return HIDE_NOTHING;
}

bool hide_matches(const struct hide_rules *rules, const char *host_path, bool is_folder, bool with_defaults)
{
	return hide_judge(rules, host_path, is_folder, with_defaults) > HIDE_LIFTED;
}

bool hide_is_same_below(const struct hide_rules *rules, const char *host_path, const char *other_host_path)
{
	/* With the state moved away, a guest could put its own in that place for the next run to find. */
	if (rules->state_path && path_below(rules->state_path, host_path))
		return false;
	for (size_t i = rules->default_count; i < rules->rule_count; i++) {
		const struct glob *glob = &rules->rules[i].glob;
		if (glob_progress(glob, host_path + 1) != glob_progress(glob, other_host_path + 1))
			return false;
		if (!glob->anchored)
			continue;
		for (size_t j = 0; j < 2 * rules->anchor_count; j++) {
			const char *anchor = rules->anchors[j / 2].host_path;
			if (path_below(anchor, host_path) || path_below(anchor, other_host_path))
				return false;
			AUTO_FREE char *path = spelling(rules, host_path, j);
			AUTO_FREE char *other = spelling(rules, other_host_path, j);
			if ((path ? glob_progress(glob, path) : 0) !=
			    (other ? glob_progress(glob, other) : 0))
				return false;
		}
	}
	return true;
}

bool hide_matches_below(const struct hide_rules *rules, const char *top, const char *host_path,
			bool is_folder, bool with_defaults)
{
	AUTO_FREE char *step = xstrdup(host_path);
	for (size_t top_length = strlen(top); strlen(step) > top_length; is_folder = true) {
		if (hide_matches(rules, step, is_folder, with_defaults))
			return true;
		*strrchr(step, '/') = '\0';
	}
	return false;
}

uint64_t hide_progress(const struct hide_rules *rules, const struct glob *glob, const char *host_path)
{
	uint64_t progress = glob_progress(glob, host_path + 1);
	for (size_t i = 0; i < 2 * rules->anchor_count; i++) {
		AUTO_FREE char *path = spelling(rules, host_path, i);
		progress |= path ? glob_progress(glob, path) : 0;
	}
	return progress;
}
