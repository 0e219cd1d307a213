/* Seeded damage to the files that trapbox parses before a run. The sanitized build catches stray accesses. */
#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>

#include "base/base.h"

#include <cmocka.h>

#include "supervisor/policy/file.h"
#include "vfs/git/index/index.h"

#define ROUNDS 5000

static void damage(struct buffer *out, const char *bytes, size_t size)
{
	static const char meaningful[] = "\0\n\t \"'\\[]{}:,-*&!|#~=.0\x7f\x80\xff";
	buffer_add(out, bytes, random() % 8 ? size : random() % size + 1);
	for (long count = 1 + random() % 3; count--;)
		out->data[random() % out->length] = meaningful[random() % (sizeof(meaningful) - 1)];
}

static int file_with(const struct buffer *contents)
{
	int fd = open_text_file("damaged", buffer_text(contents), contents->length);
	assert_true(fd >= 0);
	return fd;
}

/* What the policy in `text` is written as. False if it is refused. */
static bool rewrite(const struct buffer *text, struct buffer *out)
{
	AUTO_CLOSE int fd = file_with(text);
	AUTO_POLICY Trapbox__Policy *policy = policy_new();
	if (policy_read_file(policy, fd_path(fd).text))
		return false;
	AUTO_POLICY Trapbox__Policy *kept = policy_for_keeping(policy), *effective = policy_effective(kept);
	policy_write_yaml(effective, out);
	return true;
}

static void test_policy_is_refused_or_reads_back_the_same(void **state UNUSED)
{
	static const char *const samples[] = {
		"level: light\nro: &r [/a:/b, c]\nhide:\n  - \"*.pem\"\n  - *r\nenv: {A: 1, B: }\ntimeout: "
		"1m30s\n",
		"{\"memory\": \"1.5 GiB\", \"hide\": [\"\\ud83d\\ude00\", \"a\\\\b\"], \"user\": \"1:2\"}",
		"allow-net: |\n  a.test:443\n  [::1]:80\nkill-on: [net:*:22]\nquiet: yes\n",
	};
	AUTO_CLOSE int saved = dup(STDERR_FILENO), messages = memfd_create("messages", 0);
	size_t accepted = 0;
	for (size_t i = 0; i < ROUNDS; i++) {
		const char *sample = samples[i % ARRAY_SIZE(samples)];
		AUTO_BUFFER struct buffer text = {0}, first = {0}, second = {0};
		damage(&text, sample, strlen(sample));
		off_t said = lseek(messages, 0, SEEK_CUR);
		dup2(messages, STDERR_FILENO);
		bool is_read = rewrite(&text, &first);
		dup2(saved, STDERR_FILENO);
		assert_int_equal(lseek(messages, 0, SEEK_CUR) == said, is_read);
		if (!is_read)
			continue;
		accepted++;
		assert_true(rewrite(&first, &second));
		assert_string_equal(first.data, second.data);
	}
	assert_in_range(accepted, ROUNDS / 50, ROUNDS / 2);
}

static void make_index(struct buffer *index, char version)
{
	static const char zeros[62];
	buffer_add(index, (char[]){'D', 'I', 'R', 'C', 0, 0, 0, version, 0, 0, 0, 3}, 12);
	for (char i = 0; i < 3; i++) {
		buffer_add(index, zeros, sizeof(zeros));
		if (version == 4)
			buffer_add(index, &(char){i ? 9 : 0}, 1);
		buffer_printf(index, "a/b/%d/env", i);
		buffer_add(index, zeros, 1);
	}
	buffer_add(index, zeros, 20);
}

static void test_index_gives_no_more_paths_than_it_has_room_for(void **state UNUSED)
{
	for (size_t i = 0; i < ROUNDS; i++) {
		AUTO_BUFFER struct buffer file = {0}, damaged = {0};
		AUTO_GIT_INDEX struct git_index index = {0}, remains = {0};
		make_index(&file, i % 2 ? 2 : 4);
		assert_int_equal(git_index_parse(&index, &file, 20, NULL, NULL), 0);
		assert_int_equal(index.count, 3);
		damage(&damaged, file.data, file.length);
		git_index_parse(&remains, &damaged, 20, NULL, NULL);
		assert_in_range(remains.count, 0, 3);
	}
}

static void count_setting(const char *key, const char *value UNUSED, void *count)
{
	assert_non_null(strchr(key, '.'));
	++*(size_t *)count;
}

static void test_git_config_is_read_to_its_end(void **state UNUSED)
{
	static const char sample[] = "[user]\n\tname = \"A \\\"B\" c\\\nd ; e\n[include \"x\\y\"]path=z\\";
	size_t count = 0;
	for (size_t i = 0; i < ROUNDS; i++) {
		AUTO_BUFFER struct buffer text = {0};
		damage(&text, sample, strlen(sample));
		AUTO_CLOSE int fd = file_with(&text);
		git_config_visit(fd_path(fd).text, count_setting, &count);
	}
	assert_in_range(count, ROUNDS, 2 * ROUNDS);
}

int main(int argc, char **argv)
{
	srandom(argc > 1 ? strtoul(argv[1], NULL, 10) : 1);
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_policy_is_refused_or_reads_back_the_same),
		cmocka_unit_test(test_index_gives_no_more_paths_than_it_has_room_for),
		cmocka_unit_test(test_git_config_is_read_to_its_end),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
