#include "vfs/review/image/paths.h"

#include "base/message.h"
#include "vfs/git/ignores.h"

#define MAX_LINKS 40

struct image_view {
	struct host_files host;
	struct file_view view;
};

static void image_view_close(struct image_view *image)
{
	if (image->view.host)
		host_files_close(&image->host);
}

static bool image_view_open(struct image_view *image, struct store *store)
{
	AUTO_STRINGS struct strings unsaid = {0};
	MESSAGES_TO(&unsaid);
	FOR_EACH_LAYER(layer, store)
		if (layer_is_of_cached_image(&layer->spec)) {
			image->view = (struct file_view){&image->host, store, layer, NULL};
			return host_files_open(&image->host, &layer->spec, NULL) == 0;
		}
	return false;
}

/* Goes down a normal path as far as it has folders. Gives what is left of it, past the name that `file` is
 * of. */
static const char *descend(const struct file_view *view, const char *path, struct file *file)
{
	const char *rest = path + streq(path, "/");
	for (view_top(view, file); *rest && file_is_folder(file);) {
		AUTO_FILE struct file folder = *file;
		rest = strchrnul(rest + 1, '/');
		AUTO_FREE char *start = xstrndup(path, rest - path);
		view_look_up(view, &folder, start, file);
	}
	return rest;
}

/* NULL if no link is in the way. */
static char *follow_first_link(const struct file_view *view, const char *path, bool *is_last)
{
	AUTO_FILE struct file file;
	char target[PATH_MAX];
	const char *rest = descend(view, path, &file);
	*is_last = !*rest;
	if (!S_ISLNK(file.version.mode) || (*is_last && file.inode) || view_read_link(view, &file, target))
		return NULL;
	AUTO_FREE char *joined =
		xprintf("%.*s/../%s%s", *target == '/' ? 0 : (int)(rest - path), path, target, rest);
	return path_normalize(joined);
}

static bool has_folder_at(const struct file_view *view, const char *path)
{
	AUTO_FILE struct file file;
	return !*descend(view, path, &file) && file_is_folder(&file);
}

static char *resolve(const struct file_view *view, const char *given)
{
	AUTO_FREE char *path = xstrdup(given), *at_last_link = NULL;
	bool is_last;
	for (int links = 0; links < MAX_LINKS; links++) {
		char *next = follow_first_link(view, path, &is_last);
		if (!next)
			break;
		at_last_link = at_last_link ?: is_last ? xstrdup(path) : NULL;
		free(path);
		path = next;
	}
	return at_last_link && !has_folder_at(view, path) ? TAKE(at_last_link) : TAKE(path);
}

void image_resolve_paths(struct store *store, struct strings *paths)
{
	CLEANUP(image_view_close) struct image_view image = {0};
	if (!paths->count || !image_view_open(&image, store))
		return;
	for (size_t i = 0; i < paths->count; i++) {
		AUTO_FREE char *given = paths->items[i];
		bool is_in_mount = false;
		FOR_EACH_LAYER(layer, store)
			is_in_mount |=
				layer->spec.role == LAYER_PROJECT && path_below(given, layer->spec.host_path);
		paths->items[i] = is_in_mount ? TAKE(given) : resolve(&image.view, given);
	}
}

int image_open_changed(struct store *store, const char *path)
{
	CLEANUP(image_view_close) struct image_view image = {0};
	AUTO_FILE struct file file = {0};
	AUTO_FREE char *real = image_view_open(&image, store) ? resolve(&image.view, path) : NULL;
	return real && !*descend(&image.view, real, &file) && file.inode && S_ISREG(file.version.mode)
		       ? view_open(&image.view, &file)
		       : -ENOENT;
}

static bool is_known(const struct diff *diff, const char *path)
{
	bool has_image = false;
	size_t first;
	FOR_EACH_TREE(tree, diff) {
		AUTO_FILE struct file file = {0};
		const bool is_image = layer_is_of_cached_image(tree->spec);
		has_image |= is_image;
		if (diff_range(diff, tree, path, &first) > first ||
		    (is_image && !*descend(&tree->after, path, &file) && file_exists(&file)))
			return true;
	}
	return !has_image || (diff->scope.hidden && hide_anchor_over(diff->scope.hidden, path));
}

int diff_check_image_paths(const struct diff *diff, const struct strings *paths)
{
	for (size_t i = 0; i < paths->count; i++)
		if (!is_known(diff, paths->items[i]))
			return report_errno(ENOENT, "%s", paths->items[i]);
	return 0;
}

/* The nearest folder at or above a path that has a .git in the image, or NULL. No link is followed on the
 * way. */
static char *work_tree_around(struct diff_tree *tree, const char *path)
{
	AUTO_FREE char *folder = xstrdup(path);
	for (; *folder && !streq(folder, "/"); *strrchr(folder, '/') = '\0') {
		AUTO_FREE char *marker = path_join(folder, ".git");
		if (host_files_folder(&tree->host, marker) >= 0)
			return TAKE(folder);
	}
	return NULL;
}

static void open_project(struct diff *diff, struct diff_tree *tree, const char *path)
{
	size_t first;
	const size_t end = diff_range(diff, tree, path, &first);
	if (first == end)
		return;
	const struct change *top = &diff->changes[first];
	const bool is_folder = file_is_folder(&top->after) || file_is_folder(&top->before);
	AUTO_FREE char *folder = is_folder ? xstrdup(path) : path_parent(path);
	AUTO_FREE char *work_tree = work_tree_around(tree, folder);
	AUTO_FREE char *on_host = work_tree ? xprintf("%s%s", tree->spec->host_path, work_tree) : NULL;
	struct git_ignores *ignores = on_host ? git_ignores_open(on_host) : NULL;
	path_widen(&tree->project, work_tree ?: folder);
	for (struct change *change = diff->changes + first; change < diff->changes + end; change++) {
		const struct file *file = file_exists(&change->after) ? &change->after : &change->before;
		const char *relative = change_relative_path(change);
		change->group = strstr(relative, "/.git/") || streq(path_last_name(relative), ".git")
					? GROUP_GIT
				: change->kind && ignores &&
						git_ignores_path(ignores, change->path, file_is_folder(file))
					? GROUP_IGNORED
					: GROUP_PROJECT;
	}
	git_ignores_close(ignores);
}

void diff_open_projects(struct diff *diff, const struct strings *paths)
{
	FOR_EACH_TREE(tree, diff)
		for (size_t i = 0; layer_is_of_cached_image(tree->spec) && i < paths->count; i++)
			open_project(diff, tree, paths->items[i]);
}
