/* The lines of the ignore files that are in force in a folder. A later one overrides an earlier one. */
#pragma once

#include "base/buffer.h"

#define GIT_RULES_MAX_FILE_BYTES ((size_t)1 << 20)
#define GIT_MAX_RULES 65536

struct git_rules {
	struct git_rule *items;
	size_t count;
};

/* `text` is cut up. Its patterns count from the folder that the first `folder_length` bytes of a path name.
 */
void git_rules_push(struct git_rules *rules, struct buffer *text, size_t folder_length);
void git_rules_pop_to(struct git_rules *rules, size_t count);
/* Judges the last name of `path`, by the rules from number `first` on. */
bool git_rules_exclude(const struct git_rules *rules, size_t first, const char *path, bool is_folder,
		       bool ignores_case);
