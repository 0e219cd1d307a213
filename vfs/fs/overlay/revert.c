/* Dropping the guest's changes at some paths. What it had moved there goes back to where it came from. */
#include "base/message.h"
#include "vfs/fs/overlay/parts.h"
#include "vfs/store/commit.h"
#include "vfs/store/moves.h"

/* For one overlay. All paths are below its top. */
struct reverting {
	struct vfs_mount *mount;
	struct store *store;
	struct strings targets, sources;
};

static void reverting_free(struct reverting *reverting)
{
	strings_free(&reverting->targets);
	strings_free(&reverting->sources);
}

static mode_t lower_type(struct vfs_mount *mount, const char *path)
{
	struct lower_entry found;
	return lower_find_origin(mount, path, &found) ? 0 : found.st.st_mode & S_IFMT;
}

/* Whether one of `sorted` is the path or a folder above it. */
static bool is_within(const char *path, const struct strings *sorted)
{
	AUTO_FREE char *above = xstrdup(path);
	for (char *end = strchr(above, '\0'); end; end = strrchr(above, '/')) {
		*end = '\0';
		if (sorted_strings_contain(sorted, above))
			return true;
	}
	return false;
}

/* The folder of the change tree at a path, whatever it shows. */
static struct inode *folder_at(const struct layer *layer, const char *path, size_t length)
{
	AUTO_FREE char *names = xstrndup(path, length);
	struct inode *folder = layer->top;
	char *rest;
	for (char *name = strtok_r(names, "/", &rest); name && folder; name = strtok_r(NULL, "/", &rest)) {
		const struct dentry *dentry = dentry_find(folder, name);
		folder = dentry && inode_is_folder(dentry->inode) ? dentry->inode : NULL;
	}
	return folder;
}

static struct dentry *dentry_at(const struct layer *layer, const char *path)
{
	const char *name = path_last_name(path);
	const struct inode *folder = folder_at(layer, path, name - path);
	return folder ? dentry_find(folder, name) : NULL;
}

static bool has_one_of_these_below(const char *path, const struct strings *paths)
{
	for (size_t i = 0; i < paths->count; i++)
		if (path_below(paths->items[i], path))
			return true;
	return false;
}

static bool is_related(const char *path, const struct strings *sorted)
{
	return is_within(path, sorted) || has_one_of_these_below(path, sorted);
}

/* Those that stay, but hold a target or show what is about to be seen in its own place again. */
static int copy_folders_concerned(const struct reverting *reverting)
{
	AUTO_FREE uint64_t *ids = NULL;
	size_t count = 0, moved = layer_find_moved_folders(layer_of(reverting->mount), &ids);
	for (size_t i = 0; i < moved; i++) {
		const struct inode *folder = inode_find(reverting->store, ids[i]);
		AUTO_BUFFER struct buffer path = {0};
		folder_path(folder, &path);
		if (!is_within(path.data, &reverting->targets) &&
		    (is_related(path.data, &reverting->targets) ||
		     is_related(path.data, &reverting->sources) ||
		     is_related(folder->origin, &reverting->targets) ||
		     is_related(folder->origin, &reverting->sources)))
			ids[count++] = ids[i];
	}
	return copy_moved_folders(reverting->mount, ids, count, true);
}

typedef void inode_visitor(struct reverting *reverting, struct inode *inode);

static void visit_tree(struct reverting *reverting, struct inode *top, inode_visitor *visit)
{
	AUTO_FREE struct inode **folders = NULL;
	const size_t count = folders_below(top, &folders);
	visit(reverting, top);
	for (size_t i = 0; i < count; i++)
		FOR_EACH_DENTRY(dentry, folders[i])
			if (dentry->inode)
				visit(reverting, dentry->inode);
}

static void note_source(struct reverting *reverting, struct inode *inode)
{
	if (inode->origin && !is_within(inode->origin, &reverting->targets))
		strings_add(&reverting->sources, inode->origin);
}

