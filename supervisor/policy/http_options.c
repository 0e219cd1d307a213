#include "supervisor/policy/http_options.h"

#include "base/message.h"

/* A guest reaches loopback by address, so a rule for one of its names would match nothing. */
static const char *check_site(const struct net_rule *site)
{
	if (site->kind != RULE_RANGE && is_localhost(site->name.text))
		return "write 127.0.0.1:PORT for localhost, or pin another name with --add-host";
	return NULL;
}

const char *check_secret(const char *text)
{
	struct secret_rule rule;
	return secret_rule_parse(text, &rule) ?: check_site(&rule.site);
}

const char *check_http_rule(const char *text)
{
	struct http_rule rule;
	return http_rule_parse(text, &rule) ?: check_site(&rule.site);
}

static bool is_known_method(const char *method)
{
	static const char known[] =
		" * ACL BAN BIND CHECKIN CHECKOUT COPY DELETE GET HEAD LABEL LINK LIST LOCK MERGE MKACTIVITY"
		" MKCALENDAR MKCOL MKWORKSPACE MOVE OPTIONS ORDERPATCH PATCH POST PROPFIND PROPPATCH PURGE "
		"PUT"
		" QUERY REBIND REPORT SEARCH TRACE UNBIND UNCHECKOUT UNLINK UNLOCK UPDATE VERSION-CONTROL ";
	return strstr(known, short_printf(" %s ", method).text);
}

/* A mistake in a rule that allows shows itself. In one that denies, it would not. */
const char *check_http_denial(const char *text)
{
	const char *problem = check_http_rule(text);
	if (problem)
		return problem;
	if (!is_known_method(http_rule_of(text).method))
		return "that is no known method; write * for any";
	const char *path = strchr(text, '/');
	if (strchr(path, '{') || strcspn(path, "[") < strcspn(path, "?"))
		return "the only wildcards are * and **; percent-encode a { or [ that stands for itself";
	return NULL;
}

/* A shell makes the key itself of "$KEY@host". Names of variables seldom have small letters, and keys do. */
struct short_text secret_shown(const char *text)
{
	const size_t length = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
	AUTO_FREE char *name = xstrndup(text, strcspn(text, "@"));
	if (text[length] == '@' || getenv(name))
		return short_printf("%s", text);
	return short_printf("...%s", strrchr(text, '@') ?: "");
}

int report_unset_secret(const char *text)
{
	const struct short_text shown = secret_shown(text);
	if (*shown.text == '.')
		return report_error("--secret %s: no such variable is set; give its name, not its value",
				    shown.text);
	return report_error("--secret %s: $%s is not set", text, secret_rule_of(text).name);
}

static int check_all(const char *option, char *const *texts, size_t count, const char *(*check)(const char *))
{
	for (size_t i = 0; i < count; i++)
		if (check(texts[i]))
			return report_error("--%s %s: %s", option, texts[i], check(texts[i]));
	return 0;
}

int policy_check_http(const Trapbox__Policy *policy)
{
	return check_all("secret", policy->secret, policy->n_secret, check_secret)
	    ?: check_all("allow-http", policy->allow_http, policy->n_allow_http, check_http_rule)
	    ?: check_all("deny-http", policy->deny_http, policy->n_deny_http, check_http_denial);
}

struct secret_rule secret_rule_of(const char *text)
{
	struct secret_rule rule;
	if (secret_rule_parse(text, &rule))
		abort();
	return rule;
}

struct http_rule http_rule_of(const char *text)
{
	struct http_rule rule;
	if (http_rule_parse(text, &rule))
		abort();
	return rule;
}

static char *site_text(struct net_rule site)
{
	if (site.kind == RULE_RANGE)
		return xstrdup(site.port ? endpoint_text((struct endpoint){site.range.first, site.port}).text
					 : ip_text(site.range.first).text);
	return xprintf("%s%s%s%s", site.kind == RULE_SUBDOMAINS ? "*." : "", site.name.text,
		       site.port ? ":" : "", site.port ? decimal(site.port).text : "");
}

static bool sites_meet(struct net_rule one, struct net_rule other)
{
	if (!one.port || !other.port)
		one.port = other.port = 0;
	return net_rule_covers(&one, &other) || net_rule_covers(&other, &one);
}

static bool is_wide_open(const Trapbox__Policy *policy, struct net_rule site)
{
	for (size_t i = 0; i < policy->n_allow_http; i++)
		if (sites_meet(http_rule_of(policy->allow_http[i]).site, site))
			return false;
	for (size_t i = 0; i < policy->n_secret; i++)
		if (sites_meet(secret_rule_of(policy->secret[i]).site, site))
			return true;
	struct net_rule allowed;
	for (size_t i = 0; i < policy->n_allow_net; i++)
		if (!net_rule_parse(policy->allow_net[i], &allowed) && sites_meet(allowed, site))
			return true;
	return false;
}

int policy_check_no_host_opens(const Trapbox__Policy *before, const Trapbox__Policy *after)
{
	for (size_t i = 0; after->n_allow_http && i < before->n_allow_http; i++) {
		const struct net_rule site = http_rule_of(before->allow_http[i]).site;
		AUTO_FREE char *host = site_text(site);
		if (is_wide_open(after, site))
			return report_error(
				"--allow-http replaces the whole list, and %s would be left with no rule, so "
				"open to any request: repeat '%s', or give '* %s/**'",
				host, before->allow_http[i], host);
	}
	return 0;
}

void policy_list_http_hosts(const Trapbox__Policy *policy, struct strings *rules)
{
	for (size_t i = 0; i < policy->n_secret; i++)
		strings_add_owned(rules, site_text(secret_rule_of(policy->secret[i]).site));
	for (size_t i = 0; i < policy->n_allow_http; i++)
		strings_add_owned(rules, site_text(http_rule_of(policy->allow_http[i]).site));
}

Trapbox__Policy *policy_with_http_hosts(const Trapbox__Policy *policy)
{
	Trapbox__Policy *whole = policy_copy(policy);
	const ProtobufCFieldDescriptor *field =
		protobuf_c_message_descriptor_get_field_by_name(&trapbox__policy__descriptor, "allow_net");
	AUTO_STRINGS struct strings hosts = {0};
	policy_list_http_hosts(policy, &hosts);
	for (size_t i = 0; i < hosts.count; i++)
		policy_put(whole, field, (struct policy_value){.text = hosts.items[i]});
	return whole;
}
