#include "supervisor/state/snapshots.h"

#include <stdio.h>

#include "base/message.h"
#include "emulation/core/sandbox.h"
#include "supervisor/policy/policy.h"
#include "supervisor/state/review.h"
#include "vfs/fs/overlay/overlay.h"
#include "vfs/store/open.h"

#define UNNAMED_MARK '@'
#define FORK_FOLDER "fork"

int snapshot_tag_check(const char *tag)
{
	return state_name_check(tag, "snapshot");
}

char *snapshot_tag_choose(const struct store *store)
{
	struct snapshot taken;
	struct short_text tag = short_printf("s%lu", store->epoch.number + 1);
	for (uint64_t i = 2; snapshot_find(store->top, tag.text, &taken) == 0; i++)
		tag = short_printf("s%lu-%lu", store->epoch.number + 1, i);
	return xstrdup(tag.text);
}

static int report_tag(int err, const char *name, const char *tag)
{
	if (err == -EEXIST && name)
		report_error("sandbox %s has a snapshot %s already; trapbox rm %s:%s removes it", name, tag,
			     name, tag);
	else if (err == -EEXIST)
		report_error("there is a snapshot %s already", tag);
	else if (err == -ENOENT && name)
		report_error("sandbox %s has no snapshot %s; trapbox snapshots %s lists them", name, tag,
			     name);
	else if (err == -ENOENT)
		report_error("there is no snapshot %s", tag);
	return err;
}

int owner_take_snapshot(const struct snapshot_owner *owner, const char *tag)
{
	int err = snapshot_tag_check(tag);
	if (!err && owner->sandbox) {
		vfs_tidy(&owner->sandbox->vfs);
		err = ASK_HOOKS(write_back, owner->sandbox);
	}
	return err ?: report_tag(overlays_snapshot(owner->vfs, owner->store, tag), owner->name, tag);
}

int owner_restore(const struct snapshot_owner *owner, const char *tag)
{
	int err = snapshot_tag_check(tag);
	if (err)
		return err;
	vfs_tidy(owner->vfs);
	err = overlays_restore(owner->vfs, owner->store, tag);
	vfs_tidy(owner->vfs);
	return report_tag(err, owner->name, tag);
}

int owner_remove_snapshot(const struct snapshot_owner *owner, const char *tag)
{
	return snapshot_tag_check(tag) ?: report_tag(snapshot_remove(owner->store, tag), owner->name, tag);
}

char *snapshot_source(const struct state *state, const char *tag)
{
	return state->lifetime == STATE_KEPT ? xprintf("%s:%s", state->name, tag)
					     : xprintf("%c%s:%s", UNNAMED_MARK, state->run_name, tag);
}

const char *snapshot_source_check(const char *source)
{
	const char *colon = strchrnul(source, ':'), *start = source + (*source == UNNAMED_MARK);
	AUTO_FREE char *name = xstrndup(start, colon - start);
	return *colon && state_name_is_valid(name) && state_name_is_valid(colon + 1)
		       ? NULL
		       : "expected NAME:TAG, a sandbox and one of its snapshots";
}

struct origin {
	bool has_image;
	char *name; /* or that of its run */
	const char *tag;
	bool is_kept;
	struct store store;
	struct manifest manifest;
	struct charter charter;
};

static void origin_close(struct origin *origin)
{
	store_close(&origin->store);
	manifest_free(&origin->manifest);
	charter_free(&origin->charter);
	free(origin->name);
}

static int origin_open(struct origin *origin, const struct state_directory *directory, const char *source)
{
	origin->is_kept = *source != UNNAMED_MARK;
	source += !origin->is_kept;
	origin->tag = strchr(source, ':') + 1;
	origin->name = xstrndup(source, origin->tag - 1 - source);
	AUTO_FREE char *path = origin->is_kept ? sandbox_folder_path(directory, origin->name)
					       : run_folder_path(directory, origin->name);
	if (access(path, F_OK))
		return origin->is_kept
			       ? sandbox_folder_report(or_errno(-1), origin->name)
			       : report_error("the sandbox that snapshot %s is of has ended", origin->tag);
	int err = store_open(&origin->store, path, STORE_UNREAD);
	if (err || !origin->is_kept)
		return err;
	err = charter_read_manifest(&origin->charter, directory, origin->name, origin->store.top.fd,
				    &origin->manifest);
	if (!err && origin->manifest.is_version_1)
		upgrade_old_sandboxes(directory);
	return err;
}

static int fork_into(struct origin *origin, const char *path, bool is_durable)
{
	CLEANUP(store_close) struct store store = {0};
	int err = store_open(&store, path, STORE_SCRATCH);
	if (err)
		return err;
	store.is_durable = is_durable;
	/* In an image, the host is nothing to compare with. Elsewhere this would only keep the disk from
	 * being freed. */
	AUTO_FREE char *own_tag = origin->has_image ? xprintf(FORKED_FROM "%s", origin->tag) : NULL;
	err = snapshot_fork(&origin->store, origin->tag, &store, own_tag);
	return report_tag(err, origin->is_kept ? origin->name : NULL, origin->tag);
}

