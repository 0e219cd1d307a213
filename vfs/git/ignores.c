#include "vfs/git/ignores.h"

#include "vfs/git/index/index.h"
#include "vfs/git/rules.h"
#include "vfs/git/tracked.h"

/* For all repositories together, of which a tree can hold any number. */
#define MAX_INDEX_BYTES ((size_t)4 * GIT_INDEX_MAX_BYTES)

struct work_tree {
	struct git_repository repository;
	size_t top_length, first_rule;
	bool ignores_case;
	bool has_read_index; /* only once a rule has matched */
	struct git_tracked tracked;
	struct work_tree *outer;
};

/* A folder on the way to the last path. */
struct level {
	size_t length;     /* of its path, which for the root is 0 */
	size_t rule_count; /* before its own */
	struct work_tree *tree;
	bool is_on_host, is_excluded, is_in_git_folder;
};

struct git_ignores {
	struct buffer folder; /* the path of the last level */
	struct level *levels;
	size_t depth;
	struct git_rules rules;
	size_t index_budget;
};

struct ignore_settings {
	const char *top;
	struct strings excludes_files; /* the last one counts */
	bool ignores_case;
};

static void note_setting(const char *key, const char *value, void *context)
{
	struct ignore_settings *settings = context;
	if (streq(key, "core.ignorecase"))
		settings->ignores_case = git_is_true(value);
	else if (streq(key, "core.excludesfile"))
		strings_add_owned(&settings->excludes_files,
				  git_expand_path(getenv("HOME"), settings->top, value));
}

static void read_settings(struct ignore_settings *settings, const struct git_repository *repository,
			  struct strings *possible_files)
{
	strings_add_owned(&settings->excludes_files, git_user_file(getenv("HOME") ?: "/", "ignore"));
	git_settings_visit(repository, possible_files, note_setting, settings);
}

static void push_file(struct git_ignores *ignores, const char *path)
{
	AUTO_BUFFER struct buffer text = {0};
	if (git_read_file(path, &text, GIT_RULES_MAX_FILE_BYTES) == 0)
		git_rules_push(&ignores->rules, &text, ignores->folder.length);
}

static void enter_work_tree(struct git_ignores *ignores, struct level *level, const char *top)
{
	struct git_repository repository;
	if (!git_repository_follow(top, &repository))
		return;
	struct ignore_settings settings = {.top = top};
	read_settings(&settings, &repository, NULL);
	struct work_tree *tree = NEW(struct work_tree);
	*tree = (struct work_tree){.repository = repository,
				   .top_length = level->length,
				   .first_rule = level->rule_count,
				   .ignores_case = settings.ignores_case,
				   .outer = level->tree};
	level->tree = tree;
	level->is_excluded = false;
	push_file(ignores, settings.excludes_files.items[settings.excludes_files.count - 1]);
	AUTO_FREE char *exclude = path_join(repository.common, "info/exclude");
	push_file(ignores, exclude);
	strings_free(&settings.excludes_files);
}

static bool is_excluded(const struct git_ignores *ignores, const char *path, bool is_folder)
{
	const struct level *level = &ignores->levels[ignores->depth - 1];
	const struct work_tree *tree = level->tree;
	if (level->is_in_git_folder || streq(path_last_name(path), ".git"))
		return false;
	return level->is_excluded || git_rules_exclude(&ignores->rules, tree ? tree->first_rule : 0, path,
						       is_folder, tree && tree->ignores_case);
}

/* Adds a level for `ignores->folder`. */
static void enter(struct git_ignores *ignores)
{
	const char *folder = ignores->folder.length ? ignores->folder.data : "/";
	struct level level = {.is_on_host = true};
	if (ignores->depth) {
		level = ignores->levels[ignores->depth - 1];
		level.is_excluded = is_excluded(ignores, folder, true);
	}
	level.length = ignores->folder.length;
	level.rule_count = ignores->rules.count;
	level.is_in_git_folder |= streq(path_last_name(folder), ".git");
	level.is_on_host = level.is_on_host && git_has_type(folder, S_IFDIR);
	if (level.is_on_host && !level.is_in_git_folder) {
		enter_work_tree(ignores, &level, folder);
		AUTO_FREE char *file = path_join(folder, ".gitignore");
		if (!level.is_excluded && git_has_type(file, S_IFREG))
			push_file(ignores, file);
	}
	APPEND(ignores->levels, ignores->depth) = level;
}

