/*
 * Sandboxes with a manifest of version 1. Their snapshots may have moved folders that still read from the
 * host's old place, which an apply takes away. Each such snapshot is restored, given copies, and taken again.
 * The present state waits under a tag of its own, so after a kill all of this can be done again.
 */
#include "base/message.h"
#include "supervisor/state/review.h"
#include "vfs/fs/host/host.h"
#include "vfs/fs/overlay/overlay.h"
#include "vfs/store/journal/segment.h"
#include "vfs/store/open.h"
#include "vfs/store/snapshot.h"

static bool borrows_moved_folder(const struct store *store)
{
	FOR_EACH_LAYER(layer, store) {
		AUTO_FREE uint64_t *ids = NULL;
		if (layer->spec.role != LAYER_PRIVATE && layer_find_moved_folders(layer, &ids))
			return true;
	}
	return false;
}

static bool needs_upgrade(const struct review *review, const char *tag)
{
	AUTO_STRINGS struct strings unsaid = {0};
	MESSAGES_TO(&unsaid);
	CLEANUP(store_close) struct store snapshot = {0};
	return !streq(tag, UPGRADE_TAG) && store_open(&snapshot, review->store.path, STORE_UNREAD) == 0 &&
	       snapshot_read(&snapshot, tag) == 0 && borrows_moved_folder(&snapshot);
}

static int copy_moved_folders(struct review *review)
{
	if (!borrows_moved_folder(&review->store))
		return 0;
	struct vfs vfs;
	vfs_init(&vfs, &host_lower, -1);
	vfs.hidden = review->vfs.hidden;
	int err = overlays_open(&vfs, &review->store)
			  ?: overlays_copy_moved_folders(&vfs, &review->store, false);
	vfs_destroy(&vfs);
	return err;
}

static int upgrade_snapshots(struct review *review)
{
	struct store *store = &review->store;
	AUTO_SNAPSHOTS struct snapshots snapshots = {0};
	int err = snapshots_list(store->top, &snapshots);
	if (err)
		return report_errno(err, "%s/" SNAPSHOTS_FOLDER, store->path);
	bool is_waiting = snapshot_find(store->top, UPGRADE_TAG, &(struct snapshot){0}) == 0;
	for (const struct snapshot *each = snapshots.items;
	     !err && each && each < snapshots.items + snapshots.count; each++) {
		if (!needs_upgrade(review, each->tag))
			continue;
		err = is_waiting ? 0 : snapshot_take(store, UPGRADE_TAG);
		is_waiting |= !err;
		err = err ?: snapshot_restore(store, each->tag) ?: copy_moved_folders(review) ?: snapshot_retake(store, each);
	}
	return (is_waiting ? snapshot_restore(store, UPGRADE_TAG) ?: snapshot_remove(store, UPGRADE_TAG) : 0)
		       ?: err;
}

int review_upgrade(struct review *review)
{
	int err = review->store.epoch.number ? upgrade_snapshots(review) ?: copy_moved_folders(review) : 0;
	review->manifest.is_version_1 = err;
	return err ?: review_save_manifest(review);
}

void upgrade_old_sandboxes(const struct state_directory *directory)
{
	AUTO_STRINGS struct strings names = {0}, unsaid = {0};
	MESSAGES_TO(&unsaid);
	list_folder(directory->sandboxes_fd, &names);
	for (size_t i = 0; i < names.count; i++) {
		AUTO_CLOSE int fd =
			openat(directory->sandboxes_fd, names.items[i], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		AUTO_MANIFEST struct manifest manifest;
		if (manifest_read(fd, &manifest) || !manifest.is_version_1 ||
		    faccessat(fd, HISTORY_FOLDER, F_OK, 0) || sandbox_folder_is_in_use(fd))
			continue;
		AUTO_REVIEW struct review review;
		review_open(&review, names.items[i],
			    (struct review_options){STORE_KEPT, .leaves_others = true});
	}
}
