/*
 * Git's bookkeeping, which both the guest and the host rewrite as they go. The base of such a file keeps a
 * copy of what the guest started from, so that the host's later changes can be merged into the guest's
 * version. For a HEAD, the copy is of where the host's branch pointed when the guest left it.
 */
#include "base/broker.h"
#include "base/clock.h"
#include "vfs/core/lower.h"
#include "vfs/fs/overlay/git_merging.h"
#include "vfs/store/commit.h"
#include "vfs/store/reads.h"

#define INDEX_NAME "index"
/* Each is looked at before every command. */
#define MAX_GIT_FILES 4096

static enum git_file kind_of(const struct vfs_mount *mount, const char *path)
{
	AUTO_FREE char *host_path = xprintf("%s%s", mount->host->path, path);
	return is_stacked(mount) ? git_file_kind_by_name(host_path) : git_file_kind(host_path, NULL);
}

static bool is_merged(enum git_file kind)
{
	return kind == GIT_FILE_INDEX || kind == GIT_FILE_REFLOG || kind == GIT_FILE_PACKED_REFS ||
	       kind == GIT_FILE_BRANCH;
}

static int read_and_close(int err, struct vfs_opened *opened, struct buffer *out)
{
	if (err)
		return err;
	AUTO_CLOSE int fd = opened->fd;
	return read_to_end(fd, out, GIT_MAX_MERGED_BYTES);
}

int git_read_lower(struct vfs_mount *mount, const char *path, struct buffer *out)
{
	struct vfs_opened opened;
	int err = read_and_close(lower_open_origin(mount, path, &opened), &opened, out);
	return err == -ENOENT ? 0 : err;
}

int git_read_body(const struct store *store, const struct inode *record, struct buffer *out)
{
	struct vfs_opened opened = {.fd = record->has_body ? body_open(store, record, O_RDONLY) : -EINVAL};
	return read_and_close(MIN(opened.fd, 0), &opened, out);
}

int git_read_as_guest(struct vfs_mount *mount, const char *path, struct buffer *out)
{
	struct vfs_node *node = overlay_find(mount, path);
	struct vfs_opened opened;
	return node && vfs_type(node) == S_IFREG ? read_and_close(vfs_peek(node, &opened), &opened, out)
						 : -ENOENT;
}

struct inode *git_store_bytes(struct vfs_mount *mount, const struct buffer *bytes)
{
	struct inode *record = record_new(mount, &(struct vfs_new){.mode = S_IFREG | 0600});
	if (body_write(mount->store, record, bytes->data, bytes->length))
		return NULL;
	body_forget_writer(mount->store, record);
	return record;
}

void git_list_path(struct git_files *git, const char *path)
{
	if (git->paths.count < MAX_GIT_FILES && !strings_contain(&git->paths, path))
		strings_add(&git->paths, path);
}

static int read_original(struct vfs_mount *mount, const char *path, enum git_file kind,
			 struct version *version, struct buffer *out)
{
	struct git_files *git = &overlay_of(mount)->git;
	if (kind == GIT_FILE_HEAD)
		return !version->mode || reads_differ(mount->store, overlay_of(mount)->spec.host_path, path,
						      version)
			       ? -ESTALE
			       : git_read_hosts_tip(mount, path, out);
	if (!version->mode)
		return kind == GIT_FILE_BRANCH ? git_read_packed(mount, path, git_read_lower, out) : 0;
	if (!reads_differ(mount->store, overlay_of(mount)->spec.host_path, path, version))
		return git_read_lower(mount, path, out);
	if (!git->index_path || !streq(git->index_path, path) || lseek(git->index_fd, 0, SEEK_SET))
		return kind == GIT_FILE_REFLOG ? git_read_lower(mount, path, out) : -ESTALE;
	version->number = 0;
	return read_to_end(git->index_fd, out, GIT_MAX_MERGED_BYTES);
}

