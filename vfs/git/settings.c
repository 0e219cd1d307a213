/* The settings that git would go by: each level of its configuration, with the files that they include. */
#include "vfs/git/repository.h"
#include "vfs/git/source.h"
#include "vfs/git/wildmatch.h"

#define HEAD_ON_BRANCH "ref: refs/heads/"

struct reading {
	const char *home, *git_folder;  /* either may be NULL */
	struct strings *possible_files; /* if set, every condition holds */
	git_setting_visitor *visit;
	void *context;
	const char *file; /* the one being read */
	size_t files_read;
};

static void read_settings(struct reading *reading, const char *path);

bool git_is_true(const char *value)
{
	return !strcasecmp(value, "true") || !strcasecmp(value, "yes") || !strcasecmp(value, "on") ||
	       strtol(value, NULL, 0);
}

char *git_expand_path(const char *home, const char *folder, const char *path)
{
	if (home && starts_with(path, "~/"))
		return path_join(home, path + 2);
	return *path == '/' ? xstrdup(path) : path_join(folder, path);
}

static char *expand(const struct reading *reading, const char *path)
{
	AUTO_FREE char *folder = path_parent(reading->file);
	return git_expand_path(reading->home, folder, path);
}

static bool is_in_folder(const struct reading *reading, const char *written, bool ignores_case)
{
	AUTO_FREE char *pattern = NULL;
	if (strchr("/~", *written) || starts_with(written, "./"))
		pattern = expand(reading, written + (*written == '.' ? 2 : 0));
	else
		pattern = xprintf("**/%s", written);
	return git_wildmatch(pattern, reading->git_folder, ignores_case);
}

static bool is_on_branch(const struct reading *reading, const char *pattern)
{
	AUTO_FREE char *path = path_join(reading->git_folder, "HEAD");
	AUTO_BUFFER struct buffer head = {0};
	if (git_read_file(path, &head, PATH_MAX) || !starts_with(buffer_text(&head), HEAD_ON_BRANCH))
		return false;
	head.data[strcspn(head.data, "\r\n")] = '\0';
	return git_wildmatch(pattern, head.data + strlen(HEAD_ON_BRANCH), false);
}

/* Of the conditions, "hasconfig" is not known. */
static bool includes(const struct reading *reading, const char *key)
{
	const char *colon = strchr(key, ':'), *end = strrchr(key, '.');
	if (!starts_with(key, "includeif.") || !colon || end <= colon + 1 || !streq(end, ".path"))
		return streq(key, "include.path");
	if (reading->possible_files || !reading->git_folder)
		return reading->possible_files;
	AUTO_FREE char *pattern =
		xprintf("%.*s%s", (int)(end - colon - 1), colon + 1, end[-1] == '/' ? "**" : "");
	bool ignores_case = starts_with(key, "includeif.gitdir/i:");
	if (ignores_case || starts_with(key, "includeif.gitdir:"))
		return is_in_folder(reading, pattern, ignores_case);
	return starts_with(key, "includeif.onbranch:") && is_on_branch(reading, pattern);
}

static void note_setting(const char *key, const char *value, void *context)
{
	struct reading *reading = context;
	if (includes(reading, key)) {
		AUTO_FREE char *path = expand(reading, value);
		read_settings(reading, path);
	} else {
		reading->visit(key, value, reading->context);
	}
}

static void read_settings(struct reading *reading, const char *path)
{
	if (reading->files_read++ >= GIT_MAX_CONFIG_FILES)
		return;
	if (reading->possible_files)
		strings_add(reading->possible_files, path);
	const char *outer = reading->file;
	reading->file = path;
	git_config_visit(path, note_setting, reading);
	reading->file = outer;
}

static void read_each(struct reading *reading, const struct strings *files)
{
	for (size_t i = 0; i < files->count; i++)
		read_settings(reading, files->items[i]);
}

char *git_user_file(const char *home, const char *name)
{
	const char *xdg = getenv("XDG_CONFIG_HOME");
	return xdg && *xdg ? xprintf("%s/git/%s", xdg, name) : xprintf("%s/.config/git/%s", home, name);
}

void git_list_user_configs(const char *home, struct strings *files)
{
	const char *only = getenv("GIT_CONFIG_GLOBAL");
	if (!only)
		strings_add_owned(files, git_user_file(home, "config"));
	strings_add_owned(files, only ? xstrdup(only) : path_join(home, ".gitconfig"));
}

void git_user_settings_visit(const char *home, const char *git_folder, git_setting_visitor *visit,
			     void *context)
{
	AUTO_STRINGS struct strings files = {0};
	git_list_user_configs(home, &files);
	read_each(
		&(struct reading){.home = home, .git_folder = git_folder, .visit = visit, .context = context},
		&files);
}

void git_settings_visit(const struct git_repository *repository, struct strings *possible_files,
			git_setting_visitor *visit, void *context)
{
	struct reading reading = {
		.home = getenv("HOME"), .possible_files = possible_files, .visit = visit, .context = context};
	AUTO_STRINGS struct strings files = {0};
	if (!git_is_true(getenv("GIT_CONFIG_NOSYSTEM") ?: ""))
		strings_add(&files, getenv("GIT_CONFIG_SYSTEM") ?: GIT_SYSTEM_CONFIG);
	git_list_user_configs(reading.home ?: "/", &files);
	if (repository) {
		reading.git_folder = repository->own;
		strings_add_owned(&files, path_join(repository->common, "config"));
		AUTO_FREE char *has_own = git_source_setting(&git_host_source, repository->common, "config",
							     "extensions.worktreeconfig");
		if (has_own && git_is_true(has_own))
			strings_add_owned(&files, path_join(repository->own, "config.worktree"));
	}
	read_each(&reading, &files);
}
