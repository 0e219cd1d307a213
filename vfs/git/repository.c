#include "vfs/git/repository.h"

#include "vfs/git/source.h"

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
	if (git_read_file(path, &text, PATH_MAX) || !text.length || !starts_with(text.data, prefix))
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

static char *common_folder_of_submodule(const char *own, const char *top)
{
	AUTO_FREE char *named = git_source_work_tree(&git_host_source, own);
	AUTO_FREE char *back = named ? realpath(named, NULL) : NULL;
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

char *git_common_folder(const char *git_folder)
{
	if (!exists_in(git_folder, "HEAD"))
		return NULL;
	AUTO_FREE char *common = read_pointer(git_folder, "commondir", "") ?: xstrdup(git_folder);
	return exists_in(common, "objects") && exists_in(common, "refs") ? TAKE(common) : NULL;
}

bool git_repository_follow(const char *top, struct git_repository *repository)
{
	AUTO_FREE char *marker = path_join(top, ".git");
	struct stat st;
	if (stat(marker, &st))
		return false;
	AUTO_FREE char *own = S_ISDIR(st.st_mode) ? TAKE(marker) : read_pointer(top, ".git", "gitdir: ");
	char *common = own ? git_common_folder(own) : NULL;
	if (common)
		*repository = (struct git_repository){TAKE(own), common, !S_ISDIR(st.st_mode)};
	return common;
}

char *git_work_tree_around(const char *path)
{
	struct stat start, st;
	if (stat(path, &start))
		return NULL;
	for (char *folder = xstrdup(path);;) {
		AUTO_FREE char *tried = folder, *marker = path_join(folder, ".git");
		AUTO_GIT_REPOSITORY struct git_repository repository = {0};
		if (stat(tried, &st) || st.st_dev != start.st_dev)
			return NULL;
		if (lstat(marker, &st) == 0 && git_repository_follow(tried, &repository)) {
			/* Anyone can make /tmp/.git, and git too refuses a stranger's. */
			bool is_trusted =
				streq(tried, path) || st.st_uid == geteuid() || st.st_uid == start.st_uid;
			return is_trusted ? TAKE(tried) : NULL;
		}
		if (streq(tried, "/"))
			return NULL;
		folder = path_parent(tried);
	}
}

char *git_worktree_marker(const char *git_folder)
{
	AUTO_FREE char *pointer = path_join(git_folder, "gitdir");
	AUTO_BUFFER struct buffer text = {0};
	if (!git_has_type(pointer, S_IFREG) || git_read_file(pointer, &text, PATH_MAX) || !text.length)
		return NULL;
	text.data[strcspn(text.data, "\r\n")] = '\0';
	AUTO_FREE char *written = git_expand_path(NULL, git_folder, text.data);
	bool exists = streq(path_last_name(written), ".git") && access(written, F_OK) == 0;
	return exists ? path_normalize(written) : NULL;
}

void git_repository_free(struct git_repository *repository)
{
	free(TAKE(repository->own));
	free(TAKE(repository->common));
}