static int prepare(struct reverting *reverting)
{
	struct vfs_mount *mount = reverting->mount;
	int err = links_store_names(mount);
	err = err ? report_errno(err, "%s", mount->store->path) : copy_folders_concerned(reverting);
	for (size_t i = 0; !err && i < reverting->targets.count; i++) {
		const char *path = reverting->targets.items[i];
		const struct dentry *dentry = dentry_at(layer_of(mount), path);
		if (dentry && dentry->inode)
			visit_tree(reverting, dentry->inode, note_source);
	}
	strings_sort(&reverting->sources);
	return err ?: copy_folders_concerned(reverting);
}

static void drop_name_of_file(struct reverting *reverting, struct inode *inode)
{
	if (inode_is_folder(inode))
		return;
	if (inode->references > 1 && inode->attr.st_nlink > 1)
		inode->attr.st_nlink--;
	inode_changed(reverting->store, inode);
}

static void drop_dentry(struct reverting *reverting, struct dentry *dentry, bool uncovers_folder)
{
	if (dentry->inode)
		visit_tree(reverting, dentry->inode, drop_name_of_file);
	count_subfolders(dentry->folder, uncovers_folder - inode_is_folder(dentry->inode));
	inode_changed(reverting->store, dentry->folder);
	dentry_drop(reverting->store, dentry);
}

static struct inode *bring_back_folder(const struct reverting *reverting, struct dentry *whiteout,
				       const char *path)
{
	struct vfs_mount *mount = reverting->mount;
	struct lower_entry found;
	if (lower_find_origin(mount, path, &found))
		return NULL;
	struct inode *folder = record_new(mount, &(struct vfs_new){.mode = S_IFDIR});
	base_set(reverting->store, layer_of(mount), path, version_of(&found.st), NULL);
	lower_present(mount, &found.st);
	folder->attr = found.st;
	folder->is_spare = true;
	dentry_set(reverting->store, whiteout->folder, whiteout->name, folder);
	count_subfolders(whiteout->folder, 1);
	inode_changed(reverting->store, whiteout->folder);
	return folder;
}

/* Makes each folder above a path show the lower layer's. Gives what still covers the path, if anything. */
static struct dentry *open_way_to(const struct reverting *reverting, const char *path)
{
	AUTO_FREE char *above = xstrdup(path);
	struct inode *folder = layer_of(reverting->mount)->top;
	for (char *name = above + 1, *slash; folder; name = slash + 1) {
		slash = strchr(name, '/');
		if (!slash)
			return dentry_find(folder, name);
		*slash = '\0';
		struct dentry *dentry = dentry_find(folder, name);
		folder = !dentry ? NULL : dentry->inode ?: bring_back_folder(reverting, dentry, above);
		folder = inode_is_folder(folder) ? folder : NULL;
		if (folder && !(inode_lower_path(folder) && streq(folder->origin, above)))
			folder_lay_over_lower(reverting->mount, folder, above);
		*slash = '/';
	}
	return NULL;
}

static void revert_target(struct reverting *reverting, const char *path)
{
	const mode_t type = lower_type(reverting->mount, path);
	struct dentry *dentry =
		type ? open_way_to(reverting, path) : dentry_at(layer_of(reverting->mount), path);
	if (dentry)
		drop_dentry(reverting, dentry, type == S_IFDIR);
	links_part_below(reverting->mount, path);
}

/* Unless the guest has put something else there. */
static void bring_back_source(struct reverting *reverting, const char *path)
{
	const mode_t type = lower_type(reverting->mount, path);
	struct dentry *dentry = type && *path ? open_way_to(reverting, path) : NULL;
	if (dentry && !dentry->inode)
		drop_dentry(reverting, dentry, type == S_IFDIR);
	else if (dentry && type == S_IFDIR && inode_is_folder(dentry->inode) && !dentry->inode->origin)
		inode_set_origin(reverting->store, dentry->inode, path);
	else
		return;
	links_part_below(reverting->mount, path);
}

/* With its original in sight again, it is a file of its own and no longer one that has been moved. */
static void part_from_origin(struct reverting *reverting, struct inode *inode)
{
	const struct layer *layer = layer_of(reverting->mount);
	if (!inode->origin || inode->link || inode_is_with_parent(inode) ||
	    (inode_is_folder(inode) && !inode->is_opaque))
		return;
	const struct inode *there =
		inode_is_folder(inode) ? folder_at(layer, inode->origin, strlen(inode->origin)) : NULL;
	if (layer_covers(layer, inode->origin) && !(there && there != inode && inode_lower_path(there)))
		return;
	inode->attr.st_ino = record_own_number(reverting->mount, inode);
	inode_set_origin(reverting->store, inode, NULL);
}

