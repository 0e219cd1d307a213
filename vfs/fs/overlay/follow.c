/*
 * Following the host where the change tree has nothing of the guest's own: the folders that it has only
 * passed through or that the host has made too, and spares, the copies that it has not written.
 */
#include "base/clock.h"
#include "vfs/core/cache_ops.h"
#include "vfs/core/watch.h"
#include "vfs/fs/overlay/parts.h"
#include "vfs/store/commit.h"

/* More would take long to look through at each lookup. */
#define MAX_PASSED_DEPTH 32

static bool is_only_passed_through(const struct layer *layer, const struct inode *folder, int depth)
{
	if (!inode_is_folder(folder) || !folder->is_spare || folder->is_opaque || depth == MAX_PASSED_DEPTH)
		return false;
	FOR_EACH_DENTRY(dentry, folder)
		if (dentry->inode && !is_only_passed_through(layer, dentry->inode, depth + 1))
			return false;
	return base_of_spare(layer, folder);
}

/* The host has no folder at its origin. One that the guest has anything in is the guest's own from now on. */
static bool drop_if_passed_through(struct vfs_node *dir)
{
	struct store *store = dir->mount->store;
	struct layer *layer = layer_of(dir->mount);
	struct inode *record = node_record(dir), *above = record->name ? record->name->folder : NULL;
	if (!above || !record->is_spare || dir->leads_to_mount || store_begin(store, true))
		return false;
	const bool goes = is_only_passed_through(layer, record, 0);
	record->is_spare = false;
	inode_changed(store, record);
	if (goes) {
		base_drop(store, layer, base_find(layer, record->origin));
		dentry_drop(store, record->name);
		count_subfolders(above, -1);
		inode_changed(store, above);
	}
	store_commit(store);
	if (goes)
		reconcile_node(dir);
	return goes;
}

/* Unless the guest has removed or moved away the one that was there, both have made a folder of that name. */
static void merge_with_new_folder(struct vfs_node *dir)
{
	AUTO_BUFFER struct buffer origin = {0};
	struct lower_entry found;
	const struct file_id id = file_id_of(dir->attr);
	if (!lower_origin_of(dir->parent, &origin))
		return;
	buffer_printf(&origin, "/%s", dir->name);
	if (base_find(layer_of(dir->mount), origin.data) || lower_find(dir->parent, dir->name, &found) ||
	    !S_ISDIR(found.st.st_mode) || store_begin(dir->mount->store, false))
		return;
	inode_set_origin(dir->mount->store, node_record(dir), origin.data);
	base_set(dir->mount->store, layer_of(dir->mount), origin.data, version_of(&found.st), NULL);
	store_commit(dir->mount->store);
	vfs_expire(dir->mount->vfs);
	watch_follow(dir, id);
}

void folder_note_removal(struct vfs_node *dir)
{
	AUTO_BUFFER struct buffer origin = {0};
	struct layer *layer = layer_of(dir->mount);
	const struct base *base =
		lower_origin_of(dir, &origin) ? base_find(layer, buffer_text(&origin)) : NULL;
	if (!base)
		return;
	struct version version = base->version;
	version.links = 0;
	base_set(dir->mount->store, layer, base->path, version, NULL);
}

/* With a base, a folder of the guest's is not taken for one that both have made. */
static void keep_apart(struct vfs_mount *mount, const char *path)
{
	if (!base_find(layer_of(mount), path))
		base_set(mount->store, layer_of(mount), path, (struct version){.links = 1, .mode = S_IFDIR},
			 NULL);
}

void folder_lay_over_lower(struct vfs_mount *mount, struct inode *folder, const char *path)
{
	struct vfs_listing listing = {0};
	lower_list(lower_folder_node(mount, path), &listing);
	inode_set_origin(mount->store, folder, path);
	FOR_EACH_LISTED(entry, &listing) {
		AUTO_FREE char *below = xprintf("%s/%s", path, entry->d_name);
		if (!dentry_find(folder, entry->d_name))
			dentry_set(mount->store, folder, entry->d_name, NULL);
		else if (entry->d_type == DT_DIR)
			keep_apart(mount, below);
	}
	buffer_free(&listing.entries);
}

void folder_take_place(struct vfs_node *dir, const char *path)
{
	struct vfs_mount *mount = dir->mount;
	const struct base *base = base_find(layer_of(mount), path);
	if (node_record(dir)->origin)
		return;
	if (!base || !S_ISDIR(base->version.mode) || base->version.links) {
		keep_apart(mount, path);
		return;
	}
	struct version version = base->version;
	version.links = 1;
	base_set(mount->store, layer_of(mount), path, version, NULL);
	folder_lay_over_lower(mount, node_record(dir), path);
	watch_follow(dir, file_id_of(dir->attr));
}

