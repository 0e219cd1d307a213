#include "supervisor/state/state.h"

#include <stdio.h>
#include <time.h>

#include "base/broker.h"
#include "base/clock.h"
#include "base/message.h"
#include "supervisor/state/labels.h"
#include "supervisor/state/manifest.h"
#include "supervisor/state/review.h"
#include "supervisor/state/snapshots.h"
#include "vfs/fs/overlay/overlay.h"
#include "vfs/store/commit.h"
#include "vfs/store/open.h"

#define RECENT_PREFIX "run-"
#define RECENT_FOLDER "recent"
#define RECENT_MAX_COUNT 5
#define RECENT_MAX_SECONDS (24 * 60 * 60)

struct recent_run {
	const char *name;
	struct timespec ended;
};

static bool is_recent_run(int sandbox_fd, struct timespec *ended)
{
	AUTO_MANIFEST struct manifest manifest;
	struct stat st;
	if (manifest_read(sandbox_fd, &manifest) || !manifest.recent ||
	    fstatat(sandbox_fd, MANIFEST_NAME, &st, 0))
		return false;
	*ended = st.st_mtim;
	return true;
}

static int newest_first(const void *a, const void *b)
{
	struct timespec first = ((const struct recent_run *)a)->ended,
			second = ((const struct recent_run *)b)->ended;
	return time_before(first, second) - time_before(second, first);
}

static void expire_recent_runs(const struct state_directory *directory)
{
	AUTO_STRINGS struct strings names = {0};
	AUTO_FREE struct recent_run *runs = NULL;
	size_t count = 0;
	list_folder(directory->sandboxes_fd, &names);
	for (size_t i = 0; i < names.count; i++) {
		struct recent_run run = {.name = names.items[i]};
		AUTO_CLOSE int fd = starts_with(run.name, RECENT_PREFIX)
					    ? openat(directory->sandboxes_fd, run.name, O_PATH | O_CLOEXEC)
					    : -1;
		if (fd >= 0 && is_recent_run(fd, &run.ended))
			APPEND(runs, count) = run;
	}
	if (count)
		qsort(runs, count, sizeof(*runs), newest_first);
	for (size_t i = 0; i < count; i++) {
		if (i < RECENT_MAX_COUNT && time(NULL) - runs[i].ended.tv_sec < RECENT_MAX_SECONDS)
			continue;
		/* Looked at again under the lock, since --keep may have made it a lasting one. */
		AUTO_CLOSE int fd = sandbox_folder_lock(directory, runs[i].name);
		if (fd >= 0 && is_recent_run(fd, &runs[i].ended))
			sandbox_folder_remove(directory, runs[i].name);
	}
}

static int lock_or_make_sandbox(struct state *state)
{
	const struct state_directory *directory = &state->directory;
	int fd = sandbox_folder_lock(directory, state->name);
	/* Its files must not come back with its name. */
	if (fd >= 0 && locked_sandbox_remove_if_spent(directory, state->name, fd))
		close(fd);
	else if (fd != -ENOENT)
		return fd;
	if (mkdirat(directory->sandboxes_fd, state->name, 0700) && errno != EEXIST)
		return or_errno(-1);
	fd = sandbox_folder_lock(directory, state->name);
	/* Another run may have made it, used it and ended since we first looked. */
	state->is_new = fd >= 0 && faccessat(fd, MANIFEST_NAME, F_OK, 0) != 0;
	if (state->is_new)
		charter_remove(directory, state->name);
	return fd == -ENOENT ? -EWOULDBLOCK : fd;
}

static int read_manifest(const struct state *state, struct manifest *manifest)
{
	manifest_free(manifest);
	return charter_read_manifest(NULL, &state->directory, state->name, state->sandbox_fd, manifest);
}

static bool has_other_workspace(const struct manifest *manifest, const char *workspace)
{
	return workspace && !path_is_in_a_mount(&manifest->hidden, workspace);
}

static int bring_up_to_date(const struct state *state, const char *workspace)
{
	AUTO_REVIEW struct review review;
	return review_open(
		&review, state->name,
		(struct review_options){STORE_KEPT, &state->sandbox_fd, workspace, .may_be_another = true});
}

