/* The input is a policy file. If it has one line, that is also tried as the value of every option. */
#include "supervisor/policy/file.h"
#include "supervisor/policy/options.h"
#include "supervisor/policy/within.h"
#include "tests/fuzz/fuzz.h"

/* What the policy in a file is written as. False if it is refused. */
static bool rewrite(const void *data, size_t size, struct buffer *out)
{
	AUTO_CLOSE int fd = input_as_file(data, size);
	AUTO_POLICY Trapbox__Policy *policy = policy_new();
	if (policy_read_file(policy, fd_path(fd).text))
		return false;
	AUTO_POLICY Trapbox__Policy *kept = policy_for_keeping(policy), *effective = policy_effective(kept);
	policy_write_yaml(effective, out);
	json_decref(policy_to_json(effective));
	AUTO_STRINGS struct strings excess = {0};
	network_find_excess(effective, effective, &excess);
	return true;
}

/* How the option's value is spelled once it has been read. NULL if it is refused. */
static char *respell(const struct policy_option *option, const char *text)
{
	AUTO_POLICY Trapbox__Policy *policy = policy_new();
	if (option_set(policy, option, text, &(struct option_source){"--", "/folder"}))
		return NULL;
	return option_format(option, policy_get(policy, option_field(option), 0));
}

static void read_value(const char *text)
{
	FOR_EACH_OPTION(option) {
		AUTO_FREE char *first = respell(option, text),
			       *second = first ? respell(option, first) : NULL;
		REQUIRE(!first || (second && streq(first, second)));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUFFER struct buffer first = {0}, second = {0};
	if (rewrite(data, size, &first)) {
		REQUIRE(rewrite(first.data, first.length, &second));
		REQUIRE(streq(first.data, second.data));
	}
	AUTO_STRINGS struct strings lines = input_as_lines(data, size);
	if (lines.count == 1)
		read_value(lines.items[0]);
	return 0;
}
