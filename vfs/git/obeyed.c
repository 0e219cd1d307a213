/* The files that git on the host would run or obey in a repository, going by every level of its settings. */
#include "vfs/git/repository.h"

struct scan {
	const char *file; /* the one being read */
	size_t files_read;
	struct strings *paths; /* a relative one starts at the top of the work tree */
};

static void read_config(struct scan *scan, const char *path);

static void note_setting(const char *key, const char *value, void *context)
{
	struct scan *scan = context;
	bool includes = starts_with(key, "include") && streq(strrchr(key, '.'), ".path");
	if (!*value || !(includes || streq(key, "core.hookspath") ||
			 (streq(key, "core.fsmonitor") && strchr(value, '/'))))
		return;
	const char *home = getenv("HOME");
	AUTO_FREE char *folder = path_parent(scan->file);
	AUTO_FREE char *path = home && starts_with(value, "~/") ? path_join(home, value + 2)
			       : includes && *value != '/'      ? path_join(folder, value)
								: xstrdup(value);
	strings_add(scan->paths, path);
	/* Whatever its condition, which may hold tomorrow. */
	if (includes)
		read_config(scan, path);
}

static void read_config(struct scan *scan, const char *path)
{
	const char *outer = scan->file;
	scan->file = path;
	if (scan->files_read++ < GIT_MAX_CONFIG_FILES)
		git_config_visit(path, note_setting, scan);
	scan->file = outer;
}

const struct strings *git_obeyed_by_user(void)
{
	static struct strings paths;
	static bool is_read;
	if (is_read)
		return &paths;
	is_read = true;
	AUTO_STRINGS struct strings files = {0};
	strings_add(&files, getenv("GIT_CONFIG_SYSTEM") ?: GIT_SYSTEM_CONFIG);
	git_list_user_configs(getenv("HOME") ?: "/", &files);
	struct scan scan = {.paths = &paths};
	for (size_t i = 0; i < files.count; i++)
		read_config(&scan, files.items[i]);
	return &paths;
}

static void add_from_top(struct strings *paths, const char *top, const struct strings *written)
{
	for (size_t i = 0; i < written->count; i++) {
		AUTO_FREE char *path = path_join(*written->items[i] == '/' ? "" : top, written->items[i]);
		strings_add_owned(paths, path_normalize(path));
	}
}

void git_list_obeyed(const char *top, struct strings *paths)
{
	AUTO_GIT_REPOSITORY struct git_repository repository = {0};
	if (!git_repository_find(top, &repository))
		return;
	strings_add_owned(paths, path_join(repository.common, "hooks"));
	AUTO_FREE char *shared = path_join(repository.common, "config");
	AUTO_FREE char *own = path_join(repository.own, "config.worktree");
	AUTO_STRINGS struct strings written = {0};
	struct scan scan = {.paths = &written};
	read_config(&scan, shared);
	read_config(&scan, own);
	add_from_top(paths, top, &written);
	add_from_top(paths, top, git_obeyed_by_user());
}
