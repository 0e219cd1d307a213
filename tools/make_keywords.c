/* Prints python/trapbox/_policy_keywords.py from supervisor/policy/options.c. */
#include <stdio.h>

#include "supervisor/policy/options.h"

static void print_choices(const struct policy_option *option)
{
	const ProtobufCEnumDescriptor *choices = option_field(option)->descriptor;
	for (size_t i = 0; i < choices->n_values; i++) {
		AUTO_FREE char *name =
			option_format(option, (struct policy_value){.number = choices->values[i].value});
		printf("%s\"%s\"", i ? ", " : "Literal[", name);
	}
	printf("]");
}

static const char *type_of_value(enum option_kind kind)
{
	switch (kind) {
	case OPTION_SWITCH:
		return "bool";
	case OPTION_PATTERN:
	case OPTION_HOST_PATH:
	case OPTION_GUEST_PATH:
	case OPTION_MOUNT:
		return "AnyPath";
	case OPTION_USER:
	case OPTION_COUNT:
		return "int | str";
	case OPTION_SIZE:
		return "Size";
	case OPTION_TIME:
		return "Seconds";
	default:
		return "str";
	}
}

static void print_keyword(const struct policy_option *option)
{
	printf("    ");
	for (const char *c = option->name; *c; c++)
		putchar(*c == '-' ? '_' : *c);
	printf("%s: %s", streq(option->name, "from") ? "_" : "", option_is_list(option) ? "OneOrMore[" : "");
	if (option->kind == OPTION_CHOICE)
		print_choices(option);
	else
		printf("%s", type_of_value(option->kind));
	/* The package turns a bool for the workspace into no-workspace. */
	printf("%s%s%s | None\n", option_is_list(option) ? "]" : "",
	       option_takes_pairs(option) ? " | Pairs" : "",
	       streq(option->name, "workspace") ? " | bool" : "");
	printf("    \"\"\"%s%s%s.\"\"\"\n", option->value_name ?: "", option->value_name ? ": " : "",
	       option->help);
}

int main(void)
{
	printf("\"\"\"`./dev docs` makes this from supervisor/policy/options.c. Only type checkers read "
	       "it.\"\"\"\n\n"
	       "from __future__ import annotations\n\n"
	       "from typing import Literal, TypedDict\n\n"
	       "from ._settings import AnyPath, OneOrMore, Pairs, Seconds, Size\n\n\n"
	       "class PolicyKeywords(TypedDict, total=False):\n");
	FOR_EACH_OPTION(option)
		if (!streq(option->name, "timeout")) /* the package calls this one `lifetime` */
			print_keyword(option);
	return 0;
}