void git_note_covered(struct vfs_mount *mount, const char *path, mode_t type)
{
	struct overlay *overlay = overlay_of(mount);
	const enum git_file kind =
		overlay->spec.role == LAYER_PROJECT ? kind_of(mount, path) : GIT_FILE_ORDINARY;
	if (kind == GIT_FILE_OBJECT && type == S_IFDIR)
		git_list_path(&overlay->git, path);
	if (!(is_merged(kind) || kind == GIT_FILE_HEAD) || (type && type != S_IFREG) ||
	    overlay->git.paths.count >= MAX_GIT_FILES)
		return;
	struct version version = type ? base_find(layer_of(mount), path)->version : (struct version){0};
	AUTO_BUFFER struct buffer original = {0};
	struct inode *copy = read_original(mount, path, kind, &version, &original)
				     ? NULL
				     : git_store_bytes(mount, &original);
	if (!copy)
		return;
	base_set(mount->store, layer_of(mount), path, version, copy);
	git_list_path(&overlay->git, path);
}

bool git_is_index(const struct vfs_node *node)
{
	AUTO_BUFFER struct buffer path = {0};
	return streq(node->name, INDEX_NAME) && overlay_of(node->mount)->spec.role == LAYER_PROJECT &&
	       lower_origin_of(node, &path) && kind_of(node->mount, buffer_text(&path)) == GIT_FILE_INDEX;
}

/* Git replaces an index whole, so a descriptor keeps the version that was read. */
void git_note_read(const struct vfs_node *node, const char *path)
{
	struct git_files *git = &overlay_of(node->mount)->git;
	struct vfs_opened opened;
	if (!git_is_index(node) || lower_open_origin(node->mount, path, &opened))
		return;
	close_fd(&git->index_fd);
	free(git->index_path);
	git->index_fd = opened.fd;
	git->index_path = xstrdup(path);
}

static bool are_equal(const struct buffer *a, const struct buffer *b)
{
	return a->length == b->length && memcmp(buffer_text(a), buffer_text(b), a->length) == 0;
}

void merging_follow_host(const struct merging *merging)
{
	base_drop(merging->mount->store, merging->layer, merging->base);
	dentry_drop(merging->mount->store, merging->dentry);
}

char *merging_path_beside(const struct merging *merging, const char *name)
{
	return xprintf("%.*s%s", (int)(path_last_name(merging->path) - merging->path), merging->path, name);
}

struct dentry *dentry_in_place(const struct layer *layer, const char *path)
{
	AUTO_FREE char *above = xstrndup(path, MAX(path_last_name(path) - path - 1, 0));
	const char *rest;
	const struct inode *folder = layer_descend(layer, above, &rest);
	return folder && !*rest ? dentry_find(folder, path_last_name(path)) : NULL;
}

void take_owner_and_mode(struct inode *inode, const struct inode *model)
{
	inode->attr.st_mode = model->attr.st_mode;
	inode->attr.st_uid = model->attr.st_uid;
	inode->attr.st_gid = model->attr.st_gid;
}

/* What the host stages or commits belongs to the branch that it is on. */
static bool is_on_hosts_branch(const struct merging *merging)
{
	AUTO_FREE char *path = merging_path_beside(merging, "HEAD");
	AUTO_BUFFER struct buffer ours = {0}, theirs = {0};
	return git_read_as_guest(merging->mount, path, &ours) ||
	       git_read_lower(merging->mount, path, &theirs) || are_equal(&ours, &theirs);
}

static int read_sibling(void *context, const char *name, struct buffer *out)
{
	const struct merging *merging = context;
	AUTO_FREE char *path = merging_path_beside(merging, name);
	if (git_read_as_guest(merging->mount, path, out) == 0)
		return 0;
	return git_read_lower(merging->mount, path, out) ?: out->length ? 0 : -ENOENT;
}

