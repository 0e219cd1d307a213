/* Merging refs. Each is judged by where it points, whether it is loose or packed on either side. */
#include "vfs/fs/overlay/git_merging.h"

/* As a base, it matches no file of the host, nor the lack of one. */
#define CONFLICTING ((struct version){.mode = S_IFREG})

/* What a branch with no loose file points to, if anything. */
int git_read_packed(struct vfs_mount *mount, const char *path,
		    int (*read)(struct vfs_mount *, const char *, struct buffer *), struct buffer *value)
{
	const char *name = git_ref_name(path);
	AUTO_FREE char *packed_path = xprintf("%.*spacked-refs", (int)(name - path), path);
	AUTO_BUFFER struct buffer packed = {0};
	int err = read(mount, packed_path, &packed);
	git_packed_ref(&packed, name, value);
	return err == -ENOENT ? 0 : err;
}

int git_read_hosts_tip(struct vfs_mount *mount, const char *head_path, struct buffer *value)
{
	AUTO_BUFFER struct buffer head = {0};
	int err = git_read_lower(mount, head_path, &head);
	AUTO_FREE char *branch = git_branch_of_head(head_path, buffer_text(&head));
	if (err || !branch)
		return err;
	err = git_read_lower(mount, branch, value);
	return err || value->length ? err : git_read_packed(mount, branch, git_read_lower, value);
}

bool git_merge_branch(struct merging *merging)
{
	struct vfs_mount *mount = merging->mount;
	if ((!merging->host.mode &&
	     git_read_packed(mount, merging->path, git_read_lower, &merging->theirs)) ||
	    (!merging->dentry->inode &&
	     git_read_packed(mount, merging->path, git_read_as_guest, &merging->ours)))
		return false;
	const enum git_ref_verdict verdict = git_ref_verdict(
		buffer_text(&merging->original), buffer_text(&merging->ours), buffer_text(&merging->theirs));
	if (verdict == GIT_REF_THEIRS) {
		merging_follow_host(merging);
		return true;
	}
	const struct version version = verdict == GIT_REF_CONFLICT ? CONFLICTING : merging->host;
	if (!version_matches(&version, &merging->base->version))
		base_set(mount->store, merging->layer, merging->path, version, merging->base->copy);
	return false;
}

/* As mkdir -p, for the folder that is to have the last name of `path`. */
static struct vfs_node *make_way_to(const struct merging *merging, const char *path)
{
	AUTO_FREE char *names = xstrndup(path, path_last_name(path) - path);
	const struct stat *model = &merging->dentry->folder->attr;
	const struct vfs_new folder = {.mode = model->st_mode, .uid = model->st_uid, .gid = model->st_gid};
	struct vfs_node *dir = merging->mount->root;
	char *rest;
	for (char *name = strtok_r(names, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
		struct vfs_node *next = overlay_child(dir, name);
		if (next ? !vfs_is_dir(next)
			 : is_dot_or_dot_dot(name) || strlen(name) > NAME_MAX ||
				    overlay_create(dir, name, &folder, &next, NULL))
			return NULL;
		dir = next;
	}
	return copy_up(dir, COPY_TO_CHANGE) ? NULL : dir;
}

static struct inode *store_text(struct vfs_mount *mount, const char *text)
{
	return git_store_bytes(mount, &(struct buffer){.data = (char *)text, .length = strlen(text)});
}

static bool unpack_ref(const struct merging *merging, const char *path, const char *value,
		       const char *original, struct version version)
{
	struct vfs_mount *mount = merging->mount;
	const char *name = path_last_name(path);
	struct vfs_node *dir = make_way_to(merging, path);
	if (!dir || !*name || is_dot_or_dot_dot(name) || strlen(name) > NAME_MAX)
		return false;
	struct inode *loose = store_text(mount, value), *copy = store_text(mount, original);
	if (!loose || !copy)
		return false;
	take_owner_and_mode(loose, merging->dentry->inode);
	dentry_set(mount->store, node_record(dir), name, loose);
	base_set(mount->store, merging->layer, path, version, copy);
	git_list_path(&overlay_of(mount)->git, path);
	vfs_expire(mount->vfs);
	return true;
}

/*
 * A loose file of the host's would hide the guest's packed value, and a conflict over all of packed-refs
 * could be settled only by losing other refs. So where the host has touched a ref too, ours becomes loose
 * again.
 */
bool git_keeps_packed(void *context, const char *name, const char *base, const char *ours, const char *theirs)
{
	const struct merging *merging = context;
	struct vfs_mount *mount = merging->mount;
	AUTO_FREE char *path = merging_path_beside(merging, name);
	AUTO_BUFFER struct buffer original = {0}, loose = {0};
	if (!starts_with(name, "refs/") || strlen(path) >= PATH_MAX)
		return false;
	struct base *covered = base_find(merging->layer, path);
	if (covered && covered->copy && git_read_body(mount->store, covered->copy, &original) == 0)
		base = buffer_text(&original);
	struct lower_entry found = {0};
	if (lower_find_origin(mount, path, &found) == 0 && git_read_lower(mount, path, &loose) == 0)
		theirs = buffer_text(&loose);
	const struct version host = version_of(&found.st);
	const bool is_as_covered =
		covered && !covered->copy && host.mode && version_matches(&covered->version, &host);
	const enum git_ref_verdict verdict =
		is_as_covered ? GIT_REF_OURS : git_ref_verdict(base, ours, theirs);
	if (verdict == GIT_REF_OURS && (!host.mode || layer_covers(merging->layer, path)))
		return true;
	struct dentry *dentry = dentry_in_place(merging->layer, path);
	if (dentry && dentry->inode)
		return false;
	if (verdict != GIT_REF_THEIRS && !starts_with(name, "refs/remotes/"))
		return !unpack_ref(merging, path, ours, base, verdict == GIT_REF_OURS ? host : CONFLICTING);
	if (dentry) {
		base_drop(mount->store, merging->layer, covered);
		dentry_drop(mount->store, dentry);
	}
	return false;
}
