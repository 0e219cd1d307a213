/* What a guest gets of the user's settings: who they are, and what decides the contents of a commit. */
#pragma once

#include "base/buffer.h"

/* A file of patterns that a setting names, and the name in ~/.config/git that git otherwise looks for. */
struct git_pattern_file {
	const char *key, *name;
};

#define GIT_PATTERN_FILE_COUNT 2
extern const struct git_pattern_file git_pattern_files[GIT_PATTERN_FILE_COUNT];

struct git_user {
	struct buffer settings;
	char *pattern_files[GIT_PATTERN_FILE_COUNT]; /* as the settings spell them; NULL if none does */
};

/* `git_folder` may be NULL. */
void git_user_read(struct git_user *user, const char *home, const char *git_folder);
void git_user_add_setting(struct git_user *user, const char *key, const char *value);
void git_user_free(struct git_user *user);
/* A git_setting_visitor that keeps only `pattern_files`. */
void git_user_note_pattern_file(const char *key, const char *value, void *user);