static int open_sandbox(struct state *state, const struct state_names *names)
{
	state->name = xstrdup(names->keep);
	state->sandbox_fd = lock_or_make_sandbox(state);
	if (state->sandbox_fd < 0)
		return sandbox_folder_report(state->sandbox_fd, state->name);
	AUTO_MANIFEST struct manifest manifest = {0};
	int err = read_manifest(state, &manifest);
	state->is_new = !err && (state->is_new || state->is_fork);
	if (err)
		return err;
	if (manifest.is_missing && (err = manifest_expect(state->sandbox_fd)))
		return sandbox_folder_report(err, state->name);
	if (!manifest.is_missing && (manifest.is_version_1 || apply_was_cut_short(state->sandbox_fd) ||
				     has_other_workspace(&manifest, names->workspace)))
		err = bring_up_to_date(state, names->workspace) ?: read_manifest(state, &manifest);
	buffer_free(&state->policy);
	state->policy = manifest.policy;
	manifest.policy = (struct buffer){0};
	return err;
}

static void tend_reserve(const struct state_directory *directory, const char *name)
{
	AUTO_CLOSE int fd = openat(directory->sandboxes_fd, name, O_PATH | O_CLOEXEC);
	sandbox_folder_tend_reserve(fd);
}

int state_open(struct state *state, struct state_names names, bool on_terminal)
{
	const char *keep_name = names.keep, *source = names.source;
	*state = (struct state){
		.directory = {.fd = -1, .runs_fd = -1, .sandboxes_fd = -1},
		.lifetime = keep_name                ? STATE_KEPT
			    : on_terminal && !source ? STATE_RECENT
						     : STATE_DROPPED,
		.run_fd = -1,
		.sandbox_fd = -1,
		.is_fork = source,
	};
	int err = (keep_name ? sandbox_name_check(keep_name) : 0) ?: state_directory_open(&state->directory);
	if (err)
		return err;
	run_folders_sweep(&state->directory);
	/* Before the run's own folder, which a full disk would refuse. */
	if (keep_name)
		tend_reserve(&state->directory, keep_name);
	state->run_fd = run_folder_make(&state->directory, &state->run_name);
	if (state->run_fd < 0)
		return state->run_fd;
	err = source ? state_fork(state, source, keep_name, names.has_image) : 0;
	err = err ?: keep_name ? open_sandbox(state, &names) : 0;
	expire_recent_runs(&state->directory);
	return err;
}

static int empty_temporary_layers(const struct state *state)
{
	int err = store_empty_temporary_layers(state->changes);
	return err ? report_errno(err, "%s: emptying /tmp", state->changes->path) : 0;
}

int state_clear_leftovers(const struct state *state)
{
	return state->changes->is_just_restored ? 0 : empty_temporary_layers(state);
}

static int open_store_for_changes(struct state *state, const char *run_path)
{
	if (state->lifetime == STATE_DROPPED) {
		state->changes = state->scratch;
		return 0;
	}
	state->changes = &state->stores[1];
	if (state->lifetime == STATE_KEPT) {
		AUTO_FREE char *path = sandbox_folder_path(&state->directory, state->name);
		state->temporary = state->changes;
		return store_open(state->changes, path, STORE_KEPT) ?: state_clear_leftovers(state);
	}
	AUTO_FREE char *path = path_join(run_path, RECENT_FOLDER);
	if (mkdirat(state->run_fd, RECENT_FOLDER, 0700))
		return report_errno(errno, "%s", path);
	return store_open(state->changes, path, STORE_SCRATCH);
}

int state_open_stores(struct state *state, struct hide_rules *hidden)
{
	AUTO_FREE char *run_path = run_folder_path(&state->directory, state->run_name);
	bool scratch_is_fork = state->is_fork && state->lifetime == STATE_DROPPED;
	state->scratch = state->temporary = &state->stores[0];
	return state_directory_hide(&state->directory, hidden)
	    ?: store_open(state->scratch, run_path, scratch_is_fork ? STORE_FORKED : STORE_SCRATCH)
	    ?: open_store_for_changes(state, run_path);
}

