#include "supervisor/state.h"

#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "base/message.h"
#include "supervisor/state_manifest.h"
#include "vfs/host.h"

#define RECENT_PREFIX "run-"
#define RECENT_FOLDER "recent"
#define RECENT_MAX_COUNT 5
#define RECENT_MAX_SECONDS (24 * 60 * 60)

static int lock_or_make_sandbox(struct state *state)
{
	const struct state_directory *directory = &state->directory;
	int fd = sandbox_folder_lock(directory, state->name);
	if (fd != -ENOENT)
		return fd;
	if (mkdirat(directory->sandboxes_fd, state->name, 0700) && errno != EEXIST)
		return or_errno(-1);
	fd = sandbox_folder_lock(directory, state->name);
	/* Another run may have made it, used it and ended since we first looked. */
	state->is_new = fd >= 0 && faccessat(fd, MANIFEST_NAME, F_OK, 0) != 0;
	return fd == -ENOENT ? -EWOULDBLOCK : fd;
}

static int open_sandbox(struct state *state, const char *name)
{
	state->name = xstrdup(name);
	state->sandbox_fd = lock_or_make_sandbox(state);
	if (state->sandbox_fd < 0)
		return sandbox_folder_report(state->sandbox_fd, name);
	AUTO_MANIFEST struct manifest manifest;
	int err = manifest_read(state->sandbox_fd, &manifest);
	if (err)
		return manifest_report(err, name);
	state->policy = manifest.policy;
	manifest.policy = (struct buffer){0};
	return 0;
}

int state_open(struct state *state, const char *keep_name, bool on_terminal)
{
	*state = (struct state){
		.directory = {.fd = -1, .runs_fd = -1, .sandboxes_fd = -1},
		.lifetime = keep_name     ? STATE_KEPT
			    : on_terminal ? STATE_RECENT
					  : STATE_DROPPED,
		.run_fd = -1,
		.sandbox_fd = -1,
	};
	int err = (keep_name ? sandbox_name_check(keep_name) : 0) ?: state_directory_open(&state->directory);
	if (err)
		return err;
	run_folders_sweep(&state->directory);
	state->run_fd = run_folder_make(&state->directory, &state->run_name);
	if (state->run_fd < 0)
		return state->run_fd;
	return keep_name ? open_sandbox(state, keep_name) : 0;
}

static int open_store_for_changes(struct state *state, struct vfs *vfs, const char *run_path)
{
	if (state->lifetime == STATE_DROPPED) {
		state->changes = state->scratch;
		return 0;
	}
	state->changes = &state->stores[1];
	if (state->lifetime == STATE_KEPT) {
		AUTO_FREE char *path = sandbox_folder_path(&state->directory, state->name);
		return store_open(state->changes, vfs, path, STORE_KEPT);
	}
	AUTO_FREE char *path = path_join(run_path, RECENT_FOLDER);
	if (mkdirat(state->run_fd, RECENT_FOLDER, 0700))
		return report_errno(errno, "%s", path);
	return store_open(state->changes, vfs, path, STORE_KEEPABLE);
}

int state_open_stores(struct state *state, struct vfs *vfs, struct hide_rules *hidden)
{
	AUTO_FREE char *run_path = xprintf("%s/runs/%s", state->directory.path, state->run_name);
	state->scratch = &state->stores[0];
	return state_directory_hide(&state->directory, hidden)
	    ?: store_open(state->scratch, vfs, run_path, STORE_SCRATCH)
	    ?: open_store_for_changes(state, vfs, run_path);
}

/* Hiding a folder does nothing for a mount that starts at it, or inside it. */
static int refuse_mounts_of_state(const struct state *state, const struct vfs *vfs)
{
	const struct vfs_mount *mount;
	DL_FOREACH(vfs->mounts, mount) {
		const char *inside =
			mount->host ? path_below(mount->host->path, state->directory.path) : NULL;
		if (inside && (path_below(inside, "runs") || path_below(inside, "sandboxes")))
			return report_error("%s is part of trapbox's own state, which no guest may see",
					    mount->host->path);
	}
	return 0;
}

int state_begin(struct state *state, const struct vfs *vfs, const void *policy, size_t policy_size)
{
	int err = refuse_mounts_of_state(state, vfs);
	if (err)
		return err;
	buffer_free(&state->policy);
	if (policy_size)
		buffer_add(&state->policy, policy, policy_size);
	if (state->lifetime != STATE_KEPT)
		return 0;
	err = manifest_write(state->sandbox_fd, false, &state->policy, vfs->hidden);
	if (err)
		return report_errno(err, "sandbox %s: " MANIFEST_NAME, state->name);
	state->is_new = false;
	return 0;
}

int state_finish(struct state *state, UNUSED struct vfs *vfs, UNUSED bool quiet)
{
	int err = store_finish(state->changes);
	return err ? report_errno(err, "sandbox %s: the last changes were not recorded", state->name) : 0;
}

void state_close(struct state *state)
{
	for (size_t i = 0; i < ARRAY_SIZE(state->stores); i++)
		store_close(&state->stores[i]);
	/* A first run that never began leaves no sandbox behind. */
	if (state->is_new)
		sandbox_folder_remove(&state->directory, state->name);
	if (state->run_fd >= 0) {
		int err = remove_tree(state->directory.runs_fd, state->run_name);
		if (err)
			report_errno(err, "cannot remove %s/runs/%s", state->directory.path, state->run_name);
	}
	close_fd(&state->run_fd);
	close_fd(&state->sandbox_fd);
	state_directory_close(&state->directory);
	buffer_free(&state->policy);
	free(TAKE(state->run_name));
	free(TAKE(state->name));
}
