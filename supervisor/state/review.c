#include "supervisor/state/review.h"

#include "base/message.h"
#include "supervisor/git/ignores.h"
#include "supervisor/git/repository.h"
#include "vfs/journal.h"

const struct diff_git host_git = {git_ignores_open, git_ignores_path, git_ignores_close, git_list_obeyed};

int store_open_projects(struct store *store)
{
	struct layer *layer;
	LL_FOREACH(store->layers, layer) {
		int err = layer->role == LAYER_PRIVATE ? 0 : layer_open_host(layer);
		if (err)
			return report_errno(err, "%s", layer->host_path);
	}
	return 0;
}

static bool is_missing(int folder_fd, const char *name)
{
	return faccessat(folder_fd, name, F_OK, 0) && errno == ENOENT;
}

int review_open(struct review *review, const char *name, enum store_mode mode)
{
	*review = (struct review){.sandbox_fd = -1};
	vfs_init(&review->vfs, -1);
	int err = state_directory_open(&review->directory) ?: sandbox_name_check(name);
	if (err)
		return err;
	/* Looking needs no lock: a journal is only ever added to, or replaced whole. */
	review->sandbox_fd =
		mode == STORE_KEPT
			? sandbox_folder_lock(&review->directory, name)
			: or_errno(openat(review->directory.sandboxes_fd, name, O_PATH | O_CLOEXEC));
	if (review->sandbox_fd < 0)
		return sandbox_folder_report(review->sandbox_fd, name);
	err = manifest_read(review->sandbox_fd, &review->manifest);
	if (err)
		return manifest_report(err, name);
	if (is_missing(review->sandbox_fd, MANIFEST_NAME) && is_missing(review->sandbox_fd, JOURNAL_NAME))
		return report_error("sandbox %s has never started, so it has no changes", name);
	review->vfs.hidden = &review->manifest.hidden;
	AUTO_FREE char *path = sandbox_folder_path(&review->directory, name);
	return state_directory_hide(&review->directory, review->vfs.hidden)
	    ?: store_open(&review->store, &review->vfs, path, mode)
	    ?: store_open_projects(&review->store)
	    ?: diff_compute(&review->diff, &review->store, &host_git, DIFF_TO_REVIEW);
}

void review_close(struct review *review)
{
	diff_free(&review->diff);
	vfs_destroy(&review->vfs);
	store_close(&review->store);
	manifest_free(&review->manifest);
	close_fd(&review->sandbox_fd);
	state_directory_close(&review->directory);
}

/* Links above the mount are the user's own, and diff prints paths without them. Those in it are not
 * followed. */
static char *spell_as_diff_does(const struct diff *diff, const char *absolute)
{
	AUTO_FREE char *path = path_normalize(absolute);
	for (char *end = path; *end;) {
		end = strchrnul(end + 1, '/');
		AUTO_FREE char *start = xstrndup(path, end - path), *real = realpath(start, NULL);
		for (const struct diff_tree *tree = diff->trees; real && tree; tree = tree->next)
			if (path_below(real, tree->layer->host_path))
				return xprintf("%s%s", streq(real, "/") ? "" : real, end);
	}
	return TAKE(path);
}

int review_add_paths(struct strings *paths, const struct diff *diff, char *const *given, const char *folder)
{
	for (; given && *given; given++) {
		if (!**given)
			return report_error("an empty path names nothing");
		if (**given != '/' && !folder)
			return report_error(
				"%s: there is no folder for it to start from; give the whole path", *given);
		AUTO_FREE char *absolute = path_join(**given == '/' ? "" : folder, *given);
		strings_add_owned(paths, spell_as_diff_does(diff, absolute));
	}
	return 0;
}

int review_write_selected(struct diff *diff, struct store *store, size_t *count)
{
	*count = 0;
	for (size_t i = 0; i < diff->count; i++)
		*count += diff->changes[i].selected && diff->changes[i].listed;
	int err = apply_detach_moved_folders(diff, store) ?: apply_to_host(diff);
	if (err)
		notice("the apply stopped part of the way; the sandbox has lost nothing, so run it again");
	return err;
}
