/* A hidden file that git tracks looks deleted in the sandbox, and a commit made there would delete it. */
#include "base/clock.h"
#include "base/message.h"
#include "supervisor/view/view.h"
#include "vfs/git/index.h"
#include "vfs/node.h"

/* About 300 files. Reading more before every command would make starting slower in a larger tree. */
#define SMALL_INDEX_BYTES (32 << 10)
/* A few bytes of a hostile index can spell a path of two thousand names. */
#define MAX_SEARCH_MS 2000

struct search {
	const struct view *view;
	char *folder; /* of the last path. The index is sorted, so the next is likely to share it. */
	bool folder_is_hidden;
	char *first;
	size_t count;
};

static void consider(struct search *search, const char *name)
{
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
	       (vfs->root && view_find_node(vfs, view->git_folder, &folder) == 0 &&
		node_child(folder, "index"));
}

void view_warn_of_tracked_secrets(struct view *view, struct vfs *vfs)
{
	if (!view->git_folder || view->index_is_checked || view->policy->quiet)
		return;
	AUTO_GIT_REPOSITORY struct git_repository repository = {0};
	AUTO_GIT_INDEX struct git_index index = {0};
	size_t budget = guest_has_used_index(view, vfs) ? SIZE_MAX : SMALL_INDEX_BYTES;
	int err = git_repository_find(view->workspace, &repository)
			  ? git_index_load(&index, &repository, &budget)
			  : -ENOENT;
	view->index_is_checked = err != -EFBIG;
	if (err)
		return;

	struct search search = {.view = view};
	uint64_t deadline_ms = monotonic_ms() + MAX_SEARCH_MS;
	for (size_t i = 0; i < index.count && monotonic_ms() <= deadline_ms; i++)
		consider(&search, index.entries[i].path);
	struct short_text others = short_printf(" and %zu more", search.count - 1);
	if (search.count)
		notice("git tracks %s%s, hidden here as if deleted; see --unhide", search.first,
		       search.count > 1 ? others.text : "");
	free(search.folder);
	free(search.first);
}
