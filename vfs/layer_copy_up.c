/* Giving a host file an inode of its own in the upper layer, and remembering what it was. */
#include "base/clock.h"
#include "vfs/copier.h"
#include "vfs/journal.h"
#include "vfs/lent.h"
#include "vfs/watch.h"

struct lower_link *lower_link_find(struct layer *layer, struct lower_link_key key, bool create)
{
	struct lower_link *link;
	HASH_FIND(hh, layer->lower_links, &key, sizeof(key), link);
	if (!link && create) {
		link = NEW(struct lower_link);
		link->key = key;
		HASH_ADD(hh, layer->lower_links, key, sizeof(key), link);
		layer->store->record_bytes += sizeof(*link);
	}
	return link;
}

void lower_link_drop(struct layer *layer, struct lower_link *link)
{
	if (link->inode)
		link->inode->lower_link = NULL;
	if (link->inode && !link->inode->aliases)
		inode_free(link->inode);
	HASH_DEL(layer->lower_links, link);
	layer->store->record_bytes -= sizeof(*link);
	free(link);
}

static struct lower_link *lower_link_of(const struct vfs_node *node, bool create)
{
	if (node->host_links < 2 || S_ISDIR(node->host_mode))
		return NULL;
	struct lower_link_key key = {node->own_attr.st_ino, node->own_attr.st_mtim};
	return lower_link_find(layer_of(node->mount), key, create);
}

void lower_link_consult(struct vfs_node *node)
{
	const struct lower_link *link = node->inode ? NULL : lower_link_of(node, false);
	if (link && link->inode)
		inode_bind(node, link->inode);
	else if (link)
		node->own_attr.st_nlink = node->host_links - MIN(link->names_removed, node->host_links);
}

void lower_link_note_removal(struct vfs_node *node)
{
	struct lower_link *link = lower_link_of(node, true);
	if (!link) {
		node->own_attr.st_nlink = 0;
		return;
	}
	link->names_removed++;
	lower_link_consult(node);
	journal_lower_link(layer_of(node->mount), link);
}

struct baseline *baseline_find(struct layer *layer, const char *path, bool create)
{
	struct baseline *baseline;
	HASH_FIND_STR(layer->baselines, path, baseline);
	if (!baseline && create) {
		baseline = NEW(struct baseline);
		baseline->path = xstrdup(path);
		HASH_ADD_KEYPTR(hh, layer->baselines, baseline->path, strlen(path), baseline);
		layer->store->record_bytes += sizeof(*baseline) + strlen(path);
	}
	return baseline;
}

void baseline_set(struct baseline *baseline, const struct stat *st)
{
	baseline->inode = st->st_ino;
	baseline->size = st->st_size;
	baseline->links = st->st_nlink;
	baseline->mode = st->st_mode;
	baseline->modified = st->st_mtim;
	baseline->changed = st->st_ctim;
}

bool baseline_matches(const struct baseline *baseline, const struct stat *st)
{
	if (S_ISDIR(baseline->mode) || S_ISDIR(st->st_mode))
		return S_ISDIR(baseline->mode) && S_ISDIR(st->st_mode);
	/* The change time also moves when another name of the file comes or goes, which loses nothing. */
	bool has_other_names = baseline->links > 1 || st->st_nlink > 1;
	return baseline->inode == st->st_ino && baseline->size == (uint64_t)st->st_size &&
	       baseline->mode == st->st_mode && time_equal(baseline->modified, st->st_mtim) &&
	       (has_other_names || time_equal(baseline->changed, st->st_ctim));
}

void baseline_drop(struct layer *layer, struct baseline *baseline)
{
	HASH_DEL(layer->baselines, baseline);
	layer->store->record_bytes -= sizeof(*baseline) + strlen(baseline->path);
	free(baseline->path);
	free(baseline);
}

void baseline_note(struct vfs_node *node)
{
	struct layer *layer = layer_of(node->mount);
	AUTO_BUFFER struct buffer path = {0};
	if (layer->role == LAYER_PRIVATE || node->stored || (vfs_is_mount_root(node) && !node->inode) ||
	    !host_relative_path(node, &path))
		return;
	/* Not the cached attributes: they may be a second old, and would make a later apply refuse. */
	struct stat st;
	if (host_stat_afresh(node, &st))
		return;
	struct baseline *baseline = baseline_find(layer, buffer_text(&path), true);
	baseline_set(baseline, &st);
	journal_baseline(layer, baseline);
}

static int make_empty_file(const struct vfs_node *node, struct vfs_inode *inode)
{
	struct vfs_opened to;
	int err = inode_create_file(inode, O_WRONLY, &to);
	if (err)
		return err;
	AUTO_CLOSE int fd = to.fd;
	return or_errno(futimens(fd, (struct timespec[]){node->own_attr.st_atim, node->own_attr.st_mtim}));
}

