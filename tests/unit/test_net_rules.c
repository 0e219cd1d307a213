/* What the egress rules decide. No socket is opened here, so any address can be tried. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "emulation/net/outside/rules.h"

#define NAME "files.example.test"

static const char *const private_addresses[] = {
	"0.0.0.0",
	"0.1.2.3",
	"10.0.0.1",
	"100.100.100.200",
	"127.0.0.1",
	"127.255.0.9",
	"168.63.129.16",
	"169.254.169.254",
	"172.16.0.1",
	"172.31.255.255",
	"192.0.0.192",
	"192.168.1.1",
	"198.18.0.1",
	"224.0.0.1",
	"240.0.0.1",
	"255.255.255.255",
	"::",
	"::1",
	"::10.0.0.1",
	"::8.8.8.8",
	"::ffff:127.0.0.1",
	"::ffff:a9fe:a9fe",
	"::ffff:0:127.0.0.1",
	"64:ff9b::169.254.169.254",
	"64:ff9b::7f00:1",
	"64:ff9b:1::8.8.8.8",
	"100::1",
	"2001:0:4136:e378::1",
	"2001:db8::1",
	"2002:a9fe:a9fe::1",
	"fd00:ec2::254",
	"fe80::1",
	"fec0::1",
	"ff02::1",
};
static const char *const public_addresses[] = {
	"1.1.1.1",        "9.255.255.255",    "11.0.0.0",        "100.63.255.255",
	"100.128.0.0",    "172.15.255.255",   "172.32.0.0",      "223.255.255.255",
	"::ffff:8.8.8.8", "64:ff9b::8.8.8.8", "2002:808:808::1", "2606:4700::1111",
};

/* Words of `text` are rules that allow, "!RULE" to deny, or "=NAME:IP" to pin. */
static struct net_rules rules_of(const char *text)
{
	struct net_rules rules = {0};
	AUTO_FREE char *copy = xstrdup(text);
	for (char *rest, *word = strtok_r(copy, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
		if (word[0] == '!')
			assert_null(net_rule_parse(word + 1, &APPEND(rules.denied, rules.denied_count)));
		else if (word[0] == '=')
			assert_null(pinned_name_parse(word + 1, &APPEND(rules.pins, rules.pin_count)));
		else
			assert_null(net_rule_parse(word, &APPEND(rules.allowed, rules.allowed_count)));
	}
	return rules;
}

#define AUTO_RULES CLEANUP(net_rules_free)

static void expect(bool allowed, const char *text, const char *name, const char *address, uint16_t port)
{
	AUTO_RULES struct net_rules rules = rules_of(text);
	struct destination destination = {.name = name, .port = port};
	assert_true(ip_parse(address, &destination.ip));
	if (rules_allow_destination(&rules, destination) != allowed)
		fail_msg("'%s' should %s %s at %s port %u", text, allowed ? "allow" : "deny", name ?: "-",
			 address, port);
}

static void private_addresses_have_to_be_spelled_out(UNUSED void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(private_addresses); i++) {
		const char *address = private_addresses[i];
		AUTO_FREE char *spelled = xprintf(NAME " %s", address),
			       *pinned = xprintf(NAME " =" NAME ":%s", address);
		expect(false, "public * 0.0.0.0/0 ::/0 128.0.0.0/1", NULL, address, 80);
		expect(false, "public *.example.test " NAME " 0.0.0.0/0", NAME, address, 80);
		expect(true, spelled, NULL, address, 80);
		expect(true, spelled, NAME, address, 80);
		expect(true, pinned, NAME, address, 80);
		expect(false, pinned, NULL, address, 80);
	}
	expect(true, "10.0.0.0/8", NULL, "10.1.2.3", 80);
	expect(false, "10.0.0.0/7", NULL, "10.1.2.3", 80);
	expect(false, "10.0.0.0/8", NAME, "10.1.2.3", 80);
	expect(false, NAME " =" NAME ":10.0.0.1", NAME, "10.0.0.2", 80);
}

