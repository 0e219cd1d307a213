#include "supervisor/state/review.h"

#include "base/message.h"
#include "vfs/fs/host/host.h"
#include "vfs/store/open.h"
#include "vfs/store/snapshot.h"

static int open_folder(const struct review *review, const struct review_options *options)
{
	if (options->locked_fd)
		return or_errno(fcntl(*options->locked_fd, F_DUPFD_CLOEXEC, 0));
	if (options->mode == STORE_KEPT)
		return sandbox_folder_lock(&review->directory, review->name);
	/* Looking needs no lock: a journal is only ever added to, or replaced whole. */
	return or_errno(openat(review->directory.sandboxes_fd, review->name, O_PATH | O_CLOEXEC));
}

static int open_store(struct review *review, enum store_mode mode)
{
	AUTO_FREE char *path = sandbox_folder_path(&review->directory, review->name);
	if (mode == STORE_INSPECT && review->manifest.is_version_1 &&
	    snapshot_find(host_store_folder(review->sandbox_fd), UPGRADE_TAG, &(struct snapshot){0}) == 0)
		return store_open(&review->store, path, STORE_UNREAD)
			       ?: snapshot_read(&review->store, UPGRADE_TAG);
	if (mode == STORE_KEPT)
		sandbox_folder_tend_reserve(review->sandbox_fd);
	return store_open(&review->store, path, mode);
}

int review_open(struct review *review, const char *name, struct review_options options)
{
	*review = (struct review){.name = name, .sandbox_fd = -1};
	vfs_init(&review->vfs, &host_lower, -1);
	int err = state_directory_open(&review->directory) ?: sandbox_name_check(name);
	if (err)
		return err;
	review->sandbox_fd = open_folder(review, &options);
	if (review->sandbox_fd < 0)
		return sandbox_folder_report(review->sandbox_fd, name);
	err = manifest_read(review->sandbox_fd, &review->manifest);
	if (err)
		return manifest_report(err, name);
	if (review->manifest.is_missing)
		return report_error("sandbox %s has never started, so it has no changes", name);
	review->vfs.hidden = &review->manifest.hidden;
	err = state_directory_hide(&review->directory, review->vfs.hidden)
		      ?: open_store(review, options.mode);
	err = err ?: options.workspace ? review_relocate(review, &options) : 0;
	if (!err && options.mode == STORE_KEPT && review->manifest.is_version_1) {
		if (!options.leaves_others && review->store.epoch.number)
			upgrade_old_sandboxes(&review->directory);
		err = review_upgrade(review);
	} else if (!err && options.mode == STORE_KEPT && review->has_moved) {
		err = review_save_manifest(review);
	}
	review->local = local_owner(&review->vfs, &review->store);
	return err ?: apply_recover(&review->local.owner);
}

int review_save_manifest(const struct review *review)
{
	const struct manifest *manifest = &review->manifest;
	struct stat st;
	int err = or_errno(fstatat(review->sandbox_fd, MANIFEST_NAME, &st, 0))
			  ?: manifest_write(review->sandbox_fd, manifest->recent, &manifest->policy,
					    &manifest->hidden);
	err = err
		      ?: or_errno(utimensat(review->sandbox_fd, MANIFEST_NAME,
					    (struct timespec[]){st.st_atim, st.st_mtim}, 0));
	return err ? manifest_report(err, review->name) : 0;
}

void review_close(struct review *review)
{
	vfs_destroy(&review->vfs);
	store_close(&review->store);
	manifest_free(&review->manifest);
	close_fd(&review->sandbox_fd);
	state_directory_close(&review->directory);
}
