#include "emulation/net/outside/rules.h"

#include <ctype.h>

#define MAX_LABEL 63
#define FOR_EACH_RULE(rule, rules, list)                  \
	for (const struct net_rule *rule = (rules)->list; \
	     rule && rule < (rules)->list + (rules)->list##_count; rule++)

static bool is_number(const char *label)
{
	if (starts_with(label, "0x"))
		return !label[2 + strspn(label + 2, "0123456789abcdef")];
	return !label[strspn(label, "0123456789")];
}

bool host_name_parse(const char *text, struct host_name *name)
{
	size_t length = strlen(text), label_start = 0;
	if (length && text[length - 1] == '.')
		length--;
	if (length > MAX_HOST_NAME)
		return false;
	for (size_t i = 0; i < length; i++) {
		unsigned char c = text[i];
		if (c == '.' && i > label_start)
			label_start = i + 1;
		else if (!(isalnum(c) || c == '-' || c == '_') || i - label_start >= MAX_LABEL)
			return false;
		name->text[i] = (char)tolower(c);
	}
	name->text[length] = '\0';
	return !is_number(name->text + label_start);
}

static const char *parse_range(char *text, struct ip_range *range)
{
	char *bits_text = text;
	strsep(&bits_text, "/");
	if (!ip_parse(text, &range->first))
		return "not a host name, *.DOMAIN, address, CIDR range or 'public'";
	uint64_t width = strchr(text, ':') ? 128 : 32, bits = width;
	if (bits_text && !parse_decimal(bits_text, width, &bits))
		return "the length after '/' is not a number of bits that the address has";
	range->bits = 128 - width + bits;
	return NULL;
}

const char *net_rule_parse(const char *text, struct net_rule *rule)
{
	AUTO_FREE char *copy = xstrdup(text);
	char *host, *port;
	*rule = (struct net_rule){0};
	if (strstr(text, "://"))
		return "give HOST or HOST:PORT, not a URL";
	if (!split_host_and_port(copy, &host, &port))
		return "expected HOST[:PORT]";
	if (port && !port_parse(port, &rule->port))
		return "the port is not a number from 1 to 65535";
	if (strcasecmp(host, "public") == 0) {
		rule->kind = RULE_PUBLIC;
	} else if (streq(host, "*")) {
		rule->kind = RULE_ANY;
	} else if (starts_with(host, "*.") && host_name_parse(host + 2, &rule->name)) {
		rule->kind = RULE_SUBDOMAINS;
	} else if (host_name_parse(host, &rule->name)) {
		rule->kind = RULE_NAME;
	} else {
		rule->kind = RULE_RANGE;
		return parse_range(host, &rule->range);
	}
	return NULL;
}

bool is_localhost(const char *name)
{
	const char *dot = strrchr(name, '.');
	return streq(dot ? dot + 1 : name, "localhost");
}

size_t net_rule_parts(const struct net_rule *rule, struct net_rule parts[2])
{
	parts[0] = *rule;
	if ((rule->kind != RULE_NAME && rule->kind != RULE_SUBDOMAINS) || !is_localhost(rule->name.text))
		return 1;
	parts[0] = (struct net_rule){RULE_RANGE, .range = {ipv4_loopback, 128}, .port = rule->port};
	parts[1] = (struct net_rule){RULE_RANGE, .range = {ipv6_loopback, 128}, .port = rule->port};
	return 2;
}

const char *pinned_name_parse(const char *text, struct pinned_name *pin)
{
	AUTO_FREE char *name = xstrdup(text);
	char *address = name, *host, *port;
	strsep(&address, ":=");
	if (!address)
		return "expected NAME:IP";
	if (!host_name_parse(name, &pin->name))
		return "what comes before ':' is not a host name";
	if (!split_host_and_port(address, &host, &port) || port || !ip_parse(host, &pin->ip))
		return "what comes after ':' is not an IP address";
	return NULL;
}

void net_rules_free(struct net_rules *rules)
{
	free(rules->allowed);
	free(rules->denied);
	free(rules->pins);
	*rules = (struct net_rules){0};
}

static bool is_subdomain(const char *name, const char *domain)
{
	size_t length = strlen(name), tail = strlen(domain);
	return length > tail && name[length - tail - 1] == '.' && streq(name + length - tail, domain);
}

static bool is_catch_all(const struct net_rule *rule)
{
	return rule->kind == RULE_PUBLIC || rule->kind == RULE_ANY;
}

static bool matches_port(const struct net_rule *rule, uint16_t port)
{
	return !rule->port || rule->port == port;
}

static bool matches_name(const struct net_rule *rule, const char *name)
{
	if (rule->kind == RULE_NAME)
		return streq(name, rule->name.text);
	return rule->kind == RULE_SUBDOMAINS ? is_subdomain(name, rule->name.text) : is_catch_all(rule);
}

/* A range holds addresses of one family, though "::/0" spans the mapped ones. */
static bool in_range(struct ip_range range, struct ip ip)
{
	return range_contains(range, ip) && (!ip_is_v4(ip) || range.bits >= IPV4_BITS(0));
}

static bool matches_ip(const struct net_rule *rule, struct ip ip)
{
	if (rule->kind == RULE_RANGE)
		return in_range(rule->range, ip) || in_range(rule->range, ip_unwrapped(ip));
	return rule->kind == RULE_ANY || (rule->kind == RULE_PUBLIC && ip_is_public(ip));
}

bool net_rule_matches(const struct net_rule *rule, const char *name, struct endpoint endpoint)
{
	return matches_port(rule, endpoint.port) &&
	       (name ? matches_name(rule, name) : matches_ip(rule, endpoint.ip));
}

/* A wide range such as 0.0.0.0/0 happens to hold private addresses, but does not spell them out. */
static bool spells_out(const struct net_rule *rule)
{
	return rule->kind == RULE_RANGE && (rule->range.bits == 128 || range_is_private(rule->range));
}

bool net_rule_covers(const struct net_rule *outer, const struct net_rule *inner)
{
	if (!matches_port(outer, inner->port))
		return false;
	switch (inner->kind) {
	case RULE_NAME:
		return matches_name(outer, inner->name.text);
	case RULE_SUBDOMAINS:
		return outer->kind != RULE_NAME &&
		       (matches_name(outer, inner->name.text) ||
			(outer->kind == RULE_SUBDOMAINS && streq(outer->name.text, inner->name.text)));
	case RULE_RANGE:
		/* One public address passes for public, though it could be the host's own. */
		if (spells_out(inner) && !spells_out(outer) && !ip_is_public(inner->range.first))
			return false;
		return is_catch_all(outer) ||
		       (outer->kind == RULE_RANGE && outer->range.bits <= inner->range.bits &&
			(inner->range.bits < IPV4_BITS(0) ? range_contains(outer->range, inner->range.first)
							  : in_range(outer->range, inner->range.first)));
	default:
		return is_catch_all(outer);
	}
}

bool rules_pin_name_to(const struct net_rules *rules, const char *name, const struct ip *ip)
{
	for (size_t i = 0; i < rules->pin_count; i++)
		if (streq(rules->pins[i].name.text, name) && (!ip || ip_equal(rules->pins[i].ip, *ip)))
			return true;
	return false;
}

bool rules_pin_name(const struct net_rules *rules, const char *name)
{
	return rules_pin_name_to(rules, name, NULL);
}

bool rules_deny_name(const struct net_rules *rules, const char *name, uint16_t port)
{
	FOR_EACH_RULE(rule, rules, denied)
		if (matches_port(rule, port) && matches_name(rule, name))
			return true;
	return false;
}

bool rules_deny_address(const struct net_rules *rules, struct endpoint endpoint)
{
	FOR_EACH_RULE(rule, rules, denied)
		if (net_rule_matches(rule, NULL, endpoint))
			return true;
	return false;
}

/* A pinned name is another way to write its address, so a rule for the address lets it be used. */
static bool leads_to_name(const struct net_rules *rules, const struct net_rule *rule, const char *name)
{
	for (size_t i = 0; i < rules->pin_count; i++)
		if (streq(rules->pins[i].name.text, name) && matches_ip(rule, rules->pins[i].ip))
			return true;
	return matches_name(rule, name);
}

bool rules_allow_lookup(const struct net_rules *rules, const char *name)
{
	FOR_EACH_RULE(rule, rules, allowed)
		if (leads_to_name(rules, rule, name) && !rules_deny_name(rules, name, rule->port))
			return true;
	return false;
}

bool rules_allow_name(const struct net_rules *rules, const char *name, uint16_t port)
{
	FOR_EACH_RULE(rule, rules, allowed)
		if (matches_port(rule, port) && leads_to_name(rules, rule, name))
			return !rules_deny_name(rules, name, port);
	return false;
}

static bool grants(const struct net_rules *rules, const struct net_rule *rule, struct destination to)
{
	bool is_public = ip_is_public(to.ip) && !to.is_host_address;
	if (to.name && matches_name(rule, to.name))
		return is_public || rules_pin_name_to(rules, to.name, &to.ip);
	if (rule->kind == RULE_RANGE)
		return in_range(rule->range, to.ip) && (is_public || spells_out(rule));
	return is_public && is_catch_all(rule);
}

bool rules_allow_destination(const struct net_rules *rules, struct destination to)
{
	if (to.name && !rules_allow_name(rules, to.name, to.port))
		return false;
	if (rules_deny_address(rules, (struct endpoint){to.ip, to.port}))
		return false;
	FOR_EACH_RULE(rule, rules, allowed)
		if (matches_port(rule, to.port) && grants(rules, rule, to))
			return true;
	return false;
}

bool rules_open_loopback(const struct net_rules *rules, struct endpoint endpoint)
{
	FOR_EACH_RULE(rule, rules, allowed)
		if (rule->port && rule->port == endpoint.port && spells_out(rule) &&
		    in_range(rule->range, endpoint.ip))
			return ip_is_loopback(endpoint.ip);
	return false;
}

bool rules_deny_some_name(const struct net_rules *rules, uint16_t port)
{
	FOR_EACH_RULE(rule, rules, denied)
		if (matches_port(rule, port) && (rule->kind == RULE_NAME || rule->kind == RULE_SUBDOMAINS))
			return true;
	return false;
}

bool rules_restrict_names(const struct net_rules *rules, uint16_t port)
{
	if (rules_deny_some_name(rules, port))
		return true;
	FOR_EACH_RULE(rule, rules, allowed)
		if (matches_port(rule, port) && is_catch_all(rule))
			return false;
	return true;
}
