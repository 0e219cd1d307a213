/* The input is a DNS question, a socket address, and lines with addresses, names and rules. No socket is
 * made. */
#include "emulation/net/dns/message.h"
#include "emulation/net/socket.h"
#include "tests/fuzz/fuzz.h"

#define MAX_LINES 16

static void answer_question(const uint8_t *data, size_t size)
{
	struct dns_question question;
	int code = dns_read_question(data, size, &question);
	if (code < 0)
		return;
	REQUIRE(question.wire_size <= size);
	AUTO_BUFFER struct buffer answer = {0};
	struct ip ip;
	struct host_name name;
	if (code == ns_r_noerror && dns_reverse_address(question.text, &ip))
		dns_write_address(&answer, &question, ip);
	else if (code == ns_r_noerror && host_name_parse(question.text, &name))
		dns_write_name(&answer, &question, name.text);
	else
		dns_write_empty(&answer, &question, code);
	REQUIRE(answer.length >= question.wire_size && memcmp(answer.data, data, 2) == 0);
	/* Else two resolvers could keep each other busy. */
	REQUIRE(dns_read_question((const uint8_t *)answer.data, answer.length, &question) < 0);
}

static void check_endpoint(struct endpoint endpoint)
{
	struct socket_address address = address_from_endpoint(endpoint, AF_UNSPEC);
	REQUIRE(endpoint_equal(endpoint_from_address(&address.any), endpoint));
	struct short_text text = endpoint_text(endpoint);
	char *host, *port;
	struct ip ip;
	REQUIRE(split_host_and_port(text.text, &host, &port) && ip_parse(host, &ip));
	REQUIRE(ip_equal(ip, endpoint.ip));
	REQUIRE(!ip_is_public(ip) || !(ip_is_loopback(ip) || ip_is_any(ip) || ip_is_multicast(ip)));
	REQUIRE(!ip_is_public(ip) || ip_is_public(ip_unwrapped(ip)));
}

static void read_socket_address(const uint8_t *data, size_t size, int family, int type)
{
	struct socket_address address = {.bytes = {0}, .length = MIN(size, sizeof(struct sockaddr_storage))};
	memcpy(address.bytes, data, MIN(size, sizeof(address.local)));
	struct socket socket = {.family = family, .type = type, .local = unnamed_address(family)};
	struct endpoint endpoint;
	if (destination_for_socket(&socket, &address, &endpoint))
		return;
	REQUIRE(!ip_is_any(endpoint.ip) && (family == AF_INET6 || ip_is_v4(endpoint.ip)));
	check_endpoint(endpoint);
}

static void judge(const struct net_rule *rule, const char *text)
{
	struct host_name name;
	struct destination to = {.ip = IPV4(192, 0, 2, 1), .port = rule->port ?: 443};
	if (host_name_parse(text, &name))
		to.name = name.text;
	else if (!ip_parse(text, &to.ip))
		return;
	struct net_rule copy = *rule;
	struct net_rules rules = {.allowed = &copy, .allowed_count = 1};
	/* Only a rule that spells out a private address reaches one. */
	if (rules_allow_destination(&rules, to))
		REQUIRE(ip_is_public(to.ip) || rule->kind == RULE_RANGE);
	if (to.name && rules_allow_name(&rules, to.name, to.port))
		REQUIRE(rules_allow_lookup(&rules, to.name));
	rules.denied = &copy;
	rules.denied_count = 1;
	REQUIRE(!rules_allow_destination(&rules, to));
}

static void read_line(const char *line, const struct strings *lines)
{
	struct ip ip;
	if (ip_parse(line, &ip))
		check_endpoint((struct endpoint){ip, 80});
	struct host_name name, again;
	if (host_name_parse(line, &name))
		REQUIRE(host_name_parse(name.text, &again) && streq(name.text, again.text));
	struct pinned_name pin;
	if (!pinned_name_parse(line, &pin))
		REQUIRE(host_name_parse(pin.name.text, &again));
	struct net_rule rule;
	if (net_rule_parse(line, &rule))
		return;
	for (size_t i = 0; i < MIN(lines->count, MAX_LINES); i++)
		judge(&rule, lines->items[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	answer_question(data, size);
	read_socket_address(data, size, AF_INET, SOCK_STREAM);
	read_socket_address(data, size, AF_INET6, SOCK_DGRAM);
	AUTO_STRINGS struct strings lines = input_as_lines(data, size);
	for (size_t i = 0; i < MIN(lines.count, MAX_LINES); i++)
		read_line(lines.items[i], &lines);
	return 0;
}