static bool put_merged(const struct merging *merging, const struct buffer *bytes)
{
	struct store *store = merging->mount->store;
	const struct inode *old = merging->dentry->inode;
	struct inode *merged = git_store_bytes(merging->mount, bytes),
		     *copy = git_store_bytes(merging->mount, &merging->theirs);
	if (!merged || !copy)
		return false;
	/* Git trusts an entry's time only if the index is younger. */
	const struct timespec time = time_before(old->attr.st_mtim, merging->host.modified)
					     ? old->attr.st_mtim
					     : merging->host.modified;
	AUTO_CLOSE int fd = body_open(store, merged, O_WRONLY);
	broker_set_times(fd, NULL, (struct timespec[]){time, time});
	take_owner_and_mode(merged, old);
	dentry_set(store, merging->dentry->folder, merging->dentry->name, merged);
	base_set(store, merging->layer, merging->path, merging->host, copy);
	return true;
}

static bool merge_contents(struct merging *merging, enum git_file kind)
{
	const struct git_merge merge = {merging->host.modified.tv_sec,
					&merging->original,
					&merging->ours,
					&merging->theirs,
					read_sibling,
					git_keeps_packed,
					merging};
	AUTO_BUFFER struct buffer merged = {0};
	enum git_merge_result result = git_merge_file(kind, &merge, &merged);
	if (result == GIT_MERGE_THEIRS)
		merging_follow_host(merging);
	if (result == GIT_MERGE_MADE && are_equal(&merged, &merging->ours) &&
	    version_matches(&merging->base->version, &merging->host))
		return false;
	return result == GIT_MERGE_THEIRS || (result == GIT_MERGE_MADE && put_merged(merging, &merged));
}

/* Once both are on one branch again, the next switch counts from its own time. */
static bool merge_head(const struct merging *merging)
{
	if (!merging->ours.length || !are_equal(&merging->ours, &merging->theirs))
		return false;
	merging_follow_host(merging);
	return true;
}

static bool merge_file(struct merging *merging, enum git_file kind)
{
	struct store *store = merging->mount->store;
	struct inode *ours = merging->dentry->inode;
	const bool is_as_it_was = version_matches(&merging->base->version, &merging->host);
	if (kind != GIT_FILE_BRANCH && kind != GIT_FILE_HEAD && is_as_it_was &&
	    !(ours && kind == GIT_FILE_PACKED_REFS))
		return false;
	if (!ours && kind == GIT_FILE_REFLOG)
		merging_follow_host(merging);
	if (!ours && kind != GIT_FILE_BRANCH)
		return kind == GIT_FILE_REFLOG;
	if (kind == GIT_FILE_INDEX && !is_on_hosts_branch(merging)) {
		base_set(store, merging->layer, merging->path, merging->host, merging->base->copy);
		return false;
	}
	if (ours && (!ours->has_body || ours->references > 1 || body_refresh(store, ours) ||
		     body_has_writer(store, ours) || git_read_body(store, ours, &merging->ours)))
		return false;
	if (git_read_body(store, merging->base->copy, &merging->original) ||
	    git_read_lower(merging->mount, merging->path, &merging->theirs))
		return false;
	if (kind == GIT_FILE_HEAD)
		return merge_head(merging);
	return kind == GIT_FILE_BRANCH ? git_merge_branch(merging) : merge_contents(merging, kind);
}

/* The guest's gc has removed a folder of objects, in which the host has since put more. */
static bool show_objects(const struct merging *merging)
{
	if (merging->dentry->inode || !S_ISDIR(merging->host.mode) ||
	    time_equal(merging->host.modified, merging->base->version.modified))
		return false;
	merging_follow_host(merging);
	return true;
}

static void merging_free(struct merging *merging)
{
	buffer_free(&merging->original);
	buffer_free(&merging->ours);
	buffer_free(&merging->theirs);
}

