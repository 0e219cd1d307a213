/* A folder of an image that the user names, such as /testbed, is reviewed as a workspace would be. */
#include "vfs/git/ignores.h"
#include "vfs/review/diff.h"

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