static void revert_in_tree(struct reverting *reverting)
{
	struct layer *layer = layer_of(reverting->mount);
	if (!*reverting->targets.items[0]) {
		layer_drop(reverting->store, layer);
		return;
	}
	for (size_t i = 0; i < reverting->targets.count; i++)
		revert_target(reverting, reverting->targets.items[i]);
	for (size_t i = 0; i < reverting->sources.count; i++)
		bring_back_source(reverting, reverting->sources.items[i]);
	visit_tree(reverting, layer->top, part_from_origin);
	layer_drop_idle_bases(reverting->store, layer);
	layer_drop_idle_links(reverting->store, layer);
}

/* As a path below the top; NULL if it is not in the mount. */
static const char *below_top(const struct vfs_mount *mount, const char *path)
{
	const char *top = layer_shown_path(&overlay_of(mount)->spec);
	if (!path_below(path, top))
		return NULL;
	return streq(path, top) ? "" : path + (streq(top, "/") ? 0 : strlen(top));
}

static bool is_below_a_file(struct vfs_mount *mount, const char *path)
{
	AUTO_FREE char *above = xstrdup(path);
	for (char *slash; (slash = strrchr(above, '/'));) {
		*slash = '\0';
		const struct vfs_node *node = overlay_find(mount, above);
		if (node)
			return !vfs_is_dir(node);
	}
	return false;
}

static int check_path(struct vfs *vfs, const struct store *store, const char *path)
{
	bool is_inside = false, exists = false;
	FOR_EACH_OVERLAY(mount, vfs, store) {
		const char *below = overlay_is_reviewed(mount) ? below_top(mount, path) : NULL;
		is_inside |= !!below;
		if (!below || !(overlay_find(mount, below) || lower_type(mount, below)))
			continue;
		exists = true;
		if (is_below_a_file(mount, below))
			return report_error(
				"%s: the sandbox has put a file in place of its folder; revert that", path);
	}
	if (!is_inside)
		return report_error("%s is not in the workspace or in a --cow mount", path);
	return exists ? 0 : report_errno(ENOENT, "%s", path);
}

static int revert_in(struct vfs_mount *mount, const struct strings *paths)
{
	CLEANUP(reverting_free) struct reverting reverting = {.mount = mount, .store = mount->store};
	for (size_t i = 0; i < paths->count; i++) {
		const char *path = paths->items[i];
		const char *below = path_below(layer_shown_path(&overlay_of(mount)->spec), path)
					    ? ""
					    : below_top(mount, path);
		if (below)
			strings_add(&reverting.targets, below);
	}
	if (!reverting.targets.count || !layer_of(mount))
		return 0;
	if (layer_has_parked_folder(layer_of(mount)))
		return report_error("an apply has stopped while it was renaming folders; run it again first");
	strings_sort(&reverting.targets);
	int err = *reverting.targets.items[0] ? prepare(&reverting) : 0;
	if (err)
		return err;
	err = store_begin(mount->store, true);
	if (!err)
		revert_in_tree(&reverting);
	err = err ?: store_commit_durably(mount->store);
	vfs_expire(mount->vfs);
	err = overlay_reconcile(mount) ?: err;
	vfs_expire(mount->vfs);
	return err ? report_errno(err, "%s", mount->store->path) : 0;
}

int overlays_revert(struct vfs *vfs, struct store *store, const struct strings *paths)
{
	int err = paths->count ? 0 : report_errno(EINVAL, "no path to revert");
	vfs_catch_up(vfs);
	for (size_t i = 0; !err && i < paths->count; i++)
		err = check_path(vfs, store, paths->items[i]);
	struct watched_folders watched;
	watched_folders_list(&watched, vfs, store);
	FOR_EACH_OVERLAY(mount, vfs, store)
		err = err ?: overlay_is_reviewed(mount) ? revert_in(mount, paths) : 0;
	watched_folders_announce(&watched);
	return err;
}
