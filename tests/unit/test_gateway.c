/* What HTTP rules decide, and what the scrubber lets through. No socket is opened here. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "helpers/gateway/ruleset.h"
#include "helpers/gateway/scrubber.h"

static enum gateway_outcome judge_at(const char *rules, const char *host, uint16_t port, const char *method,
				     const char *text)
{
	struct ruleset *ruleset = ruleset_new(1, NULL);
	CLEANUP(target_free) struct target target;
	assert_null(ruleset_replace(ruleset, rules));
	const enum gateway_outcome outcome =
		target_read(text, &target) ? GATEWAY_AMBIGUOUS
					   : ruleset_judge(ruleset, host, port, method, &target).outcome;
	ruleset_free(ruleset);
	return outcome;
}

static void expect(enum gateway_outcome outcome, const char *rules, const char *const *targets)
{
	for (; *targets; targets++)
		if (judge_at(rules, "h.test", 443, "GET", *targets) != outcome)
			fail_msg("%s under %s: not outcome %d", *targets, rules, outcome);
}
#define EXPECT(outcome, rules, ...) expect(outcome, rules, (const char *[]){__VA_ARGS__, NULL})

static void bad_rules_are_refused(UNUSED void **state)
{
	static const char *const rules[] = {"h/",      "get h/",      "GET h",        "GET https://h/",
					    "GET */",  "GET public/", "GET h:0/",     "GET h/a b",
					    "GET h/%", "GET h/%2A",   "GET h/a/../b", "GET h/a//b",
					    "GET /",   "GET h/a/."};
	static const char *const secrets[] = {"KEY",   "@h",         "1KEY@h",         "KEY@",
					      "KEY@*", "KEY@h/path", "KEY@10.0.0.0/8", "K-Y@h"};
	struct http_rule rule;
	struct secret_rule secret;
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		assert_non_null(http_rule_parse(rules[i], &rule));
	for (size_t i = 0; i < ARRAY_SIZE(secrets); i++)
		assert_non_null(secret_rule_parse(secrets[i], &secret));
	assert_null(http_rule_parse("* [::1]:8/a%20b/", &rule));
	assert_string_equal(rule.glob, "/a b/");
	assert_null(secret_rule_parse("KEY@*.H.test", &secret));
	assert_true(site_matches(&secret.site, "a.h.test", 443));
	assert_false(site_matches(&secret.site, "a.h.test", 80) ||
		     site_matches(&secret.site, "ah.test", 443));
}

static void a_rule_speaks_of_its_own_host_port_and_method(UNUSED void **state)
{
	const char *rules = "allow GET h.test:443/a\ndeny GET 10.0.0.1/a";
	assert_int_equal(judge_at(rules, "h.test", 443, "POST", "/a"), GATEWAY_UNLISTED);
	assert_int_equal(judge_at(rules, "h.test", 443, "HEAD", "/a"), GATEWAY_UNLISTED);
	assert_int_equal(judge_at(rules, "h.test", 8443, "POST", "/a"), GATEWAY_PASSED);
	assert_int_equal(judge_at(rules, "10.0.0.1", 80, "HEAD", "/a"), GATEWAY_DENIED);
	assert_int_equal(judge_at(rules, "10.0.0.1", 80, "POST", "/a"), GATEWAY_PASSED);
}

static void every_reading_must_be_allowed(UNUSED void **state)
{
	const char *rules = "allow GET h.test/a/**\nallow GET h.test/one/*/x\nallow GET h.test/exact";
	EXPECT(GATEWAY_PASSED, rules, "/a/", "/a/b/c?/../..", "/%61/b", "/a/b/../c", "/a//b", "/a/@s%2fname",
	       "/a/b;c", "/a/x%2520y", "/a/v1...v2", "/one/b/x", "/exact?q");
	EXPECT(GATEWAY_UNLISTED, rules, "/a", "/A/b", "/a/..", "/a/../b", "/a/%2e%2e/b", "/a/.%2E/b",
	       "/a%2f..%2fb", "/a//../b", "/a/b%2fc/../../d", "/a/..;x/b", "/a/..\\b", "/a/..%5cb",
	       "/a/%252e%252e/b", "/a/..%20/b", "/b/../a/c", "/a/..%3f/b", "/one/b/c/x", "/one/b%2fc/x",
	       "/one/../x", "/one//x", "/exact/");
	EXPECT(GATEWAY_AMBIGUOUS, rules, "/a/%", "/a/%0a", "/a/%c0%ae%c0%ae/b", "/a/#", "a");
}

static void any_reading_is_denied(UNUSED void **state)
{
	const char *rules = "allow * h.test/**\ndeny * h.test/admin/**\ndeny * h.test/key";
	EXPECT(GATEWAY_DENIED, rules, "/admin", "/ADMIN/a", "//admin/a", "/./admin/a", "/a/../admin/",
	       "/../admin/a", "/admin/../a", "/admin;x/a", "/admin;%2f..%2fb/a", "/admin\\a", "/%2561dmin/a",
	       "/key/", "/key.", "/key%20", "/key;a", "/key%3fa", "/key%2500a");
	EXPECT(GATEWAY_PASSED, rules, "/", "/admins", "/a/admin/b", "/keys", "/a?/admin/");
}

