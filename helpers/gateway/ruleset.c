#include "helpers/gateway/ruleset.h"

#include <ctype.h>

struct ruleset *ruleset_new(uint32_t sandbox, struct ruleset *parent)
{
	struct ruleset *ruleset = NEW(struct ruleset);
	*ruleset = (struct ruleset){.sandbox = sandbox, .parent = parent, .authority = authority_new()};
	return ruleset;
}

static void free_lines(struct ruleset *ruleset)
{
	for (size_t i = 0; i < ruleset->rule_count; i++)
		free(ruleset->rules[i].text);
	for (size_t i = 0; i < ruleset->secret_count; i++) {
		free(ruleset->secrets[i].stand_in);
		free(ruleset->secrets[i].value);
	}
	free(ruleset->rules);
	free(ruleset->secrets);
}

void ruleset_free(struct ruleset *ruleset)
{
	free_lines(ruleset);
	strings_free(&ruleset->given);
	authority_free(ruleset->authority);
	free(ruleset);
}

void ruleset_give_value(struct ruleset *ruleset, const char *name, const char *value)
{
	strings_add_owned(&ruleset->given, xprintf("%s=%s", name, value));
}

static const char *value_of(const struct ruleset *ruleset, const char *name)
{
	AUTO_FREE char *prefix = xprintf("%s=", name);
	for (size_t i = ruleset->given.count; i--;)
		if (starts_with(ruleset->given.items[i], prefix))
			return ruleset->given.items[i] + strlen(prefix);
	for (size_t i = 0; i < ruleset->secret_count; i++)
		if (streq(ruleset->secrets[i].rule.name, name))
			return ruleset->secrets[i].value;
	return "";
}

static const char *check_value(const char *value)
{
	if (!*value)
		return "is not set, or is empty";
	if (strlen(value) < MIN_SECRET_BYTES || strlen(value) > MAX_SECRET_BYTES)
		return "must have from 8 to 8192 bytes";
	for (; *value; value++)
		if (iscntrl((uint8_t)*value))
			return "has a newline or another control character, which a header cannot";
	return NULL;
}

static char *add_secret(struct ruleset *made, const struct ruleset *old, char *text)
{
	struct secret secret = {0};
	const char *rule = strsep(&text, " "), *problem = secret_rule_parse(rule, &secret.rule);
	if (problem)
		return xprintf("%s: %s", rule, problem);
	const char *value = value_of(old, secret.rule.name);
	if ((problem = check_value(value)))
		return xprintf("%s: $%s %s", rule, secret.rule.name, problem);
	if ((problem = check_value(text ?: "")))
		return xprintf("%s: the stand-in %s", rule, problem);
	secret.stand_in = xstrdup(text);
	secret.value = xstrdup(value);
	APPEND(made->secrets, made->secret_count) = secret;
	return NULL;
}

static char *add_line(struct ruleset *made, const struct ruleset *old, char *text)
{
	const char *kind = strsep(&text, " ");
	struct listed_rule listed = {.denies = streq(kind, "deny")};
	if (text && streq(kind, "secret"))
		return add_secret(made, old, text);
	if (!text || !(listed.denies || streq(kind, "allow")))
		return xprintf("%s: not a kind of rule", kind);
	const char *problem = http_rule_parse(text, &listed.rule);
	if (problem)
		return xprintf("%s: %s", text, problem);
	listed.text = xstrdup(text);
	APPEND(made->rules, made->rule_count) = listed;
	return NULL;
}

char *ruleset_replace(struct ruleset *ruleset, const char *text)
{
	struct ruleset made = {0};
	AUTO_BUFFER struct buffer lines = {0};
	char *problem = NULL;
	buffer_add_text(&lines, text);
	FOR_EACH_LINE(line, &lines)
		problem = problem ?: add_line(&made, ruleset, line);
	strings_free(&ruleset->given);
	free_lines(problem ? &made : ruleset);
	if (problem)
		return problem;
	ruleset->rules = made.rules;
	ruleset->rule_count = made.rule_count;
	ruleset->secrets = made.secrets;
	ruleset->secret_count = made.secret_count;
	for (size_t i = 0; i < made.rule_count; i++)
		authority_add_site(ruleset->authority, &made.rules[i].rule.site);
	for (size_t i = 0; i < made.secret_count; i++)
		authority_add_site(ruleset->authority, &made.secrets[i].rule.site);
	return NULL;
}

/* A server answers HEAD with what GET runs, so what denies the one denies the other. */
static bool method_matches(const struct listed_rule *listed, const char *method)
{
	const char *wanted = listed->rule.method;
	return streq(wanted, "*") || streq(wanted, method) ||
	       (listed->denies && streq(wanted, "GET") && streq(method, "HEAD"));
}

struct judgement ruleset_judge(const struct ruleset *ruleset, const char *host, uint16_t port,
			       const char *method, const struct target *target)
{
	uint32_t unmatched = (1U << target->readings.count) - 1;
	bool has_list = false;
	const char *allowing = "";
	for (size_t i = 0; i < ruleset->rule_count; i++) {
		const struct listed_rule *listed = &ruleset->rules[i];
		if (!site_matches(&listed->rule.site, host, port))
			continue;
		has_list |= !listed->denies;
		if (!method_matches(listed, method))
			continue;
		if (listed->denies && target_is_denied_by(target, listed->rule.glob))
			return (struct judgement){GATEWAY_DENIED, listed->text};
		for (size_t k = 0; !listed->denies && k < target->readings.count; k++) {
			if ((unmatched & 1U << k) &&
			    target_is_allowed_by(target, target->readings.items[k], listed->rule.glob)) {
				unmatched &= ~(1U << k);
				allowing = listed->text;
			}
		}
	}
	return has_list && unmatched ? (struct judgement){GATEWAY_UNLISTED, ""}
				     : (struct judgement){GATEWAY_PASSED, allowing};
}

bool ruleset_has_rule_for(const struct ruleset *ruleset, const char *host, uint16_t port)
{
	for (; ruleset; ruleset = ruleset->parent)
		for (size_t i = 0; i < ruleset->rule_count; i++)
			if (site_matches(&ruleset->rules[i].rule.site, host, port))
				return true;
	return false;
}

bool ruleset_reports_all(const struct ruleset *ruleset)
{
	while (ruleset && !ruleset->reports_all)
		ruleset = ruleset->parent;
	return ruleset;
}

bool ruleset_is_within(const struct ruleset *ruleset, const struct ruleset *outer)
{
	while (ruleset && ruleset != outer)
		ruleset = ruleset->parent;
	return ruleset;
}

struct authority *ruleset_authority_for(const struct ruleset *ruleset, const char *host)
{
	struct authority *outermost = NULL;
	for (; ruleset; ruleset = ruleset->parent)
		if (authority_signs_for(ruleset->authority, host))
			outermost = ruleset->authority;
	return outermost;
}
