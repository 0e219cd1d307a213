/* The host's side of a copy. A guest with a write-through mount can put a link anywhere on the way to it. */
#include "base/message.h"
#include "supervisor/client/copy.h"

#define MAX_LINKS 40

struct resolving {
	char *real; /* has no link in it */
	char *rest;
	unsigned links;
};

static void resolving_free(struct resolving *state)
{
	free(state->real);
	free(state->rest);
}

static void replace(char **text, char *next)
{
	free(*text);
	*text = next;
}

static int follow(struct resolving *state, const char *link)
{
	char target[PATH_MAX];
	int err = ++state->links > MAX_LINKS ? -ELOOP : read_link_at(AT_FDCWD, link, target);
	if (err)
		return err;
	replace(&state->rest, xprintf("%s%s", target, state->rest));
	if (*target == '/')
		replace(&state->real, xstrdup("/"));
	return 0;
}

/* Gives the next name's path, and leaves in `rest` the slashes after it. */
static char *take_name(struct resolving *state)
{
	const char *start = state->rest + strspn(state->rest, "/"), *end = strchrnul(start, '/');
	AUTO_FREE char *name = xstrndup(start, end - start);
	AUTO_FREE char *path = path_join(state->real, name);
	replace(&state->rest, xstrdup(end));
	return path_normalize(path);
}

static bool has_names(const char *path)
{
	return path[strspn(path, "/")];
}

int host_path_resolve(const char *given, const struct strings *guests_folders, bool follows_links,
		      char **path)
{
	CLEANUP(resolving_free)
	struct resolving state = {*given == '/' ? xstrdup("/") : getcwd(NULL, 0), xstrdup(given), 0};
	int err = !*given ? -ENOENT : state.real ? 0 : or_errno(-1);
	while (!err && has_names(state.rest)) {
		AUTO_FREE char *next = take_name(&state);
		struct stat st = {0};
		err = or_errno(lstat(next, &st));
		if (err == -ENOENT && !has_names(state.rest))
			err = 0;
		else if (!err && *state.rest && !S_ISDIR(st.st_mode) && !S_ISLNK(st.st_mode))
			err = -ENOTDIR;
		if (!S_ISLNK(st.st_mode))
			replace(&state.real, TAKE(next));
		else if (follows_links || (*state.rest && !path_is_below_any(next, guests_folders)))
			err = follow(&state, next);
		else
			return report_error("%s is a symbolic link; -L follows it", next);
	}
	if (err)
		return report_errno(err, "%s", given);
	*path = TAKE(state.real);
	return 0;
}

int host_folder_open(int start, const char *path)
{
	AUTO_FREE char *names = xstrdup(path);
	char *rest;
	int fd = or_errno(openat(start, *path == '/' ? "/" : ".", HOST_FOLDER_FLAGS));
	for (char *name = strtok_r(names, "/", &rest); name && fd >= 0; name = strtok_r(NULL, "/", &rest)) {
		AUTO_CLOSE int above = fd;
		fd = or_errno(openat(above, name, HOST_FOLDER_FLAGS));
	}
	return fd;
}

bool ends_with_slash(const char *path)
{
	return *path && path[strlen(path) - 1] == '/';
}

char *name_of_source(const char *path)
{
	size_t end = strlen(path);
	while (end && path[end - 1] == '/')
		end--;
	AUTO_FREE char *trimmed = xstrndup(path, end);
	const char *name = path_last_name(trimmed);
	return *name && !is_dot_or_dot_dot(name) ? xstrdup(name) : NULL;
}

/* An absolute path with no link in it but perhaps its last name, which need not exist. NULL on failure. */
static char *resolve_above(const char *path)
{
	AUTO_FREE char *name = name_of_source(path);
	if (!name || (ends_with_slash(path) && access(path, F_OK) == 0))
		return realpath(path, NULL);
	AUTO_FREE char *above = xstrdup(path);
	while (ends_with_slash(above))
		above[strlen(above) - 1] = '\0';
	above[strlen(above) - strlen(name)] = '\0';
	AUTO_FREE char *real = realpath(*above ? above : ".", NULL);
	return real ? path_join(real, name) : NULL;
}

int host_paths_resolve_loosely(const struct strings *given, struct strings *resolved)
{
	AUTO_FREE char *cwd = getcwd(NULL, 0);
	for (size_t i = 0; i < given->count; i++) {
		if (!*given->items[i] || !cwd)
			return report_error("--allow-risky needs a path, and a current folder");
		AUTO_FREE char *absolute = path_join(*given->items[i] == '/' ? "" : cwd, given->items[i]);
		strings_add_owned(resolved, resolve_above(absolute) ?: path_normalize(absolute));
	}
	return 0;
}