static void queries(UNUSED void **state)
{
	const char *allowing = "allow GET h.test/refs?service=fetch&v=*",
		   *denying = "deny GET h.test/refs?service=push";
	EXPECT(GATEWAY_PASSED, allowing, "/refs?service=fetch&v=1/2", "/refs?v=&%73ervice=fetch");
	EXPECT(GATEWAY_UNLISTED, allowing, "/refs", "/refs?service=fetch",
	       "/refs?service=fetch&v=1&service=push", "/refs?service=fetch&v=1;service=push");
	EXPECT(GATEWAY_DENIED, denying, "/refs?service=push", "/refs?a=b&service=%70ush&service=fetch");
	EXPECT(GATEWAY_PASSED, denying, "/refs", "/refs?service=fetch");
}

static bool covers(const char *outer_text, const char *inner_text)
{
	struct http_rule outer, inner;
	assert_null(http_rule_parse(outer_text, &outer) ?: http_rule_parse(inner_text, &inner));
	return http_rule_covers(&outer, &inner);
}

static void a_rule_covers_only_narrower_ones(UNUSED void **state)
{
	assert_true(covers("* *.test/**", "GET h.test:1/a/**/b?c"));
	assert_true(covers("GET h/a/*", "GET h/a/b*"));
	assert_false(covers("GET h/a/*", "GET h/a/**"));
	assert_false(covers("GET h/a/b", "GET h/a/*"));
	assert_false(covers("GET h/a", "* h/a"));
	assert_false(covers("GET h:1/a", "GET h/a"));
	assert_false(covers("GET h/a?b", "GET h/a"));
}

static void a_glob_does_not_backtrack(UNUSED void **state)
{
	AUTO_FREE char *text = xprintf("/%010000d", 0);
	assert_false(http_glob_matches("/**0**0**0**0**0**0**0**0**0**0**1", text, false));
}

static void fill_randomly(char *text, size_t length)
{
	for (size_t i = 0; i < length; i++)
		text[i] = "ab"[random() % 2];
	text[length] = '\0';
}

/* With two letters, near misses and overlaps are everywhere. */
static void the_scrubber_agrees_with_strstr_however_the_stream_is_cut(UNUSED void **state)
{
	srandom(1);
	for (int round = 0; round < 3000; round++) {
		char secret[80], noise[80];
		AUTO_BUFFER struct buffer text = {0}, expected = {0}, got = {0};
		fill_randomly(secret, MIN_SECRET_BYTES + random() % 60);
		for (int i = 0; i < 6; i++) {
			fill_randomly(noise, random() % 70);
			buffer_printf(&text, "%s%.*s", noise, (int)(random() % 100), secret);
		}
		const char *rest = text.data;
		for (const char *found; (found = strstr(rest, secret)); rest = found + strlen(secret))
			buffer_printf(&expected, "%.*s-", (int)(found - rest), rest);
		buffer_add_text(&expected, rest);

		struct scrubber *scrubber = scrubber_new(NULL);
		scrubber_add(scrubber, secret, "-");
		for (size_t at = 0, piece = 1 + random() % 200; at < text.length; at += piece)
			scrub(scrubber, text.data + at, MIN(piece, text.length - at),
			      random() % 4 ? SCRUB_MIDWAY : SCRUB_AT_PAUSE, &got);
		scrub(scrubber, NULL, 0, SCRUB_AT_END, &got);
		scrubber_free(scrubber);
		assert_string_equal(buffer_text(&got), buffer_text(&expected));
	}
}

static size_t passed_of(const char *text, enum scrub_moment moment)
{
	struct scrubber *scrubber = scrubber_new(NULL);
	AUTO_BUFFER struct buffer got = {0};
	scrubber_add_secret(scrubber, "key-12345678", "the-stand-in");
	scrub(scrubber, text, strlen(text), moment, &got);
	scrubber_free(scrubber);
	return got.length;
}

static void a_right_guess_is_held_back_like_a_wrong_one(UNUSED void **state)
{
	assert_int_not_equal(passed_of("is key-1", SCRUB_AT_PAUSE), passed_of("is key-2", SCRUB_AT_PAUSE));
	assert_int_equal(passed_of("is key-1", SCRUB_MIDWAY), passed_of("is key-2", SCRUB_MIDWAY));
	assert_int_equal(passed_of("key-1\n", SCRUB_MIDWAY), strlen("key-1\n"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bad_rules_are_refused),
		cmocka_unit_test(a_rule_speaks_of_its_own_host_port_and_method),
		cmocka_unit_test(every_reading_must_be_allowed),
		cmocka_unit_test(any_reading_is_denied),
		cmocka_unit_test(queries),
		cmocka_unit_test(a_right_guess_is_held_back_like_a_wrong_one),
		cmocka_unit_test(a_rule_covers_only_narrower_ones),
		cmocka_unit_test(a_glob_does_not_backtrack),
		cmocka_unit_test(the_scrubber_agrees_with_strstr_however_the_stream_is_cut),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
