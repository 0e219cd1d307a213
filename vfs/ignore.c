#include "vfs/ignore.h"

#include "base/files.h"

void ignore_push(struct ignore_stack *stack, struct buffer *text, size_t folder_length)
{
	FOR_EACH_LINE(line, text) {
		struct ignore_rule rule = {.folder_length = folder_length};
		if (stack->count < IGNORE_MAX_RULES && glob_parse(line, &rule.glob) == 0)
			APPEND(stack->rules, stack->count) = rule;
	}
}

void ignore_pop_to(struct ignore_stack *stack, size_t count)
{
	while (stack->count > count)
		glob_free(&stack->rules[--stack->count].glob);
	if (!count)
		free(TAKE(stack->rules));
}

bool ignore_matches(const struct ignore_stack *stack, const char *path, bool is_folder)
{
	const char *name = path_last_name(path);
	for (size_t i = stack->count; i--;) {
		const struct ignore_rule *rule = &stack->rules[i];
		if (glob_may_match(&rule->glob, name) &&
		    glob_matches(&rule->glob, path + rule->folder_length + 1, is_folder))
			return !rule->glob.negated;
	}
	return false;
}