/* Whoever holds git's lock will replace the file with what it made of the version that it has read. */
static bool is_locked(const struct merging *merging, uint64_t last_id_at_read)
{
	AUTO_FREE char *name = xprintf("%s.lock", merging->dentry->name);
	const struct dentry *lock = dentry_find(merging->dentry->folder, name);
	return lock && lock->inode && lock->inode->id <= last_id_at_read;
}

/* Returns whether the guest sees anything else now. */
static bool merge_path(struct vfs_mount *mount, const char *path, uint64_t last_id_at_read)
{
	CLEANUP(merging_free) struct merging merging = {mount, layer_of(mount), .path = path};
	merging.dentry = dentry_in_place(merging.layer, path);
	merging.base = merging.dentry ? base_find(merging.layer, path) : NULL;
	struct lower_entry found;
	if (!merging.base || is_locked(&merging, last_id_at_read) || store_begin(mount->store, false))
		return false;
	if (lower_find_origin(mount, path, &found) == 0)
		merging.host = version_of(&found.st);
	const struct inode *ours = merging.dentry->inode;
	struct vfs_node *node = ours && ours->user ? ((struct vfs_inode *)ours->user)->aliases : NULL;
	const bool has_changed =
		merging.base->copy ? merge_file(&merging, kind_of(mount, path)) : show_objects(&merging);
	store_commit(mount->store);
	if (has_changed && node)
		reconcile_node(node);
	if (has_changed)
		vfs_expire(mount->vfs);
	return has_changed;
}

int git_merge_before_read(struct vfs_node *node)
{
	AUTO_BUFFER struct buffer path = {0};
	if (!node->is_upper || node->detached || !git_is_index(node) || !lower_origin_of(node, &path))
		return 0;
	struct git_files *git = &overlay_of(node->mount)->git;
	const uint64_t id = node_record(node)->id;
	if (merge_path(node->mount, path.data, git->index_id == id ? git->last_id_at_read : 0))
		return -ESTALE;
	git->index_id = id;
	git->last_id_at_read = node->mount->store->last_id;
	return 0;
}

/* A sandbox from an earlier format has no copies. They can still be made while the host's file is the same.
 */
static void make_missing_copy(struct vfs_mount *mount, const struct base *base)
{
	struct lower_entry found;
	if (!strstr(base->path, "/.git/") || !is_merged(kind_of(mount, base->path)) ||
	    lower_find_origin(mount, base->path, &found))
		return;
	const struct version host = version_of(&found.st);
	if (version_matches(&base->version, &host) && store_begin(mount->store, false) == 0)
		git_note_covered(mount, base->path, S_IFREG);
	store_commit(mount->store);
}

static void list_paths(struct vfs_mount *mount)
{
	struct git_files *git = &overlay_of(mount)->git;
	strings_free(&git->paths);
	git->are_listed = true;
	for (const struct base *base = layer_of(mount)->bases; base; base = base->hh.next)
		if (git->paths.count < MAX_GIT_FILES &&
		    (base->copy ||
		     (S_ISDIR(base->version.mode) && kind_of(mount, base->path) == GIT_FILE_OBJECT)))
			strings_add(&git->paths, base->path);
		else if (S_ISREG(base->version.mode) && !base->copy)
			make_missing_copy(mount, base);
}

void git_merge_all(struct vfs_mount *mount)
{
	struct overlay *overlay = overlay_of(mount);
	if (overlay->spec.role != LAYER_PROJECT || !layer_of(mount))
		return;
	if (!overlay->git.are_listed)
		list_paths(mount);
	/* Packed refs first, since they are compared with the bases of loose ones. */
	for (int round = 0; round < 2; round++)
		for (size_t i = 0; i < overlay->git.paths.count; i++)
			if (streq(path_last_name(overlay->git.paths.items[i]), "packed-refs") == !round)
				merge_path(mount, overlay->git.paths.items[i], UINT64_MAX);
}

void git_files_free(struct git_files *git)
{
	strings_free(&git->paths);
	free(git->index_path);
	close_fd(&git->index_fd);
}
