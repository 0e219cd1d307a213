/* A hidden file that git tracks looks deleted in the sandbox, and a commit made there would delete it. */
#include "base/message.h"
#include "supervisor/git_repository.h"
#include "supervisor/view.h"
#include "vfs/node.h"

/* About 300 files. Reading more before every command would make starting slower in a larger tree. */
#define SMALL_INDEX_BYTES (32 << 10)
#define MAX_INDEX_BYTES (256 << 20)

struct search {
	const struct view *view;
	char *folder; /* of the last path. The index is sorted, so the next is likely to share it. */
	bool folder_is_hidden;
	char *first;
	size_t count;
};

static void consider(const char *name, void *context)
{
	struct search *search = context;
	const struct view *view = search->view;
	AUTO_FREE char *path = path_join(view->workspace, name), *folder = path_parent(path);
	if (!search->folder || !streq(search->folder, folder)) {
		search->folder_is_hidden = view_hides(view, view->workspace, folder, true);
		free(search->folder);
		search->folder = TAKE(folder);
	}
	if (!search->folder_is_hidden && !hide_matches(&view->hidden, path, false, true))
		return;
	const struct view_entry *over = view_entry_over(view, path);
	bool is_mounted_by_name = over->host && strlen(over->guest) > strlen(view->workspace) &&
				  !view_hides(view, over->guest, path, false);
	if (!is_mounted_by_name && access(path, F_OK) == 0 && !search->count++)
		search->first = xstrdup(name);
}

static bool guest_has_used_index(const struct view *view, struct vfs *vfs)
{
	struct vfs_node *folder;
	/* With so many names in the cache, that one may have been dropped. */
	return vfs->node_count > VFS_MAX_CACHED_NODES / 2 ||
	       (view_find_node(vfs, view->git_folder, &folder) == 0 && node_child(folder, "index"));
}

void view_warn_of_tracked_secrets(struct view *view, struct vfs *vfs)
{
	if (!view->git_folder || view->index_is_checked || view->policy->quiet)
		return;
	AUTO_FREE char *path = path_join(view->git_folder, "index");
	struct stat st;
	bool exists = lstat(path, &st) == 0 && S_ISREG(st.st_mode);
	if (exists && st.st_size > SMALL_INDEX_BYTES && !guest_has_used_index(view, vfs))
		return;
	view->index_is_checked = true;
	AUTO_BUFFER struct buffer index = {0};
	AUTO_GIT_REPOSITORY struct git_repository repository = {0};
	if (!exists || read_file_at(AT_FDCWD, path, &index, MAX_INDEX_BYTES) ||
	    !git_repository_find(view->workspace, &repository))
		return;

	struct search search = {.view = view};
	git_index_visit(&index, git_hash_size(repository.common), consider, &search);
	if (search.count == 1)
		notice("git tracks %s, which is hidden and so looks deleted inside; --unhide shows a default",
		       search.first);
	else if (search.count)
		notice("git tracks %s and %zu more that are hidden and so look deleted inside; --unhide "
		       "shows a "
		       "default",
		       search.first, search.count - 1);
	free(search.folder);
	free(search.first);
}
