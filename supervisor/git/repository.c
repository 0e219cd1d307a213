#include "supervisor/git/repository.h"

static char *resolve_from(const char *folder, const char *path)
{
	AUTO_FREE char *joined = *path == '/' ? xstrdup(path) : path_join(folder, path);
	return realpath(joined, NULL);
}

/* The real path that a one-line file gives after `prefix`, or NULL. */
static char *read_pointer(const char *folder, const char *name, const char *prefix)
{
	AUTO_FREE char *path = path_join(folder, name);
	AUTO_BUFFER struct buffer text = {0};
	if (read_file_at(AT_FDCWD, path, &text, PATH_MAX) || !text.length || !starts_with(text.data, prefix))
		return NULL;
	text.data[strcspn(text.data, "\r\n")] = '\0';
	return resolve_from(folder, text.data + strlen(prefix));
}

/* Goes by the layout COMMON/worktrees/NAME. The file "commondir" could name any folder. */
static char *common_folder_of_worktree(const char *own, const char *marker)
{
	AUTO_FREE char *back = read_pointer(own, "gitdir", ""), *worktrees = path_parent(own);
	if (!back || !streq(back, marker) || !streq(path_last_name(worktrees), "worktrees"))
		return NULL;
	return path_parent(worktrees);
}

struct setting {
	const char *key;
	char *value;
};

static void keep_setting(const char *key, const char *value, void *context)
{
	struct setting *wanted = context;
	if (streq(key, wanted->key)) {
		free(wanted->value);
		wanted->value = xstrdup(value);
	}
}

static char *read_setting(const char *git_folder, const char *key)
{
	AUTO_FREE char *path = path_join(git_folder, "config");
	struct setting wanted = {key, NULL};
	git_config_visit(path, keep_setting, &wanted);
	return wanted.value;
}

static char *common_folder_of_submodule(const char *own, const char *top)
{
	AUTO_FREE char *setting = read_setting(own, "core.worktree");
	AUTO_FREE char *back = setting ? resolve_from(own, setting) : NULL;
	return back && streq(back, top) ? xstrdup(own) : NULL;
}

bool git_repository_find(const char *top, struct git_repository *repository)
{
	AUTO_FREE char *marker = path_join(top, ".git");
	struct stat st;
	if (lstat(marker, &st))
		return false;
	if (S_ISDIR(st.st_mode)) {
		*repository = (struct git_repository){xstrdup(marker), xstrdup(marker), false};
		return true;
	}
	AUTO_FREE char *own = S_ISREG(st.st_mode) ? read_pointer(top, ".git", "gitdir: ") : NULL;
	if (!own)
		return false;
	/* Whoever made the workspace could have written all that is in it, so a pointer from there is no
	 * proof. */
	AUTO_FREE char *common = path_below(own, top) ? xstrdup(own)
						      : common_folder_of_worktree(own, marker)
								?: common_folder_of_submodule(own, top);
	if (!common || !exists_in(common, "HEAD") || !exists_in(common, "objects"))
		return false;
	*repository = (struct git_repository){.is_linked = true};
	repository->own = TAKE(own);
	repository->common = TAKE(common);
	return true;
}

void git_repository_free(struct git_repository *repository)
{
	free(TAKE(repository->own));
	free(TAKE(repository->common));
}

size_t git_hash_size(const char *common_folder)
{
	AUTO_FREE char *format = read_setting(common_folder, "extensions.objectformat");
	return format && streq(format, "sha256") ? 32 : 20;
}
