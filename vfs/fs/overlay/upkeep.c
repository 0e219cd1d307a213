/* What the overlays of a store do around commands, snapshots and applies. */
#include "base/message.h"
#include "vfs/core/cache_ops.h"
#include "vfs/core/quota.h"
#include "vfs/core/watch.h"
#include "vfs/fs/overlay/parts.h"
#include "vfs/store/commit.h"
#include "vfs/store/reads.h"
#include "vfs/store/settle.h"
#include "vfs/store/snapshot.h"

static int copy_all_moved_folders(struct vfs_mount *mount, bool even_if_gone)
{
	struct overlay *overlay = overlay_of(mount);
	if (!overlay_is_reviewed(mount) || !(overlay->may_have_moved_folder || even_if_gone))
		return 0;
	AUTO_FREE uint64_t *ids = NULL;
	size_t count = layer_find_moved_folders(layer_of(mount), &ids);
	overlay->may_have_moved_folder = count;
	return copy_moved_folders(mount, ids, count, even_if_gone);
}

int overlays_copy_moved_folders(struct vfs *vfs, struct store *store, bool even_if_gone)
{
	int err = 0;
	FOR_EACH_OVERLAY(mount, vfs, store)
		err = err ?: copy_all_moved_folders(mount, even_if_gone);
	return err;
}

void overlays_end_command(struct vfs *vfs, struct store *store, bool has_guests)
{
	/* The cache may know of more reads. */
	TELL_CACHE(vfs, tidy, vfs);
	FOR_EACH_OVERLAY(mount, vfs, store) {
		spares_drop(mount, has_guests);
		links_keep_nameless_copies(mount);
		/* It is a fork, or may have some, and any of them may be applied first. */
		if (store->epoch.number && overlay_of(mount)->spec.role == LAYER_PROJECT) {
			AUTO_STRINGS struct strings unsaid = {0};
			MESSAGES_TO(&unsaid);
			if (copy_all_moved_folders(mount, false))
				overlay_of(mount)->may_have_moved_folder = false;
		}
	}
	reads_save(store);
}

int overlays_snapshot(struct vfs *vfs, struct store *store, const char *tag)
{
	if (snapshot_find(store->top, tag, &(struct snapshot){0}) == 0)
		return -EEXIST;
	vfs_catch_up(vfs);
	int err = overlays_copy_moved_folders(vfs, store, false);
	return err == -ENOENT || err == -EEXIST ? -EIO : err ?: snapshot_take(store, tag);
}

static int reconcile_all(struct vfs *vfs, struct store *store)
{
	int err = 0;
	vfs_expire(vfs);
	FOR_EACH_OVERLAY(mount, vfs, store)
		err = overlay_reconcile(mount) ?: err;
	vfs_expire(vfs);
	return err ? report_errno(err == -ENOENT ? -EIO : err, "%s", store->path) : 0;
}

int overlays_restore(struct vfs *vfs, struct store *store, const char *tag)
{
	struct watched_folders watched;
	watched_folders_list(&watched, vfs, store);
	/* From here on a guest has to ask, and so waits for the end of this. */
	vfs_expire(vfs);
	const uint64_t epoch = store->epoch.number;
	int err = snapshot_restore(store, tag);
	if (store->epoch.number != epoch) {
		err = reconcile_all(vfs, store) ?: err;
		quota_note_restored(vfs, store->restored_bytes);
	}
	watched_folders_announce(&watched);
	return err;
}

void overlays_begin_apply(struct vfs *vfs, struct store *store)
{
	vfs_catch_up(vfs);
	store_begin_apply(store);
}

int overlays_copy_folders(struct vfs *vfs, struct store *store, const uint64_t *ids, size_t count)
{
	int err = 0;
	FOR_EACH_OVERLAY(mount, vfs, store)
		err = err ?: overlay_is_reviewed(mount) ? copy_moved_folders(mount, ids, count, true) : 0;
	return err;
}

/* A writer can change a mapped file without changing its time. */
static void wait_for_writer(struct vfs_mount *mount, struct inode *record)
{
	AUTO_BUFFER struct buffer path = {0};
	struct vfs_opened applied;
	if (!record || !record->name || !layer_of(mount) ||
	    folder_path(record->name->folder, &path) != layer_of(mount) ||
	    mount->lower->open_origin(mount, record->origin, &applied))
		return;
	spare_add(mount, record, applied.fd);
	close(applied.fd);
}

int overlays_settle(struct vfs *vfs, struct store *store, const struct buffer *receipts)
{
	/* While the names are covered, the apply's own doings are kept from watchers. */
	watch_catch_up(vfs);
	AUTO_FREE uint64_t *waiting = NULL;
	size_t count = 0;
	int err = store_settle(store, receipts, &waiting, &count);
	if (err)
		report_errno(err, "%s", store->path);
	err = reconcile_all(vfs, store) ?: err;
	FOR_EACH_OVERLAY(mount, vfs, store)
		for (size_t i = 0; overlay_is_reviewed(mount) && i < count; i++)
			wait_for_writer(mount, inode_find(store, waiting[i]));
	store_commit(store);
	return err;
}
