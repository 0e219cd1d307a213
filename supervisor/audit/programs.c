#include "supervisor/audit/programs.h"

#include <fnmatch.h>

#include "emulation/limits/meters.h"

struct listed_file {
	const char *text;
	char *path;
	bool is_from_host; /* and so no longer the same program once the guest has changed it */
};

struct listed_glob {
	const char *text;
	struct glob glob;
};

const char *program_check(const char *text)
{
	struct glob glob;
	int err = glob_parse(text, &glob);
	glob_free(&glob);
	return err || *text == '!' ? "expected a program's name, a path or a glob" : NULL;
}

static bool is_glob(const char *text)
{
	return strpbrk(text, "*?[\\");
}

static int find_within_budget(const struct view *view, struct vfs *vfs, const char *path,
			      struct vfs_node **node)
{
	struct search_budget *budget = view->budget;
	if (budget)
		budget->is_spent =
			budget->is_spent || !budget->searches_left-- || own_time_us() > budget->until_us;
	return budget && budget->is_spent ? -E2BIG : view_find_node(vfs, path, node);
}

static void add_file(struct program_list *list, const char *text, const struct view *view, struct vfs *vfs,
		     const char *folder, const char *name)
{
	AUTO_FREE char *spelled = path_join(folder, name);
	struct vfs_node *node;
	struct buffer path = {0};
	if (find_within_budget(view, vfs, spelled, &node) || vfs_type(node) != S_IFREG)
		return;
	vfs_path(node, &path);
	APPEND(list->files, list->file_count) = (struct listed_file){text, buffer_take(&path), !node->inode};
}

static void add_from_folder(struct program_list *list, const char *text, const struct view *view,
			    struct vfs *vfs, const char *folder, const char *pattern)
{
	if (!is_glob(pattern)) {
		add_file(list, text, view, vfs, folder, pattern);
		return;
	}
	struct vfs_node *dir;
	struct vfs_listing listing = {0};
	if (find_within_budget(view, vfs, folder, &dir) == 0 && vfs_is_dir(dir))
		vfs_list(dir, &listing);
	for (size_t offset = 0; offset < listing.entries.length;) {
		const struct dirent64 *entry = (const struct dirent64 *)(listing.entries.data + offset);
		if (fnmatch(pattern, entry->d_name, 0) == 0)
			add_file(list, text, view, vfs, folder, entry->d_name);
		offset += entry->d_reclen;
	}
	buffer_free(&listing.entries);
}

static void add_from_search_path(struct program_list *list, const char *text, const struct view *view,
				 struct vfs *vfs)
{
	AUTO_FREE char *folders = xstrdup(view_search_path(view));
	for (char *rest = folders; rest;) {
		const char *folder = strsep(&rest, ":");
		if (*folder == '/')
			add_from_folder(list, text, view, vfs, folder, text);
	}
}

void program_list_add(struct program_list *list, const char *text, const struct view *view, struct vfs *vfs)
{
	if (!strchr(text, '/')) {
		add_from_search_path(list, text, view, vfs);
		return;
	}
	AUTO_FREE char *start = glob_quote(*text == '/' ? "/" : view->start),
		       *joined = path_join(start, text);
	AUTO_FREE char *pattern = path_normalize(joined), *folder = path_parent(pattern);
	/* Programs are known by their real paths, so the links that the pattern names are followed now. */
	if (!is_glob(folder))
		add_from_folder(list, text, view, vfs, folder, path_last_name(pattern));
	struct listed_glob listed = {.text = text};
	if (glob_parse(pattern, &listed.glob) == 0)
		APPEND(list->globs, list->glob_count) = listed;
}

const char *program_list_find(const struct program_list *list, const struct event *exec)
{
	/* A file that has lost its name, or never had one, is not what a path stands for. */
	if (!exec->node || !exec->node->parent || exec->node->detached)
		return NULL;
	for (const struct listed_file *file = list->files; file < list->files + list->file_count; file++)
		if (streq(file->path, exec->target) && !(file->is_from_host && exec->node->inode))
			return file->text;
	for (size_t i = 0; i < list->glob_count; i++)
		if (glob_matches(&list->globs[i].glob, exec->target + 1, false))
			return list->globs[i].text;
	return NULL;
}

bool program_list_is_refused(const struct program_list *list, const char *text, const struct view *view,
			     struct sandbox *sandbox,
			     bool (*allows_exec)(const struct sandbox *sandbox, const struct event *exec))
{
	bool has_found = false;
	for (size_t i = 0; i < list->file_count; i++) {
		struct event exec = {.kind = EVENT_EXEC, .target = list->files[i].path, .call = "execve"};
		if (list->files[i].text != text ||
		    find_within_budget(view, &sandbox->vfs, exec.target, &exec.node))
			continue;
		if (allows_exec(sandbox, &exec))
			return false;
		has_found = true;
	}
	return has_found;
}

void program_list_free(struct program_list *list)
{
	for (size_t i = 0; i < list->file_count; i++)
		free(list->files[i].path);
	for (size_t i = 0; i < list->glob_count; i++)
		glob_free(&list->globs[i].glob);
	free(list->files);
	free(list->globs);
}