int state_hand_over_store(struct state *state, struct hide_rules *hidden, bool is_long_lived, bool is_counted,
			  char **folder)
{
	AUTO_FREE char *run_path = run_folder_path(&state->directory, state->run_name);
	if (state->lifetime == STATE_KEPT)
		*folder = sandbox_folder_path(&state->directory, state->name);
	else
		*folder = state->is_fork || is_long_lived ? TAKE(run_path)
			  : is_counted                    ? path_join(run_path, RECENT_FOLDER)
							  : NULL;
	AUTO_FREE char *files = *folder ? path_join(*folder, "files") : NULL;
	int err = files ? make_folders(files, 0700) : 0;
	return err ? report_errno(err, "%s", files) : state_directory_hide(&state->directory, hidden);
}

int state_take_store_back(struct state *state, const char *folder)
{
	state->changes = &state->stores[1];
	return store_open(state->changes, folder, state->lifetime == STATE_KEPT ? STORE_KEPT : STORE_FORKED);
}

/* Before its first charter, a sandbox is believed about what has been mounted in it. */
static void grant_stored_layers(const struct state *state, struct granted_mounts *granted)
{
	AUTO_STRINGS struct strings unsaid = {0};
	MESSAGES_TO(&unsaid);
	AUTO_FREE char *path = sandbox_folder_path(&state->directory, state->name);
	CLEANUP(store_close) struct store store = {0};
	store_open(&store, path, STORE_INSPECT);
	FOR_EACH_LAYER(layer, &store)
		granted_mounts_add(granted, layer->spec.role, layer->spec.host_path);
}

static int renew_charter(const struct state *state, const struct vfs *vfs,
			 const struct granted_mounts *mounts)
{
	AUTO_CHARTER struct charter charter;
	int err = charter_read(&charter, &state->directory, state->name, state->sandbox_fd);
	if (err)
		return err;
	if (!charter.exists && (!state->is_new || state->is_fork))
		grant_stored_layers(state, &charter.granted);
	for (size_t i = 0; i < mounts->projects.count; i++)
		granted_mounts_add(&charter.granted, LAYER_PROJECT, mounts->projects.items[i]);
	for (size_t i = 0; i < mounts->images.count; i++)
		granted_mounts_add(&charter.granted, LAYER_IMAGE, mounts->images.items[i]);
	charter_set_manifest(&charter, &state->policy, vfs->hidden);
	return charter_save(&charter);
}

int state_begin(struct state *state, const struct vfs *vfs, const struct granted_mounts *mounts,
		const void *policy, size_t policy_size)
{
	buffer_free(&state->policy);
	if (policy_size)
		buffer_add(&state->policy, policy, policy_size);
	if (state->lifetime != STATE_KEPT)
		return 0;
	int err = renew_charter(state, vfs, mounts);
	if (err)
		return err;
	err = manifest_write(state->sandbox_fd, false, &state->policy, vfs->hidden);
	if (err)
		return report_errno(err, "sandbox %s: " MANIFEST_NAME, state->name);
	sandbox_folder_tend_reserve(state->sandbox_fd);
	state->is_new = false;
	return 0;
}

static struct short_text recent_name(const struct state *state, int length)
{
	return short_printf(RECENT_PREFIX "%.*s", length, state->run_name);
}

