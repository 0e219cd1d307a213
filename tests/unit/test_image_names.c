/* Where a name or a URL leads. No socket is made. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "helpers/fetch/url.h"
#include "helpers/image/reference.h"

#define HEX "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void names_lead_where_they_do_in_docker(void **state UNUSED)
{
	static const char *const cases[][4] = {
		{"python", "registry-1.docker.io", "library/python", "python:latest"},
		{"python:3.12", "registry-1.docker.io", "library/python", "python:3.12"},
		{"docker.io/python:3.12", "registry-1.docker.io", "library/python", "python:3.12"},
		{"docker://index.docker.io/library/python:3.12", "registry-1.docker.io", "library/python",
		 "python:3.12"},
		{"user/name", "registry-1.docker.io", "user/name", "user/name:latest"},
		{"docker.io/a.b/name", "registry-1.docker.io", "a.b/name", "docker.io/a.b/name:latest"},
		{"python@sha256:" HEX, "registry-1.docker.io", "library/python", "python"},
		{"localhost:5000", "registry-1.docker.io", "library/localhost", "localhost:5000"},
		{"localhost/name", "localhost", "name", "localhost/name:latest"},
		{"Registry.Test:5000/a/b/c:v1@sha256:" HEX, "registry.test:5000", "a/b/c",
		 "registry.test:5000/a/b/c:v1"},
		{"[::1]:5000/name", "[::1]:5000", "name", "[::1]:5000/name:latest"},
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_REFERENCE struct image_reference reference;
		assert_null(image_reference_parse(cases[i][0], &reference));
		assert_string_equal(reference.place, cases[i][1]);
		assert_string_equal(reference.repository, cases[i][2]);
		assert_string_equal(reference.name, cases[i][3]);
	}
}

static void what_is_no_name_is_refused(void **state UNUSED)
{
	static const char *const cases[] = {"",
					    "Python",
					    "python:",
					    "a//b",
					    "a/../b",
					    "./image.tar",
					    "/image.tar",
					    "python:a b",
					    "python@sha256:12",
					    "https://registry.test/name",
					    "user:secret@registry.test/name",
					    "name\r\n",
					    "oci:"};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_REFERENCE struct image_reference reference;
		if (!image_reference_parse(cases[i], &reference))
			fail_msg("%s is accepted", cases[i]);
	}
}

static bool may_follow(const char *from, const char *to)
{
	AUTO_URL struct url registry, url;
	assert_true(url_parse(from, NULL, &registry));
	return url_parse(to, &registry, &url) && url_may_follow(&registry, &url);
}

static void plain_http_is_for_loopback_only(void **state UNUSED)
{
	assert_true(may_follow("https://registry.test", "https://other.test/blob"));
	assert_true(may_follow("http://localhost:5000", "/blob"));
	assert_true(may_follow("https://127.0.0.1", "http://[::1]:9000/blob"));
	assert_false(may_follow("https://registry.test", "http://registry.test/blob"));
	assert_false(may_follow("https://registry.test", "http://127.0.0.1/blob"));
	assert_false(may_follow("http://localhost", "http://169.254.169.254/"));
	assert_false(may_follow("http://localhost", "http://localhost.test/"));
	assert_false(may_follow("http://localhost", "http://localhost@other.test/"));
	assert_false(may_follow("http://localhost", "file:///etc/passwd"));
	assert_false(may_follow("http://localhost", "/blob\r\nHeader: value"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_lead_where_they_do_in_docker),
		cmocka_unit_test(what_is_no_name_is_refused),
		cmocka_unit_test(plain_http_is_for_loopback_only),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
