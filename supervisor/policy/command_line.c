/* Not getopt_long, which takes any unique prefix: each new option would break someone's script. */
#include "supervisor/policy/command_line.h"

#include <stdio.h>

#include "base/message.h"
#include "supervisor/policy/file.h"
#include "supervisor/policy/options.h"

#define HELP_COLUMN 32

static const struct verb_option policy_file = {
	.name = "policy",
	.value_name = "FILE",
	.help = "Read options from a YAML or JSON file; flags add to it"};

static void print_option(char letter, const char *name, const char *value_name, const char *help)
{
	int width = letter ? printf("  -%c, ", letter) : printf("      ");
	width += printf("--%s %s", name, value_name ?: "");
	if (width >= HELP_COLUMN) {
		putchar('\n');
		width = 0;
	}
	printf("%*s%s\n", HELP_COLUMN - width, "", help);
}

static void print_help(const struct command_line *line)
{
	printf("Usage: trapbox %s\n\n%s\n", line->usage, line->about);
	if (line->own || !line->only_own)
		putchar('\n');
	for (const struct verb_option *own = line->own; own && own->name; own++)
		print_option(own->letter, own->name, own->value_name, own->help);
	if (line->only_own)
		return;
	print_option(0, policy_file.name, policy_file.value_name, policy_file.help);
	FOR_EACH_OPTION(option) {
		if (line->lists && !line->lists(option))
			continue;
		if (option->heading)
			printf("\n%s:\n", option->heading);
		print_option(option->letter, option->name, option->value_name, option->help);
	}
}

/* One flag, taken apart. */
struct flag {
	char *spelled;     /* "--name" or "-n" */
	const char *value; /* attached to it, or NULL */
	const struct policy_option *option;
	const struct verb_option *own;
};

static void free_flag(struct flag *flag)
{
	free(flag->spelled);
}

static struct flag identify(const struct command_line *line, const char *argument)
{
	bool is_long = argument[1] == '-';
	size_t length = is_long ? strcspn(argument, "=") : 2;
	struct flag flag = {.spelled = xstrndup(argument, length)};
	if (argument[length])
		flag.value = argument + length + (argument[length] == '=');
	if (is_long)
		flag.option = option_named(flag.spelled + 2);
	FOR_EACH_OPTION(option)
		if (option->letter == argument[1])
			flag.option = option;
	if (line->only_own)
		flag.option = NULL;
	for (const struct verb_option *own = line->own; own && own->name; own++)
		if (is_long ? streq(own->name, flag.spelled + 2) : own->letter == argument[1])
			flag.own = own;
	if (streq(flag.spelled, "--policy") && !line->only_own)
		flag.own = &policy_file;
	return flag;
}

/* Docker's options, of which some are one letter away from one of ours that means something else. */
static const char *advise_docker_user(const char *name)
{
	static const struct {
		const char *names[4], *advice;
	} histories[] = {
		{{"i", "t", "it", "ti"}, "stdin and the terminal are passed on without it"},
		{{"v", "volume", "mount"}, "mount with --ro, --rw or --cow HOST[:GUEST]"},
		{{"p"}, "use --publish"},
		{{"m"}, "use --memory"},
		{{"net", "network"},
		 "there is no network unless you give --allow-net, such as --allow-net public"},
		{{"name"}, "use --keep NAME"},
		{{"d", "detach"}, "use trapbox start NAME, and then trapbox exec"},
	};
	for (size_t i = 0; i < ARRAY_SIZE(histories); i++)
		for (size_t j = 0; j < ARRAY_SIZE(histories[i].names) && histories[i].names[j]; j++)
			if (streq(name, histories[i].names[j]))
				return histories[i].advice;
	return NULL;
}

static int report_unknown(const struct command_line *line, const char *verb, const char *argument)
{
	AUTO_FREE char *spelled = xstrndup(argument, strcspn(argument, "="));
	const char *name = spelled + strspn(spelled, "-");
	const char *advice = line->only_own ? NULL : advise_docker_user(name);
	if (advice)
		return report_error("unknown option %s: %s", spelled, advice);
	const char *meant = strlen(name) > 1 && !line->only_own ? option_suggest(name) : NULL;
	if (meant)
		return report_error("unknown option %s: did you mean --%s?", spelled, meant);
	return report_error("unknown option %s: see trapbox %s --help", spelled, verb);
}

/* Moves `*next` past the flag and its value. */
static int read_flag(struct command_line *line, Trapbox__Policy *flags, const char *verb, char ***next)
{
	const char *argument = *(*next)++;
	CLEANUP(free_flag) struct flag flag = identify(line, argument);
	if (!flag.option && !flag.own)
		return report_unknown(line, verb, argument);
	const char *value_name = flag.own ? flag.own->value_name : flag.option->value_name;
	if (value_name && !flag.value) {
		if (!**next || streq(**next, "--"))
			return report_error("%s needs a value: %s", flag.spelled, value_name);
		flag.value = *(*next)++;
	}
	if (!flag.own)
		return option_set(flags, flag.option, flag.value ?: "true",
				  &(struct option_source){.prefix = "--"});
	line->has_policy_file |= flag.own == &policy_file;
	if (flag.own == &policy_file)
		return policy_read_with_keys(line->policy, flag.value, NULL, &line->file_keys);
	if (!value_name && flag.value)
		return report_error("%s takes no value", flag.spelled);
	if (flag.own->values)
		strings_add(flag.own->values, flag.value ?: flag.own->name);
	else
		*flag.own->value = flag.value ?: flag.own->name;
	return 0;
}

int command_line_parse(struct command_line *line, char **argv)
{
	line->policy = policy_new();
	/* Flags go on top of the files, wherever they stand. */
	AUTO_POLICY Trapbox__Policy *flags = policy_new();
	char **next = argv + 1;
	size_t early_operands = 0; /* gathered at the front of argv */
	while (*next && !streq(*next, "--")) {
		if ((*next)[0] != '-' || !(*next)[1]) {
			if (line->has_subject && !line->subject) {
				line->subject = *next++;
				continue;
			}
			if (!line->only_own || line->has_subject)
				break;
			argv[1 + early_operands++] = *next++;
			continue;
		}
		if (streq(*next, "--help") || streq(*next, "-h")) {
			print_help(line);
			line->printed_help = true;
			return 0;
		}
		int err = read_flag(line, flags, argv[0], &next);
		if (err)
			return err;
	}
	policy_merge(line->policy, flags);
	line->operands = next + (*next && streq(*next, "--")) - early_operands;
	memmove(line->operands, argv + 1, early_operands * sizeof(*argv));
	return 0;
}

void command_line_free(struct command_line *line)
{
	policy_free(&line->policy);
	strings_free(&line->file_keys);
}

int command_line_parse_own(struct command_line *line, char **argv, size_t min_operands, size_t max_operands)
{
	line->only_own = true;
	int err = command_line_parse(line, argv);
	if (err || line->printed_help)
		return err ?: 1;
	size_t count = 0;
	while (line->operands[count])
		count++;
	return count < min_operands || count > max_operands ? report_error("usage: trapbox %s", line->usage)
							    : 0;
}

int verb_exit_status(int result)
{
	return result < 0 ? EXIT_TRAPBOX_ERROR : 0;
}