static int report_taken(const char *name)
{
	return report_error(
		"sandbox %s exists already, and --from makes a new one; trapbox restore rolls one back",
		name);
}

/* A source that is not kept has none on disk, so its fork is granted only what it mounts itself. */
static int inherit_charter(const struct state *state, struct origin *origin, const char *name, int folder)
{
	charter_remove(&state->directory, name);
	if (origin->is_kept && !origin->charter.exists)
		return 0;
	AUTO_CHARTER struct charter charter;
	int err = charter_begin(&charter, &state->directory, name, folder);
	charter.granted = origin->charter.granted;
	charter.own_secrets.paths = origin->charter.own_secrets.paths;
	origin->charter.granted = (struct granted_mounts){0};
	origin->charter.own_secrets.paths = (struct strings){0};
	charter_set_manifest(&charter, &state->policy, &origin->manifest.hidden);
	return err ?: charter_save(&charter);
}

/* It is put together in the run's folder, so that a kill leaves all of it or nothing. */
static int fork_as_kept(struct state *state, struct origin *origin, const char *run_path, const char *name)
{
	int sandboxes = state->directory.sandboxes_fd;
	if (faccessat(sandboxes, name, F_OK, 0) == 0)
		return report_taken(name);
	AUTO_FREE char *path = path_join(run_path, FORK_FOLDER);
	AUTO_CLOSE int folder = or_errno(mkdir(path, 0700)) ?: or_errno(open(path, O_PATH | O_CLOEXEC));
	int err =
		folder < 0 ? folder : manifest_write(folder, false, &state->policy, &origin->manifest.hidden);
	if (err)
		return report_errno(err, "%s", path);
	err = fork_into(origin, path, true);
	if (err)
		return err;
	err = or_errno(renameat(state->run_fd, FORK_FOLDER, sandboxes, name));
	if (err == -EEXIST || err == -ENOTEMPTY)
		return report_taken(name);
	return err ? report_errno(err, "sandbox %s", name) : inherit_charter(state, origin, name, folder);
}

/* All but the published ports and the metadata, which are one sandbox's. A damaged one is refused later. */
static void inherit_policy(const struct buffer *packed, struct buffer *out)
{
	AUTO_POLICY Trapbox__Policy *policy =
		trapbox__policy__unpack(NULL, packed->length, (const uint8_t *)buffer_text(packed));
	if (!policy) {
		buffer_add(out, packed->data, packed->length);
		return;
	}
	while (policy->n_publish)
		free(policy->publish[--policy->n_publish]);
	while (policy->n_metadata)
		free(policy->metadata[--policy->n_metadata]);
	policy->has_rm = policy->rm = false;
	size_t size = trapbox__policy__get_packed_size(policy);
	trapbox__policy__pack(policy, (uint8_t *)buffer_reserve(out, size));
	buffer_set_length(out, size);
}

static bool names_image(const struct buffer *packed)
{
	AUTO_POLICY Trapbox__Policy *policy =
		trapbox__policy__unpack(NULL, packed->length, (const uint8_t *)buffer_text(packed));
	return policy && policy->image;
}

int state_fork(struct state *state, const char *source, const char *name, bool has_image)
{
	CLEANUP(origin_close) struct origin origin = {0};
	const char *fault = snapshot_source_check(source);
	int err = fault ? report_error("--from %s: %s", source, fault)
			: origin_open(&origin, &state->directory, source);
	if (err)
		return err;
	inherit_policy(&origin.manifest.policy, &state->policy);
	origin.has_image = has_image || names_image(&state->policy);
	AUTO_FREE char *run_path = run_folder_path(&state->directory, state->run_name);
	return name ? fork_as_kept(state, &origin, run_path, name) : fork_into(&origin, run_path, false);
}

int state_peek_policy(struct state_names names, struct buffer *policy)
{
	const char *source = names.source;
	if (source ? *source == UNNAMED_MARK : !names.keep)
		return 0;
	AUTO_FREE char *name = source ? xstrndup(source, strcspn(source, ":")) : xstrdup(names.keep);
	CLEANUP(state_directory_close) struct state_directory directory;
	int err = state_directory_open(&directory) ?: sandbox_name_check(name);
	if (err)
		return err;
	AUTO_CLOSE int fd = or_errno(openat(directory.sandboxes_fd, name, O_PATH | O_CLOEXEC));
	if (fd < 0)
		return fd == -ENOENT && !source ? 0 : sandbox_folder_report(fd, name);
	AUTO_MANIFEST struct manifest manifest;
	err = charter_read_manifest(NULL, &directory, name, fd, &manifest);
	if (err)
		return err;
	if (source)
		inherit_policy(&manifest.policy, policy);
	else
		buffer_add(policy, buffer_text(&manifest.policy), manifest.policy.length);
	return 0;
}