static void take_host_attributes(struct vfs_node *dir)
{
	struct store *store = dir->mount->store;
	struct inode *record = node_record(dir);
	struct layer *layer = layer_of(dir->mount);
	const struct base *base =
		dir->host_mode != record->attr.st_mode ? base_of_spare(layer, record) : NULL;
	const bool has_new_names = time_before(record->attr.st_ctim, dir->own_attr.st_mtim);
	if (has_new_names)
		record->attr.st_mtim = record->attr.st_ctim = dir->own_attr.st_mtim;
	if (base && store_begin(store, false) == 0) {
		record->attr.st_mode = dir->host_mode;
		base_set(store, layer, base->path, lower_version(dir), NULL);
		inode_changed(store, record);
		store_commit(store);
	}
	if (base || has_new_names)
		TELL_CACHE(dir->mount->vfs, update, dir->inode);
}

bool folder_follow_host(struct vfs_node *dir)
{
	struct vfs *vfs = dir->mount->vfs;
	const struct inode *record = node_record(dir);
	if (!dir->mount->lower || dir->detached || !record->references || !layer_of(dir->mount) ||
	    (dir->followed_epoch >= vfs->believed_since && vfs->now_ms - dir->followed_ms < VFS_CACHE_MS))
		return true;
	dir->followed_epoch = vfs->epoch;
	dir->followed_ms = vfs->now_ms;
	if (!record->origin && !record->is_transient && overlay_is_reviewed(dir->mount))
		merge_with_new_folder(dir);
	if (!lower_shows_in(dir))
		return true;
	if (vfs_is_mount_root(dir))
		lower_refresh(dir);
	int err = dir->mount->lower->find_folder(dir);
	if (!err)
		take_host_attributes(dir);
	return err != -ENOENT || !drop_if_passed_through(dir);
}

void folder_drop_removed(struct vfs_node *dir)
{
	AUTO_STRINGS struct strings names = {0};
	if (!dir->inode || !lower_shows_in(dir) || !layer_of(dir->mount))
		return;
	FOR_EACH_DENTRY(dentry, dir->inode->record)
		if (is_only_passed_through(layer_of(dir->mount), dentry->inode, 0))
			strings_add(&names, dentry->name);
	for (size_t i = 0; i < names.count; i++)
		overlay_child(dir, names.items[i]);
}

void spare_add(struct vfs_mount *mount, struct inode *record, int original)
{
	struct overlay *overlay = overlay_of(mount);
	record->has_checksum = original >= 0;
	record->is_spare = original < 0 || contents_checksum(original, &record->checksum) == 0;
	inode_changed(mount->store, record);
	APPEND(overlay->spares, overlay->spare_count) = record->id;
}

static void list_spares(struct vfs_mount *mount)
{
	struct overlay *overlay = overlay_of(mount);
	AUTO_FREE struct inode **folders = NULL;
	overlay->spare_count = 0;
	overlay->are_spares_listed = true;
	for (size_t i = folders_below(layer_of(mount)->top, &folders); i--;)
		FOR_EACH_DENTRY(dentry, folders[i])
			if (dentry->inode && dentry->inode->is_spare && dentry->inode->has_body)
				APPEND(overlay->spares, overlay->spare_count) = dentry->inode->id;
}

static void drop_spare(struct vfs_mount *mount, struct inode *record)
{
	struct store *store = mount->store;
	struct layer *layer = layer_of(mount);
	struct base *base = base_find(layer, record->origin);
	struct lower_entry found;
	if (lower_find_origin(mount, record->origin, &found) == 0) {
		const struct version now = version_of(&found.st);
		record->is_on_host = version_matches(&base->version, &now);
	}
	if (record->link)
		host_link_drop(store, layer, record->link);
	base_drop(store, layer, base);
	dentry_drop(store, record->name);
	struct vfs_inode *inode = record->user;
	store_commit(store);
	for (struct vfs_node *alias = inode ? inode->aliases : NULL, *next; alias; alias = next) {
		next = alias->next_alias;
		reconcile_node(alias);
	}
	vfs_expire(mount->vfs);
}

/* Returns whether it may still come to be dropped. */
static bool judge_spare(struct vfs_mount *mount, struct inode *record, bool has_guests)
{
	struct store *store = mount->store;
	if (!record || !record->is_spare || !record->name)
		return false;
	const bool looks_unwritten =
		body_refresh(store, record) == 0 && base_of_spare(layer_of(mount), record);
	if ((looks_unwritten && has_guests && body_has_writer(store, record)) || store_begin(store, true))
		return true;
	if (looks_unwritten && (!record->link || !record->link->names_removed) &&
	    (!record->has_checksum || body_is_as_its_base(store, layer_of(mount), record))) {
		drop_spare(mount, record);
		return false;
	}
	record->is_spare = false;
	inode_changed(store, record);
	return false;
}

void spares_drop(struct vfs_mount *mount, bool has_guests)
{
	struct overlay *overlay = overlay_of(mount);
	if (!layer_of(mount) || !overlay_is_reviewed(mount))
		return;
	if (!overlay->are_spares_listed)
		list_spares(mount);
	size_t kept = 0;
	for (size_t i = 0; i < overlay->spare_count; i++)
		if (judge_spare(mount, inode_find(mount->store, overlay->spares[i]), has_guests))
			overlay->spares[kept++] = overlay->spares[i];
	overlay->spare_count = kept;
	store_commit(mount->store);
}
