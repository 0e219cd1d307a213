#include "supervisor/policy/command.h"

#include <stdio.h>

#include "base/message.h"
#include "supervisor/policy/command_line.h"
#include "supervisor/policy/earlier.h"
#include "supervisor/policy/file.h"
#include "supervisor/policy/within.h"
#include "supervisor/state/snapshots.h"

#define EXIT_EXCEEDS_CEILING 1

static int print_help(void)
{
	puts("Usage: trapbox policy check FILE... [--within CEILING]\n"
	     "       trapbox policy show [--json] [OPTION...]\n"
	     "       trapbox policy schema\n\n"
	     "  check    Validate policy files; exit 1 if one grants more than the policy file CEILING\n"
	     "  show     Print the policy that these options of `run` come to, as a policy file\n"
	     "  schema   Print the JSON Schema of policy files, for editors");
	return 0;
}

static bool asks_for_help(const char *argument)
{
	return streq(argument, "--help") || streq(argument, "-h");
}

static void print_json(json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2));
	putchar('\n');
	json_decref(value);
}

static int show(char **argv)
{
	const char *as_json = NULL;
	AUTO_COMMAND_LINE struct command_line line = {
		.usage = "policy show [--json] [OPTION...]",
		.about = "Prints the policy that a level, a kept sandbox, policy files and flags come to.",
		.own =
			(struct verb_option[]){
				{"json", 0, NULL, "Print JSON in place of YAML", &as_json, NULL}, {0}},
	};
	int err = command_line_parse(&line, argv);
	if (err || line.printed_help)
		return err;
	if (*line.operands)
		return report_error("policy show takes only options: for a file, write --policy %s",
				    *line.operands);
	AUTO_BUFFER struct buffer stored = {0};
	err = state_peek_policy((struct state_names){line.policy->keep, .source = line.policy->from},
				&stored);
	const struct policy_sources sources = {
		.named = line.policy, .has_file = line.has_policy_file, .may_be_long_lived = true};
	AUTO_POLICY Trapbox__Policy *given = err ? NULL : policy_with_earlier(&sources, &stored);
	if (!given)
		return -EINVAL;
	AUTO_POLICY Trapbox__Policy *policy = policy_effective(given);
	if (as_json) {
		json_t *object = policy_to_json(policy);
		if (!object)
			return report_error(
				"the policy holds text that is not UTF-8, which JSON cannot spell");
		print_json(object);
		return 0;
	}
	AUTO_BUFFER struct buffer text = {0};
	policy_write_yaml(policy, &text);
	fputs(buffer_text(&text), stdout);
	return 0;
}

static Trapbox__Policy *load_effective(const char *path)
{
	AUTO_POLICY Trapbox__Policy *given = policy_new();
	return policy_read_file(given, path) ? NULL : policy_effective(given);
}

static void print_verdict(const char *path, const char *verdict)
{
	AUTO_FREE char *text = xprintf("%s: %s", path, verdict);
	AUTO_BUFFER struct buffer line = {0};
	buffer_add_escaped(&line, text);
	puts(line.data);
}

static int check_file(const char *path, const Trapbox__Policy *ceiling)
{
	AUTO_POLICY Trapbox__Policy *policy = load_effective(path);
	AUTO_STRINGS struct strings excess = {0};
	/* Against itself, a policy still has its view planned, which finds what only shows then. */
	if (!policy || policy_find_excess(policy, ceiling ?: policy, &excess))
		return EXIT_TRAPBOX_ERROR;
	for (size_t i = 0; i < excess.count; i++)
		print_verdict(path, excess.items[i]);
	if (!excess.count)
		print_verdict(path, ceiling ? "within the ceiling" : "valid");
	return excess.count ? EXIT_EXCEEDS_CEILING : 0;
}

static int read_check_arguments(char **argv, struct strings *files, const char **ceiling)
{
	for (bool has_options = true; *++argv;) {
		if (!has_options || **argv != '-') {
			strings_add(files, *argv);
		} else if (streq(*argv, "--")) {
			has_options = false;
		} else if (!streq(*argv, "--within") && !starts_with(*argv, "--within=")) {
			return report_error("unknown option %s: see trapbox policy --help", *argv);
		} else if (*ceiling) {
			return report_error("--within is given twice");
		} else if (!(*ceiling = strchr(*argv, '=') ? strchr(*argv, '=') + 1 : *++argv)) {
			return report_error("--within needs a value: CEILING");
		}
	}
	return files->count ? 0
			    : report_error("no file to check: trapbox policy check FILE [--within CEILING]");
}

static int check(char **argv)
{
	if (argv[1] && asks_for_help(argv[1]))
		return print_help();
	AUTO_STRINGS struct strings files = {0};
	const char *ceiling_path = NULL;
	if (read_check_arguments(argv, &files, &ceiling_path))
		return EXIT_TRAPBOX_ERROR;
	AUTO_POLICY Trapbox__Policy *ceiling = ceiling_path ? load_effective(ceiling_path) : NULL;
	if (ceiling_path && !ceiling)
		return EXIT_TRAPBOX_ERROR;
	int status = 0;
	for (size_t i = 0; i < files.count; i++) {
		int result = check_file(files.items[i], ceiling);
		status = MAX(status, result);
	}
	return status;
}

int command_policy(int argc, char **argv)
{
	const char *action = argc > 1 ? argv[1] : "";
	if (asks_for_help(action))
		return print_help();
	if (streq(action, "check"))
		return check(argv + 1);
	if (streq(action, "show")) {
		argv[1] = "policy show";
		return show(argv + 1) ? EXIT_TRAPBOX_ERROR : 0;
	}
	if (streq(action, "schema") && argc == 2) {
		print_json(policy_schema());
		return 0;
	}
	report_error("expected policy check, policy show or policy schema: see trapbox policy --help");
	return EXIT_TRAPBOX_ERROR;
}
