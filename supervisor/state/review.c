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

static void review_init(struct review *review, const char *name)
{
	*review = (struct review){
		.directory = {.fd = -1, .runs_fd = -1, .sandboxes_fd = -1}, .name = name, .sandbox_fd = -1};
	vfs_init(&review->vfs, &host_lower, -1);
	review->vfs.hidden = &review->manifest.hidden;
}

void mention_ungranted_layers(const struct diff_scope *scope)
{
	FOR_EACH_LAYER(layer, scope->store)
		if (layer->spec.role != LAYER_PRIVATE && !granted_mounts_have(scope->granted, &layer->spec))
			notice("%s: left out: you never mounted that in this sandbox", layer->spec.host_path);
}

static void make_owner(struct review *review)
{
	store_distrust(&review->store);
	review->local = local_owner(&review->vfs, &review->store);
	if (!review->charter.exists)
		return;
	review->local.owner.scope.granted = &review->charter.granted;
	review->local.owner.own_secrets = &review->charter.own_secrets;
	mention_ungranted_layers(&review->local.owner.scope);
}

int review_open(struct review *review, const char *name, struct review_options options)
{
	review_init(review, name);
	int err = state_directory_open(&review->directory) ?: sandbox_name_check(name);
	if (err)
		return err;
	review->sandbox_fd = open_folder(review, &options);
	if (review->sandbox_fd < 0)
		return sandbox_folder_report(review->sandbox_fd, name);
	err = charter_read_manifest(&review->charter, &review->directory, name, review->sandbox_fd,
				    &review->manifest);
	if (err)
		return err;
	if (review->manifest.is_missing)
		return report_error("sandbox %s has never started, so it has no changes", name);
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
	if (err)
		return err;
	make_owner(review);
	return apply_recover(&review->local.owner);
}

int review_open_run(struct review *review, const char *run_name, int charter_fd)
{
	review_init(review, NULL);
	AUTO_BUFFER struct buffer bytes = {0};
	int err = or_errno(lseek(charter_fd, 0, SEEK_SET)) ?: read_to_end(charter_fd, &bytes, SIZE_MAX) ?: charter_unpack(&bytes, &review->charter);
	err = err ? report_errno(err, "the sandbox's charter") : state_directory_open(&review->directory);
	if (err)
		return err;
	AUTO_FREE char *path = run_folder_path(&review->directory, run_name);
	err = charter_impose(&review->charter, &review->manifest)
		      ?: state_directory_hide(&review->directory, review->vfs.hidden)
		      ?: store_open(&review->store, path, STORE_UNREAD);
	if (!err)
		make_owner(review);
	return err;
}

int review_save_manifest(struct review *review)
{
	const struct manifest *manifest = &review->manifest;
	charter_set_manifest(&review->charter, &manifest->policy, &manifest->hidden);
	int err = review->charter.exists ? charter_save(&review->charter) : 0;
	if (err)
		return err;
	struct stat st;
	err = or_errno(fstatat(review->sandbox_fd, MANIFEST_NAME, &st, 0))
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
	charter_free(&review->charter);
	close_fd(&review->sandbox_fd);
	state_directory_close(&review->directory);
}
