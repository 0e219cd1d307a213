/*
 * The one table of options. Flags, policy files, the help and the JSON Schema all come from it, and each row
 * fills the Policy field of the same name. An option gets its row when its feature works, and not before.
 */
#pragma once

#include "supervisor/policy/policy.h"

enum option_kind {
	OPTION_SWITCH,
	OPTION_TEXT,
	OPTION_PATTERN,  /* text that may start with ~/ */
	OPTION_VARIABLE, /* NAME[=VALUE]; the value is never shown */
	OPTION_HOST_PATH,
	OPTION_GUEST_PATH,
	OPTION_MOUNT,
	OPTION_USER,
	OPTION_IMAGE,
	OPTION_CHOICE, /* one of the names of the field's enum */
	OPTION_SIZE,
	OPTION_TIME,
	OPTION_COUNT,
};

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order is that in which rows read best.
struct policy_option {
	const char *name;
	enum option_kind kind;
	const char *value_name;
	const char *help;
	/* For text and patterns: what is wrong with a value, or NULL. */
	const char *(*check)(const char *text);
	uint64_t least;    /* for a number, in the unit of its field */
	bool ignores_case; /* so it is kept in lower case */
	bool may_be_empty;
	char letter;
	const char *heading; /* starts a group in the help */
};

/* Ends with a row that has no name. */
extern const struct policy_option policy_options[];
#define FOR_EACH_OPTION(option) \
	for (const struct policy_option *option = policy_options; option->name; option++)

/* Takes "_" for "-". NULL if there is none. */
const struct policy_option *option_named(const char *name);
/* The name that was probably meant, or NULL. */
const char *option_suggest(const char *name);
const ProtobufCFieldDescriptor *option_field(const struct policy_option *option);

static inline bool option_is_list(const struct policy_option *option)
{
	return option_field(option)->label == PROTOBUF_C_LABEL_REPEATED;
}

/* Whether a file may give its items as a mapping, NAME: VALUE. */
static inline bool option_takes_pairs(const struct policy_option *option)
{
	return option->kind == OPTION_VARIABLE || streq(option->name, "add-host") ||
	       streq(option->name, "metadata");
}

/* What is wrong with a value of --metadata, or NULL. */
const char *check_metadata(const char *text);

/* options_values.c */

/* Where a value was written. */
struct option_source {
	const char *prefix; /* goes before the option's name in an error: "--", or "FILE:LINE: " */
	const char *folder; /* where relative paths start; NULL for the current folder */
};

/* Reads one value into the policy. Reports what is wrong with it. */
int option_set(Trapbox__Policy *policy, const struct policy_option *option, const char *text,
	       const struct option_source *source);
/* A spelling that option_set() reads as the same value. */
char *option_format(const struct policy_option *option, struct policy_value value);
/* Adds each value that the policy has for the option, so spelled. */
void option_list_values(const struct policy_option *option, const Trapbox__Policy *policy,
			struct strings *values);
