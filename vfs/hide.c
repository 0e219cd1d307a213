#include "vfs/hide.h"

static const char *const secrets[] = {
	".env",
	"!.env/", /* a folder of that name is a Python venv */
	".env.*",
	"!.env.example",
	"!.env.sample",
	"!.env.template",
	"!.env.dist",
	"!.env.defaults",
	"!.env.test",
	".ssh",
	"id_rsa",
	"id_dsa",
	"id_ecdsa",
	"id_ed25519",
	".gnupg",
	".aws",
	".azure",
	".kube",
	".s3cfg",
	".boto",
	".vault-token",
	".terraformrc",
	"credentials.tfrc.json",
	".netrc",
	".git-credentials",
	".pgpass",
	".my.cnf",
	".pypirc",
	".npmrc",
	"credentials.toml",
	"**/.cargo/credentials",
	"**/.gem/credentials",
	"**/.docker/config.json",
	"**/.config/gcloud",
	"**/.config/gh/hosts.yml",
};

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
	*rules = (struct hide_rules){0};
}

int hide_add(struct hide_rules *rules, const char *pattern, bool unhide)
{
	struct hide_rule rule = {0};
	int err = rules->rule_count < HIDE_MAX_RULES ? glob_parse(pattern, &rule.glob) : -E2BIG;
	if (err)
		return err;
	rule.pattern = xstrdup(pattern);
	rule.unhide = unhide;
	rule.glob.negated ^= unhide;
	rules->initials[(unsigned char)rule.glob.initial] |= !rule.glob.negated;
	APPEND(rules->rules, rules->rule_count) = rule;
	return 0;
}

void hide_add_defaults(struct hide_rules *rules)
{
	for (size_t i = 0; i < ARRAY_SIZE(secrets); i++) {
		if (hide_add(rules, secrets[i], false))
			abort();
		struct hide_rule *rule = &rules->rules[rules->rule_count - 1];
		rule->is_default = true;
		/* On a file system that folds case, ".ENV" is the same file. */
		rule->glob.ignores_case = true;
	}
}

void hide_add_anchor(struct hide_rules *rules, const char *host_path, const char *guest_path)
{
	APPEND(rules->anchors, rules->anchor_count) =
		(struct hide_anchor){xstrdup(host_path), xstrdup(guest_path)};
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

bool hide_may_match(const struct hide_rules *rules, const char *name)
{
	if (!rules->initials[0] && !rules->initials[(unsigned char)glob_initial(*name)])
		return false;
	for (size_t i = 0; i < rules->rule_count; i++) {
		const struct glob *glob = &rules->rules[i].glob;
		if (glob_may_match(glob, name) && !glob->negated && glob_last_part_matches(glob, name))
			return true;
	}
	return false;
}

bool hide_matches(const struct hide_rules *rules, const char *host_path, bool is_folder, bool with_defaults)
{
	const char *name = path_last_name(host_path);
	for (size_t i = rules->rule_count; i--;) {
		const struct hide_rule *rule = &rules->rules[i];
		if ((with_defaults || !rule->is_default) && glob_may_match(&rule->glob, name) &&
		    rule_matches(rules, rule, host_path, is_folder))
			return !rule->glob.negated;
	}
	return false;
}

bool hide_is_same_below(const struct hide_rules *rules, const char *host_path, const char *other_host_path)
{
	/* With the state moved away, a guest could put its own in that place for the next run to find. */
	if (rules->state_path && path_below(rules->state_path, host_path))
		return false;
	for (size_t i = 0; i < rules->rule_count; i++) {
		const struct glob *glob = &rules->rules[i].glob;
		if (glob_progress(glob, host_path + 1) != glob_progress(glob, other_host_path + 1))
			return false;
		if (!glob->anchored || rules->rules[i].is_default)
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