static void public_addresses_need_a_rule(UNUSED void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(public_addresses); i++) {
		expect(true, "public", NULL, public_addresses[i], 80);
		expect(true, NAME, NAME, public_addresses[i], 80);
		expect(false, NAME, NULL, public_addresses[i], 80);
		expect(false, "", NULL, public_addresses[i], 80);
	}
	expect(false, "::/0", NULL, "8.8.8.8", 80);
	expect(false, "0.0.0.0/0", NULL, "2606:4700::1111", 80);
}

static void hosts_own_address_is_private(UNUSED void **state)
{
	struct destination own = {.ip = IPV4(8, 8, 8, 8), .port = 80, .is_host_address = true};
	AUTO_RULES struct net_rules wide = rules_of("public 8.8.0.0/16"), exact = rules_of("8.8.8.8");
	assert_false(rules_allow_destination(&wide, own));
	assert_true(rules_allow_destination(&exact, own));
}

static void deny_wins_in_every_spelling(UNUSED void **state)
{
	static const char *const spellings[] = {"8.8.8.8", "::ffff:8.8.8.8", "64:ff9b::808:808",
						"2002:808:808::"};
	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		expect(false, "public 8.8.8.8 !8.8.8.0/24", NULL, spellings[i], 80);
		expect(false, NAME " !8.8.8.8:80", NAME, spellings[i], 80);
		expect(true, NAME " !8.8.8.8:81", NAME, spellings[i], 80);
	}
	expect(false, "public !*.example.test", NAME, "8.8.8.8", 80);
	expect(false, "10.0.0.1 !*:22", NULL, "10.0.0.1", 22);
	expect(false, NAME " =" NAME ":10.0.0.1 !10.0.0.0/8", NAME, "10.0.0.1", 80);
}

static void names_match_by_whole_labels_and_port(UNUSED void **state)
{
	expect(true, "*.Example.TEST.:443", "a.b.example.test", "8.8.8.8", 443);
	expect(false, "*.example.test:443", "a.example.test", "8.8.8.8", 80);
	expect(false, "*.example.test", "example.test", "8.8.8.8", 80);
	expect(false, "*.example.test", "badexample.test", "8.8.8.8", 80);
	expect(false, "example.test", "a.example.test", "8.8.8.8", 80);
	expect(true, "[2606:4700::1111]:53", NULL, "2606:4700::1111", 53);
	expect(false, "2606:4700::/32:53", NULL, "2606:4700::1111", 54);
	expect(true, "10.0.0.1:5432 =db:10.0.0.1", "db", "10.0.0.1", 5432);
}

static void only_names_with_an_allowed_port_are_looked_up(UNUSED void **state)
{
	AUTO_RULES struct net_rules rules =
		rules_of("a.test:1 b.test:1 c.test *.d.test 8.8.8.8 !b.test:1 !c.test:1 !x.d.test");
	assert_true(rules_allow_lookup(&rules, "a.test"));
	assert_false(rules_allow_lookup(&rules, "b.test"));
	assert_true(rules_allow_lookup(&rules, "c.test"));
	assert_false(rules_allow_lookup(&rules, "x.d.test"));
	assert_false(rules_allow_lookup(&rules, "other.test"));
}

/* A proxy would read each of these as an address. */
static void numbers_and_junk_are_not_names(UNUSED void **state)
{
	static const char *const texts[] = {"2130706433", "0x7f000001", "127.1", "0177.0.0.1", "127.0.0.0X1",
					    "",           ".",          "a..b",  ".a",         "a b",
					    "a\r\nb",     "a@b",        "a:1",   "a/b",        "a.."};
	struct host_name name;
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		if (host_name_parse(texts[i], &name))
			fail_msg("'%s' passed for a name", texts[i]);
	AUTO_FREE char *long_label = xprintf("%064d.test", 0);
	assert_false(host_name_parse(long_label, &name));
	assert_true(host_name_parse(long_label + 1, &name));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(private_addresses_have_to_be_spelled_out),
		cmocka_unit_test(public_addresses_need_a_rule),
		cmocka_unit_test(hosts_own_address_is_private),
		cmocka_unit_test(deny_wins_in_every_spelling),
		cmocka_unit_test(names_match_by_whole_labels_and_port),
		cmocka_unit_test(only_names_with_an_allowed_port_are_looked_up),
		cmocka_unit_test(numbers_and_junk_are_not_names),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
