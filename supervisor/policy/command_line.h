/* The options on a command line, as a Policy. Every verb that takes the options of `run` reads them here. */
#pragma once

#include "supervisor/policy/policy.h"

struct policy_option;

/* An option of one verb that is no part of the policy, as `learn` has -o. */
struct verb_option {
	const char *name;
	char letter;
	const char *value_name; /* NULL for a switch */
	const char *help;
	const char **value;     /* set to the argument, or for a switch to its name */
	struct strings *values; /* in place of `value`, for an option that may be repeated */
};

struct command_line {
	const char *usage;             /* what follows "trapbox" in the help */
	const char *about;             /* a paragraph for the help */
	const struct verb_option *own; /* ends with a row that has no name; may be NULL */
	bool only_own;                 /* takes no policy, and its options may also follow its operands */
	bool has_subject; /* its first operand is a name, which options may follow; the rest is a command */
	bool (*lists)(const struct policy_option *option); /* in the help; NULL for all */

	char *subject;           /* NULL if it was left out */
	Trapbox__Policy *policy; /* as given */
	bool has_policy_file;
	struct strings file_keys; /* the options that the files name */
	char **operands;          /* what follows the options */
	bool printed_help;        /* and so there is nothing more to do */
};

/* argv[0] is the verb. Reports what is wrong. */
int command_line_parse(struct command_line *line, char **argv);
/* For a verb that takes no policy. Gives a positive number if it has printed the help. */
int command_line_parse_own(struct command_line *line, char **argv, size_t min_operands, size_t max_operands);
/* For what that gives, or an error that has been reported. */
int verb_exit_status(int result);
void command_line_free(struct command_line *line);
#define AUTO_COMMAND_LINE CLEANUP(command_line_free)