static void leave(struct git_ignores *ignores)
{
	const struct level *level = &ignores->levels[--ignores->depth];
	git_rules_pop_to(&ignores->rules, level->rule_count);
	if (level->tree && level->tree->top_length == level->length) {
		git_repository_free(&level->tree->repository);
		git_tracked_free(&level->tree->tracked);
		free(level->tree);
	}
}

/* Makes the folder of `path` the last level. Fails unless `path` is below the first. */
static bool go_to_folder_of(struct git_ignores *ignores, const char *path)
{
	struct buffer *folder = &ignores->folder;
	size_t shared = 0;
	while (shared < folder->length && folder->data[shared] == path[shared])
		shared++;
	for (;; leave(ignores)) {
		buffer_set_length(folder, ignores->levels[ignores->depth - 1].length);
		if (folder->length <= shared && path[folder->length] == '/')
			break;
		if (ignores->depth == 1)
			return false;
	}
	for (const char *end; (end = strchr(path + folder->length + 1, '/')); enter(ignores))
		buffer_add(folder, path + folder->length, end - path - folder->length);
	return true;
}

static bool is_tracked(struct git_ignores *ignores, const char *path, bool is_folder)
{
	struct work_tree *innermost = ignores->levels[ignores->depth - 1].tree;
	for (struct work_tree *tree = innermost; tree; tree = tree->outer) {
		if (!tree->has_read_index)
			git_tracked_load(&tree->tracked, &tree->repository, tree->ignores_case,
					 &ignores->index_budget);
		tree->has_read_index = true;
		const char *relative = path + tree->top_length + 1;
		if (git_tracks(&tree->tracked, relative, is_folder) ||
		    (tree == innermost && git_may_track(&tree->tracked, relative)))
			return true;
	}
	return false;
}

struct git_ignores *git_ignores_open(const char *top)
{
	struct git_ignores *ignores = NEW(struct git_ignores);
	ignores->index_budget = MAX_INDEX_BYTES;
	AUTO_FREE char *start = git_work_tree_around(top) ?: xstrdup(top);
	buffer_add_text(&ignores->folder, streq(start, "/") ? "" : start);
	enter(ignores);
	return ignores;
}

bool git_ignores_path(struct git_ignores *ignores, const char *path, bool is_folder)
{
	return go_to_folder_of(ignores, path) && is_excluded(ignores, path, is_folder) &&
	       !is_tracked(ignores, path, is_folder);
}

void git_ignores_close(struct git_ignores *ignores)
{
	if (!ignores)
		return;
	while (ignores->depth)
		leave(ignores);
	free(ignores->levels);
	buffer_free(&ignores->folder);
	free(ignores);
}

static void list_files_above(const char *top, const char *work_tree, struct strings *files)
{
	strings_add_owned(files, path_join(work_tree, ".git"));
	AUTO_FREE char *folder = xstrdup(top);
	while (strlen(folder) > strlen(work_tree)) {
		*strrchr(folder, '/') = '\0';
		AUTO_FREE char *file = xprintf("%s/.gitignore", folder);
		if (git_has_type(file, S_IFREG))
			strings_add(files, file);
	}
}

char *git_ignores_list_sources(const char *top, struct strings *files)
{
	AUTO_FREE char *work_tree = git_work_tree_around(top);
	AUTO_GIT_REPOSITORY struct git_repository repository = {0};
	bool is_found = work_tree && git_repository_find(work_tree, &repository);
	struct ignore_settings settings = {.top = work_tree ?: top};
	read_settings(&settings, is_found ? &repository : NULL, files);
	for (size_t i = 0; i < MIN(settings.excludes_files.count, GIT_MAX_CONFIG_FILES); i++)
		strings_add(files, settings.excludes_files.items[i]);
	strings_free(&settings.excludes_files);
	if (work_tree && !streq(work_tree, top))
		list_files_above(top, work_tree, files);
	return TAKE(repository.common);
}
