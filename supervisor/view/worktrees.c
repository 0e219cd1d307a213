/*
 * `git worktree prune`, which `git gc` runs, deletes the index and HEAD of a worktree whose folder is gone.
 * To a guest, every worktree outside its mounts is gone. Git spares one that is locked, so they all look
 * locked.
 */
#include "base/message.h"
#include "supervisor/view/view.h"
#include "vfs/core/mount.h"
#include "vfs/fs/overlay/overlay.h"
#include "vfs/git/repository.h"
#include "vfs/git/source.h"

#define LOCK_NAME "locked"
#define LOCK_REASON "outside this sandbox\n"
/* The rest is for the folders that lead to mounts. */
#define MAX_ENTRIES (VFS_MAX_MOUNTS / 2)

struct search {
	struct view *view;
	const char *host, *guest; /* of the mount */
	size_t unlocked;
};

static bool guest_sees(const struct view *view, const char *path)
{
	const struct view_entry *over = view_entry_over(view, path);
	AUTO_FREE char *host = over->host ? path_join(over->host, path_below(path, over->guest)) : NULL;
	return host && streq(host, path) && !view_hides(view, over->host, path, false);
}

static void consider_worktree(struct search *search, const char *folder)
{
	struct view *view = search->view;
	AUTO_FREE char *marker = git_worktree_marker(folder), *pointer = path_join(folder, "gitdir");
	/* No link may lead out of the mount. */
	AUTO_FREE char *real = marker ? realpath(folder, NULL) : NULL;
	if (!real || !streq(real, folder) || guest_sees(view, marker) || exists_in(folder, LOCK_NAME) ||
	    view_hides(view, search->host, pointer, false))
		return;
	AUTO_FREE char *in_guest = path_join(search->guest, path_below(folder, search->host));
	AUTO_FREE char *lock = path_join(in_guest, LOCK_NAME);
	const struct view_entry *over = view_entry_over(view, lock);
	if (!streq(over->guest, search->guest))
		return;
	if (over->kind == VIEW_COPY_ON_WRITE)
		strings_add(&view->worktrees_to_lock, in_guest);
	/* Only a mount adds a name here without touching the host. Any file will do, and is the lock's
	 * reason. */
	else if (view->entry_count < MAX_ENTRIES)
		view_add(view, VIEW_READ_ONLY, FROM_WORKSPACE, lock, pointer);
	else
		search->unlocked++;
}

void view_plan_worktree_locks(struct view *view)
{
	for (size_t i = 0, count = view->entry_count; i < count; i++) {
		const struct view_entry *entry = &view->entries[i];
		if (entry->origin < FROM_WORKSPACE ||
		    (entry->kind != VIEW_COPY_ON_WRITE && entry->kind != VIEW_WRITE_THROUGH))
			continue;
		struct search search = {view, entry->host, entry->guest, 0};
		AUTO_STRINGS struct strings folders = {0};
		git_source_list_folders(&git_host_source, search.host, &folders);
		for (size_t j = 0; j < folders.count; j++)
			consider_worktree(&search, folders.items[j]);
		if (search.unlocked)
			notice("%s has too many worktrees: git in the sandbox may prune %zu of them",
			       search.host, search.unlocked);
	}
}

void view_generate_worktree_locks(const struct view *view, struct vfs *vfs)
{
	for (size_t i = 0; i < view->worktrees_to_lock.count; i++) {
		const char *path = view->worktrees_to_lock.items[i];
		struct vfs_node *folder, *lock;
		/* In a kept sandbox, the guest may have put anything in its place. */
		if (view_find_node(vfs, path, &folder) || !vfs_is_dir(folder) ||
		    folder->mount != view_entry_over(view, path)->mount)
			continue;
		struct vfs_new file = {
			.mode = S_IFREG | 0644, .uid = folder->attr->st_uid, .gid = folder->attr->st_gid};
		int err = overlay_generate(folder, LOCK_NAME, &file, LOCK_REASON, &lock);
		/* Not fatal: a sandbox on a full disk has to start, to free any. */
		if (err)
			report_errno(err, "locking %s", path);
	}
}
