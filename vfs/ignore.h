/* The rules of the .gitignore files on the way down to a folder. */
#pragma once

#include "vfs/glob.h"

#define IGNORE_MAX_FILE_BYTES ((size_t)1 << 20)
#define IGNORE_MAX_RULES 65536

struct ignore_stack {
	struct ignore_rule {
		struct glob glob;
		size_t folder_length;
	} * rules;
	size_t count;
};

/*
 * `text` is cut up. It is the .gitignore of the folder that the first `folder_length` bytes of a path name.
 */
void ignore_push(struct ignore_stack *stack, struct buffer *text, size_t folder_length);
void ignore_pop_to(struct ignore_stack *stack, size_t count);
bool ignore_matches(const struct ignore_stack *stack, const char *path, bool is_folder);
