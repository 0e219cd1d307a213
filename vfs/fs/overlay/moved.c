/*
 * A folder that the guest has moved goes on showing the host's from its old place. Before anything may take
 * that away, the folder gets copies of all that it shows.
 */
#include "base/message.h"
#include "vfs/fs/overlay/parts.h"
#include "vfs/store/commit.h"
#include "vfs/store/moves.h"

static uint64_t folder_number_at(const char *path, void *context)
{
	struct vfs_mount *mount = context;
	struct lower_entry found;
	return lower_find_origin(mount, path, &found) || !S_ISDIR(found.st.st_mode) ? 0 : found.st.st_ino;
}

void follow_hosts_moves(struct vfs_mount *mount)
{
	struct overlay *overlay = overlay_of(mount);
	struct layer *layer = layer_of(mount);
	if (!layer || layer->moves || !overlay->may_have_moved_folder || !overlay_is_reviewed(mount) ||
	    store_begin(mount->store, true))
		return;
	overlay->may_have_moved_folder = layer_note_hosts_moves(mount->store, layer, folder_number_at, mount);
	if (!layer->moves)
		return;
	layer_follow_moves(mount->store, layer, folder_number_at, mount);
	store_commit(mount->store);
	vfs_expire(mount->vfs);
	overlay_reconcile(mount);
}

static int copy_up_names(struct vfs_node *dir)
{
	struct vfs_listing listing = {0};
	int err = lower_list(dir, &listing);
	FOR_EACH_LISTED(entry, &listing) {
		struct vfs_node *node = NULL;
		err = err ?: vfs_lookup(dir, entry->d_name, &node);
		/* It stays behind, as a hidden file does. */
		if (!err && !node->substitution.is_withheld)
			err = copy_up(node, COPY_TO_CHANGE);
		/* The host has just removed it. */
		err = err == -ENOENT && !node ? 0 : err;
	}
	buffer_free(&listing.entries);
	return err;
}

/* Adds the folders that no longer need their origins to `*copied`. */
static int copy_up_below(struct vfs_node *top, struct vfs_node ***copied, size_t *count)
{
	APPEND(*copied, *count) = top;
	for (size_t next = *count - 1; next < *count; next++) {
		struct vfs_node *dir = (*copied)[next];
		int err = copy_up_names(dir);
		if (err)
			return report_errno(err, "copying %s%s, which the sandbox has moved",
					    dir->mount->host->path, node_record(dir)->origin);
		AUTO_STRINGS struct strings names = {0};
		FOR_EACH_DENTRY(dentry, node_record(dir))
			if (inode_is_folder(dentry->inode) && inode_lower_path(dentry->inode) &&
			    inode_is_with_parent(dentry->inode))
				strings_add(&names, dentry->name);
		for (size_t i = 0; i < names.count; i++) {
			struct vfs_node *node = overlay_child(dir, names.items[i]);
			if (node && node->is_upper && vfs_is_dir(node))
				APPEND(*copied, *count) = node;
		}
	}
	return 0;
}

static struct vfs_node *node_of_folder(struct vfs_mount *mount, uint64_t id)
{
	const struct inode *record = inode_find(mount->store, id);
	AUTO_BUFFER struct buffer path = {0};
	if (!inode_is_folder(record) || !inode_lower_path(record) || !record->name ||
	    folder_path(record, &path) != layer_of(mount) || !layer_of(mount))
		return NULL;
	return overlay_find(mount, path.data);
}

int copy_moved_folders(struct vfs_mount *mount, const uint64_t *ids, size_t count, bool even_if_gone)
{
	struct store *store = mount->store;
	AUTO_FREE struct vfs_node **copied = NULL;
	size_t copied_count = 0;
	if (count)
		vfs_expire(mount->vfs);
	for (size_t i = 0; i < count; i++) {
		struct vfs_node *dir = node_of_folder(mount, ids[i]);
		if (!dir || !dir->inode || !(even_if_gone || mount->lower->find_folder(dir) == 0))
			continue;
		int err = copy_up_below(dir, &copied, &copied_count);
		if (err)
			return err;
	}
	if (!copied_count)
		return 0;
	int err = (store->is_durable ? store->bodies.ops->sync_all(store->bodies) : 0)
			  ?: store_begin(store, false);
	for (size_t i = 0; !err && i < copied_count; i++) {
		node_record(copied[i])->is_opaque = true;
		inode_changed(store, node_record(copied[i]));
		node_close_fd(copied[i]);
	}
	err = err ?: store_commit_durably(store);
	return err ? report_errno(err, "%s", store->files_path) : 0;
}
