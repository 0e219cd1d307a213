#include "vfs/git/user.h"

#include "vfs/git/repository.h"

const struct git_pattern_file git_pattern_files[] = {{"core.excludesfile", "ignore"},
						     {"core.attributesfile", "attributes"}};

/* Without Git LFS's filter, a large file would be committed in place of its pointer. */
static const char *const passed[] = {
	"user.name",         "user.email",         "core.autocrlf",
	"core.eol",          "init.defaultbranch", "filter.lfs.clean",
	"filter.lfs.smudge", "filter.lfs.process", "filter.lfs.required",
};

void git_user_add_setting(struct git_user *user, const char *key, const char *value)
{
	struct buffer *out = &user->settings;
	const char *name = strrchr(key, '.');
	buffer_printf(out, "[%.*s]\n\t%s = \"", (int)(name - key), key, name + 1);
	for (; *value; value++) {
		if (strchr("\"\\\n", *value))
			buffer_add_text(out, "\\");
		buffer_add(out, *value == '\n' ? "n" : value, 1);
	}
	buffer_add_text(out, "\"\n");
}

static void replace(char **kept, const char *value)
{
	free(*kept);
	*kept = xstrdup(value);
}

void git_user_note_pattern_file(const char *key, const char *value, void *user)
{
	for (size_t i = 0; i < GIT_PATTERN_FILE_COUNT; i++)
		if (streq(key, git_pattern_files[i].key))
			replace(&((struct git_user *)user)->pattern_files[i], value);
}

struct reading {
	struct git_user *user;
	char *values[ARRAY_SIZE(passed)];
};

static void note_setting(const char *key, const char *value, void *context)
{
	struct reading *reading = context;
	git_user_note_pattern_file(key, value, reading->user);
	for (size_t i = 0; i < ARRAY_SIZE(passed); i++)
		if (streq(key, passed[i]))
			replace(&reading->values[i], value);
}

void git_user_read(struct git_user *user, const char *home, const char *git_folder)
{
	struct reading reading = {user, {0}};
	git_user_settings_visit(home, git_folder, note_setting, &reading);
	for (size_t i = 0; i < ARRAY_SIZE(passed); i++) {
		if (reading.values[i])
			git_user_add_setting(user, passed[i], reading.values[i]);
		free(reading.values[i]);
	}
}

void git_user_free(struct git_user *user)
{
	buffer_free(&user->settings);
	for (size_t i = 0; i < GIT_PATTERN_FILE_COUNT; i++)
		free(user->pattern_files[i]);
}