static int copy_file(struct vfs_node *node, struct vfs_inode *inode)
{
	struct vfs *vfs = node->mount->vfs;
	struct store *store = inode->layer->store;
	struct vfs_opened from = {.fd = -1};
	int err = host_open(node, O_RDONLY | O_NOATIME, &from);
	if (err == -EPERM)
		err = host_open(node, O_RDONLY, &from);
	AUTO_CLOSE int from_fd = from.fd;
	err = err ?: copier_admit(vfs, store, from_fd) ?: copier_copy(vfs, store, from_fd, body_of(inode).text);
	inode->has_file = !err;
	if (!err)
		inode_refresh(inode);
	return err;
}

static void copy_xattrs(struct vfs_node *node, struct vfs_inode *inode)
{
	AUTO_BUFFER struct buffer names = {0};
	if ((vfs_type(node) != S_IFREG && !vfs_is_dir(node)) || host_permit(node, R_OK) ||
	    host_list_xattrs(node, &names))
		return;
	for (size_t offset = 0; offset < names.length; offset += strlen(names.data + offset) + 1) {
		AUTO_BUFFER struct buffer value = {0};
		if (host_get_xattr(node, names.data + offset, &value) == 0)
			inode_put_xattr(inode, names.data + offset, &value);
	}
}

static int copy_into(struct vfs_node *node, struct vfs_inode *inode, bool with_contents)
{
	AUTO_BUFFER struct buffer origin = {0};
	host_relative_path(node, &origin);
	inode->origin = buffer_take(&origin);
	inode->attr = node->own_attr;
	copy_xattrs(node, inode);
	if (vfs_type(node) == S_IFREG) {
		/* The copy would be the guest's to chmod and read. */
		return with_contents ? host_permit(node, R_OK) ?: copy_file(node, inode)
				     : make_empty_file(node, inode);
	}
	char target[PATH_MAX];
	int err = vfs_type(node) == S_IFLNK ? host_read_link(node, NULL, target) : 0;
	if (!err && vfs_type(node) == S_IFLNK)
		inode->link_target = xstrdup(target);
	return err;
}

static int make_inode(struct vfs_node *node, bool with_contents)
{
	struct layer *layer = layer_of(node->mount);
	struct vfs_inode *inode = inode_new(layer, 0);
	watch_mute(node);
	int err = copy_into(node, inode, with_contents);
	watch_unmute(node);
	if (err) {
		inode_remove_file(inode);
		inode_free(inode);
		return err;
	}
	inode_bind(node, inode);
	inode_recharge(inode);
	struct lower_link *link = lower_link_of(node, true);
	if (link) {
		link->inode = inode;
		inode->lower_link = link;
	}
	if (vfs_is_mount_root(node))
		journal_layer(layer);
	journal_whole_inode(inode);
	if (link)
		journal_lower_link(layer, link);
	if (!inode->attr.st_nlink) {
		/* Removed but still open: the copy lasts as long as the node. */
		node->fd = inode->has_file
				   ? store_entry_open(store_bodies(layer->store), body_of(inode).text, O_PATH)
				   : node->fd;
		inode_remove_file(inode);
	}
	return 0;
}

static bool is_in_upper_layer(const struct vfs_node *node)
{
	return node->inode && (node->stored || node->detached || vfs_is_mount_root(node));
}

/* Its folder is in the upper layer already. */
static int copy_up_one(struct vfs_node *node, bool with_contents)
{
	struct store *store = layer_of(node->mount)->store;
	int err = store_begin(store, vfs_is_dir(node));
	if (err)
		return err;
	lower_link_consult(node);
	baseline_note(node);
	const struct vfs_node *source = lent_source(node);
	const struct file_id old = source->inode ? source->inode->file : source->host;
	const bool copies = !node->inode;
	err = copies ? make_inode(node, with_contents) : 0;
	/* A record needs its layer, which exists only once the top has an inode. */
	if (!err && vfs_is_mount_root(node))
		baseline_note(node);
	if (!err && !node->detached && !vfs_is_mount_root(node)) {
		node_set_stored(node, true, true);
		journal_name(node->parent, node->name);
	}
	store_commit(store);
	if (!err && copies)
		layer_note_new_contents(node, old);
	return err;
}

int copy_up(struct vfs_node *node, bool with_contents)
{
	if (node->inode && node->inode->generated) {
		struct vfs_opened file;
		if (node->inode->text && inode_open_file(node->inode, O_PATH, &file) == 0)
			close(file.fd);
		if (node->inode->text)
			return -ENOSPC;
		node->inode->generated = false;
		journal_whole_inode(node->inode);
		journal_name(node->parent, node->name);
	}
	AUTO_FREE struct vfs_node **chain = NULL;
	size_t count = 0;
	for (struct vfs_node *step = node; !is_in_upper_layer(step); step = step->parent) {
		APPEND(chain, count) = step;
		if (vfs_is_mount_root(step) || step->detached)
			break;
	}
	/*
	 * A folder that the host has replaced is not in the tree, so nothing below it could be found again.
	 */
	if (count && chain[count - 1]->detached && vfs_is_dir(chain[count - 1]) && !chain[count - 1]->removed)
		return -ESTALE;
	while (count--) {
		int err = copy_up_one(chain[count], with_contents);
		if (err)
			return err;
	}
	return 0;
}
