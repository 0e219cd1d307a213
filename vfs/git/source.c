#include "vfs/git/source.h"

#include "vfs/git/repository.h"

/* Bounds the search of a hostile git folder. */
#define MAX_FOLDERS 4096

/* A handle first: a setting can name a device, and just opening one can have an effect. */
static int open_on_host(UNUSED void *context, const char *path, struct stat *st, char **real)
{
	AUTO_CLOSE int handle = or_errno(open(path, O_PATH | O_CLOEXEC));
	int err = handle < 0 ? handle : or_errno(fstat(handle, st));
	if (err || !S_ISREG(st->st_mode))
		return err ?: S_ISDIR(st->st_mode) ? -EISDIR : -ENXIO;
	char target[PATH_MAX];
	err = real ? read_link_at(AT_FDCWD, fd_path(handle).text, target) : 0;
	if (real && !err)
		*real = xstrdup(target);
	return err ?: reopen_fd(handle, O_RDONLY | O_NONBLOCK);
}

static int list_on_host(UNUSED void *context, const char *folder, struct strings *names)
{
	AUTO_CLOSE int fd = or_errno(open(folder, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
	return fd < 0 ? fd : list_folder(fd, names);
}

const struct git_source git_host_source = {open_on_host, list_on_host, NULL};

int git_source_open(const struct git_source *source, const char *folder, const char *name, struct stat *st)
{
	AUTO_FREE char *path = path_join(folder, name);
	struct stat unused;
	return source->open(source->context, path, st ?: &unused, NULL);
}

int git_source_read(const struct git_source *source, const char *folder, const char *name, struct buffer *out,
		    size_t limit)
{
	AUTO_CLOSE int fd = git_source_open(source, folder, name, NULL);
	return fd < 0 ? fd : read_to_end(fd, out, limit);
}

static char *absolute(const char *folder, const char *path)
{
	AUTO_FREE char *joined = git_expand_path(NULL, folder, path);
	return path_normalize(joined);
}

char *git_source_follow(const struct git_source *source, const char *folder, const char *name,
			const char *prefix)
{
	AUTO_BUFFER struct buffer text = {0};
	if (git_source_read(source, folder, name, &text, PATH_MAX) || !text.length ||
	    !starts_with(text.data, prefix))
		return NULL;
	text.data[strcspn(text.data, "\r\n")] = '\0';
	return absolute(folder, text.data + strlen(prefix));
}

char *git_source_setting(const struct git_source *source, const char *folder, const char *name,
			 const char *key)
{
	AUTO_BUFFER struct buffer text = {0};
	return git_source_read(source, folder, name, &text, GIT_CONFIG_MAX_BYTES)
		       ? NULL
		       : git_config_value(buffer_text(&text), key);
}

char *git_source_common_folder(const struct git_source *source, const char *git_folder)
{
	return git_source_follow(source, git_folder, "commondir", "") ?: xstrdup(git_folder);
}

char *git_source_work_tree(const struct git_source *source, const char *git_folder)
{
	AUTO_FREE char *marker = git_source_follow(source, git_folder, "gitdir", "");
	if (marker)
		return path_parent(marker);
	/* A sparse checkout moves the setting. */
	AUTO_FREE char *setting =
		git_source_setting(source, git_folder, "config.worktree", "core.worktree")
			?: git_source_setting(source, git_folder, "config", "core.worktree");
	if (setting)
		return absolute(git_folder, setting);
	return streq(path_last_name(git_folder), ".git") ? path_parent(git_folder) : NULL;
}

size_t git_source_hash_size(const struct git_source *source, const char *git_folder)
{
	AUTO_FREE char *common = git_source_common_folder(source, git_folder);
	AUTO_FREE char *format = git_source_setting(source, common, "config", "extensions.objectformat");
	return format && streq(format, "sha256") ? 32 : 20;
}

static bool has_head(const struct git_source *source, const char *folder)
{
	AUTO_CLOSE int fd = git_source_open(source, folder, "HEAD", NULL);
	return fd >= 0;
}

static void add_entries(const struct git_source *source, const char *folder, struct strings *pending)
{
	AUTO_STRINGS struct strings names = {0};
	source->list(source->context, folder, &names);
	for (size_t i = 0; i < names.count && pending->count < MAX_FOLDERS; i++)
		strings_add_owned(pending, path_join(folder, names.items[i]));
}

/* A submodule's git folder is in "modules", under a name that may have slashes. */
void git_source_list_folders(const struct git_source *source, const char *top, struct strings *folders)
{
	AUTO_STRINGS struct strings pending = {0};
	strings_add_owned(&pending, path_join(top, ".git"));
	strings_add(&pending, top);
	for (size_t next = 0, tops = pending.count; next < pending.count; next++) {
		const char *folder = pending.items[next];
		if (!has_head(source, folder)) {
			if (next >= tops)
				add_entries(source, folder, &pending);
			continue;
		}
		strings_add(folders, folder);
		AUTO_FREE char *worktrees = path_join(folder, "worktrees"),
			       *modules = path_join(folder, "modules");
		add_entries(source, worktrees, &pending);
		add_entries(source, modules, &pending);
	}
}
