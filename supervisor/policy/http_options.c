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
	    ?: check_all("deny-http", policy->deny_http, policy->n_deny_http, check_http_rule);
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