static int move_to_sandboxes(const struct state *state, const struct state_directory *directory)
{
	AUTO_CLOSE int run_fd = or_errno(openat(directory->runs_fd, state->run_name, O_PATH | O_CLOEXEC));
	/* A longer piece of the run's random name, for as long as the shorter is taken. */
	for (int length = 4; run_fd >= 0 && length <= (int)strlen(state->run_name); length++) {
		const struct short_text name = recent_name(state, length);
		if (faccessat(directory->sandboxes_fd, name.text, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
			continue;
		/* With the slash, a link in its place does not pass. */
		return or_errno(renameat(run_fd, RECENT_FOLDER "/", directory->sandboxes_fd, name.text))
			       ?: length;
	}
	return run_fd < 0 ? run_fd : -EEXIST;
}

int state_keep_recent_run(const struct state *state)
{
	CLEANUP(state_directory_close) struct state_directory directory;
	const int length = state_directory_open(&directory) ?: move_to_sandboxes(state, &directory);
	if (length > 0)
		expire_recent_runs(&directory);
	return length;
}

static int keep_as_recent(struct state *state, const struct vfs *vfs)
{
	int result = store_keep(state->changes)
			     ?: manifest_write(state->changes->top.fd, true, &state->policy, vfs->hidden);
	result = result
			 ?: broker_is_in_use()
			    ? broker_ask(&(struct broker_job){.request.order = BROKER_KEEP_RUN})
			    : state_keep_recent_run(state);
	if (result > 0)
		state->name = xstrdup(recent_name(state, result).text);
	return MIN(result, 0);
}

static void count_changes(struct state *state, struct vfs *vfs, bool quiet)
{
	if (quiet && state->lifetime != STATE_RECENT)
		return;
	AUTO_DIFF struct diff diff = {0};
	struct diff_scope scope = local_owner(vfs, state->changes).owner.scope;
	scope.depth = DIFF_TO_COUNT;
	const bool counted = diff_compute(&diff, &scope) == 0;
	AUTO_FREE char *summary = counted ? summarize_changes(&diff) : NULL;
	AUTO_HOME_WORK struct home_work home = home_work_of(state->changes);
	int err = state->lifetime == STATE_RECENT && (!counted || summary || home.work_tree)
			  ? keep_as_recent(state, vfs)
			  : 0;
	if (err)
		report_errno(err, "cannot keep the changes of this run");
	if (!quiet && summary && state->name)
		notice("%s; see trapbox diff %s%s", summary, state->name,
		       diff.listed[GROUP_PROJECT] ? "" : " --all");
	else if (!quiet && summary)
		notice("%s, dropped; --keep NAME keeps them", summary);
	AUTO_FREE char *in_home = !quiet && home.work_tree && state->name ? home_work_text(&home) : NULL;
	if (in_home)
		notice("%s, which stays in %s; diff and apply leave it out", in_home, state->name);
}

int state_finish(struct state *state, struct vfs *vfs, bool quiet)
{
	vfs_tidy(vfs);
	if (state->lifetime != STATE_DROPPED)
		overlays_end_command(vfs, state->changes, false);
	count_changes(state, vfs, quiet);
	if (state->lifetime == STATE_KEPT)
		empty_temporary_layers(state);
	int err = store_finish(state->changes);
	return err ? report_errno(err, "sandbox %s: the last changes were not recorded", state->name) : 0;
}

static int remove_run_folder(const struct state *state)
{
	struct broker_job job = broker_job_at(BROKER_REMOVE, state->directory.runs_fd, state->run_name);
	job.request.flags = AT_REMOVEDIR;
	const int err = empty_folder(state->run_fd) ?: broker_ask(&job);
	return err == -ENOENT ? 0 : err;
}

void state_close(struct state *state)
{
	for (size_t i = 0; i < ARRAY_SIZE(state->stores); i++)
		store_close(&state->stores[i]);
	/* A first run that never began leaves no sandbox behind. */
	if (state->is_new)
		sandbox_folder_remove(&state->directory, state->name);
	if (state->run_fd >= 0) {
		int err = remove_run_folder(state);
		if (err)
			report_errno(err, "cannot remove %s/runs/%s", state->directory.path, state->run_name);
	}
	close_fd(&state->run_fd);
	/* Only now, so that a client finds either the socket or the lock free. */
	if (state->sandbox_fd >= 0)
		unlinkat(state->sandbox_fd, CONTROL_SOCKET_NAME, 0);
	close_fd(&state->sandbox_fd);
	state_directory_close(&state->directory);
	buffer_free(&state->policy);
	free(TAKE(state->run_name));
	free(TAKE(state->name));
}
