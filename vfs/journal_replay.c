/* Reading a journal back into layers. Nothing in it is taken on trust: a damaged one is refused whole. */
#include "base/message.h"
#include "vfs/journal.h"
#include "vfs/mount.h"
#include "vfs/segment.h"

struct replay {
	struct store *store;
	struct vfs *vfs;
	struct reader *in;
};

static struct vfs_inode *get_inode(struct replay *replay, const struct layer *layer, bool optional)
{
	uint64_t id = get_number(replay->in);
	struct vfs_inode *inode = store_inode(replay->store, id);
	if (inode && inode->layer == layer && inode->attr.st_mode)
		return inode;
	replay->in->damaged |= id || !optional;
	return NULL;
}

static void get_options(struct reader *in, struct layer *layer)
{
	uint64_t owners = get_number(in), uid = get_number(in), gid = get_number(in), flags = get_number(in);
	in->damaged |= owners > OWNERS_OF_IMAGE;
	layer->is_temporary = flags & LAYER_TEMPORARY;
	layer->options = (struct host_options){
		.owners = MIN(owners, OWNERS_OF_IMAGE),
		.guest_uid = uid,
		.guest_gid = gid,
		.public_only = flags & LAYER_PUBLIC_ONLY,
		.hides_secrets = flags & LAYER_HIDES_SECRETS,
		.skips_volumes = flags & LAYER_SKIPS_VOLUMES,
	};
}

static bool replay_layer(struct replay *replay, uint64_t id)
{
	uint64_t role = get_number(replay->in);
	AUTO_FREE char *guest_path = get_text(replay->in);
	AUTO_FREE char *host_path = get_text(replay->in);
	if (!id || id >> JOURNAL_ID_BITS || role > LAYER_IMAGE || !guest_path || !host_path ||
	    (*host_path && *host_path != '/') || replay->vfs->last_mount_id > VFS_MAX_MOUNTS)
		return false;
	const struct vfs_inode *top = store_inode(replay->store, id);
	struct layer *layer = top ? top->layer : layer_new(replay->vfs, replay->store, guest_path, host_path);
	if (!top)
		inode_bind(layer->mount->root, inode_new(layer, id));
	layer->role = role;
	get_options(replay->in, layer);
	return layer->mount->root->inode->id == id;
}

static bool is_file_type(mode_t mode)
{
	return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode) || S_ISSOCK(mode) ||
	       S_ISCHR(mode) || S_ISBLK(mode);
}

static bool replay_inode(struct replay *replay, struct layer *layer)
{
	struct reader *in = replay->in;
	uint64_t id = get_number(in);
	mode_t mode = get_number(in);
	if (!id || id >> JOURNAL_ID_BITS || !is_file_type(mode))
		return false;
	struct vfs_inode *inode = store_inode(replay->store, id) ?: inode_new(layer, id);
	struct stat *attr = &inode->attr;
	if (inode->layer != layer || (attr->st_mode && ((attr->st_mode ^ mode) & S_IFMT)))
		return false;
	attr->st_mode = mode;
	attr->st_uid = get_number(in);
	attr->st_gid = get_number(in);
	attr->st_nlink = get_number(in);
	attr->st_ino = get_number(in);
	attr->st_rdev = get_number(in);
	attr->st_size = (off_t)get_number(in);
	attr->st_atim = get_time(in);
	attr->st_mtim = get_time(in);
	attr->st_ctim = get_time(in);
	free(inode->origin);
	inode->origin = get_text(in);
	free(inode->link_target);
	inode->link_target = get_text(in);
	inode->epoch = in->names_bodies ? get_number(in) : 0;
	inode->has_file = S_ISREG(mode) && attr->st_nlink;
	inode_recharge(inode);
	if (inode->epoch > replay->store->epoch.number)
		return false;
	if (inode == layer->mount->root->inode && *layer->host_path && !(inode->origin && !*inode->origin))
		return false;
	return S_ISLNK(mode) ? inode->link_target && strlen(inode->link_target) < PATH_MAX
			     : !inode->link_target;
}

static bool replay_xattr(struct replay *replay, const struct layer *layer)
{
	struct vfs_inode *inode = get_inode(replay, layer, false);
	AUTO_FREE char *name = get_text(replay->in);
	AUTO_BUFFER struct buffer value = {0};
	bool present = get_bytes(replay->in, &value);
	if (!inode || !name || !starts_with(name, "user.") || value.length > XATTR_SIZE_MAX)
		return false;
	inode_put_xattr(inode, name, present ? &value : NULL);
	inode_recharge(inode);
	return true;
}

static bool is_plain_name(const char *name)
{
	return name && *name && !strchr(name, '/') && !is_dot_or_dot_dot(name) && strlen(name) <= NAME_MAX;
}

static bool replay_name(struct replay *replay, const struct layer *layer)
{
	const struct vfs_inode *folder = get_inode(replay, layer, false);
	AUTO_FREE char *name = get_text(replay->in);
	uint64_t state = get_number(replay->in);
	struct vfs_inode *inode = get_inode(replay, layer, state != NAME_ADDED);
	if (replay->in->damaged || !S_ISDIR(folder->attr.st_mode) || !folder->aliases ||
	    !is_plain_name(name) || state > NAME_REPLACED)
		return false;
	struct vfs_node *dir = folder->aliases, *previous = node_child(dir, name);
	if (previous) {
		node_set_stored(previous, false, false);
		node_detach(previous);
	}
	if (state == NAME_UNCHANGED)
		return true;
	/* A folder has one node, which moves with all that is in it. */
	struct vfs_node *node = inode && S_ISDIR(inode->attr.st_mode) ? inode->aliases : NULL;
	if (node && (vfs_is_mount_root(node) || node_is_within(dir, node)))
		return false;
	if (node)
		node_attach(node, dir, name);
	else
		node = node_add(dir, name);
	if (inode && !node->inode)
		inode_bind(node, inode);
	node_set_stored(node, true, state == NAME_REPLACED);
	return true;
}

static bool replay_lower_link(struct replay *replay, struct layer *layer)
{
	struct lower_link_key key = {.inode = get_number(replay->in)};
	key.modified = get_time(replay->in);
	struct lower_link *link = lower_link_find(layer, key, true);
	link->names_removed = get_number(replay->in);
	struct vfs_inode *inode = get_inode(replay, layer, true);
	if (!inode || link->inode == inode)
		return true;
	if (link->inode || inode->lower_link || S_ISDIR(inode->attr.st_mode))
		return false;
	link->inode = inode;
	inode->lower_link = link;
	return true;
}

static bool replay_baseline(struct reader *in, struct layer *layer)
{
	AUTO_FREE char *path = get_text(in);
	if (!path)
		return false;
	struct baseline *baseline = baseline_find(layer, path, true);
	baseline->inode = get_number(in);
	baseline->size = get_number(in);
	baseline->links = get_number(in);
	baseline->mode = get_number(in);
	baseline->modified = get_time(in);
	baseline->changed = get_time(in);
	return true;
}

static bool replay_record(struct reader *in, void *context)
{
	struct replay *replay = context;
	replay->in = in;
	uint64_t type = get_number(replay->in), id = get_number(replay->in);
	/* A guest has written it, and can fit many more records into one than trapbox would. */
	if (replay->store->lender && store_is_full(replay->store))
		return false;
	if (type == RECORD_LAYER)
		return replay_layer(replay, id);
	const struct vfs_inode *top = store_inode(replay->store, id);
	if (!top || top != top->layer->mount->root->inode)
		return false;
	switch (type) {
	case RECORD_INODE:
		return replay_inode(replay, top->layer);
	case RECORD_XATTR:
		return replay_xattr(replay, top->layer);
	case RECORD_NAME:
		return replay_name(replay, top->layer);
	case RECORD_LOWER_LINK:
		return replay_lower_link(replay, top->layer);
	case RECORD_BASELINE:
		return replay_baseline(replay->in, top->layer);
	default:
		return false;
	}
}

static void drop_what_has_no_name(struct store *store, struct vfs *vfs)
{
	struct vfs_node *node;
	DL_FOREACH(vfs->nodes, node) {
		if (!node->detached)
			continue;
		/* Nothing below a folder that has gone can be reached. */
		AUTO_FREE struct vfs_node **folders = NULL;
		size_t count = 0;
		APPEND(folders, count) = node;
		while (count) {
			struct vfs_node *dir = folders[--count];
			while (dir->children) {
				APPEND(folders, count) = dir->children;
				node_detach(dir->children);
			}
		}
	}
	vfs_tidy(vfs);
	struct vfs_inode *inode, *next;
	HASH_ITER(hh, store->inodes, inode, next)
		if (!inode->aliases && !inode->lower_link)
			inode_free(inode);
}

bool journal_replay_record(struct store *store, struct vfs *vfs, struct reader in)
{
	return replay_record(&in, &(struct replay){.store = store, .vfs = vfs}) && !in.damaged;
}

static int replay_ancestors(struct replay *replay)
{
	struct segment *segment;
	int err = segment_find(replay->store, replay->store->epoch.parent, &segment);
	AUTO_FREE struct segment **chain = NULL;
	size_t count = 0, length;
	for (; !err && segment; segment = segment->parent)
		APPEND(chain, count) = segment;
	while (!err && count--)
		err = journal_visit(&chain[count]->bytes, chain[count]->label, &length, replay_record,
				    replay);
	segments_free(replay->store);
	return err;
}

int journal_replay(struct store *store, struct vfs *vfs, const struct buffer *bytes, const char *label,
		   size_t *good_length)
{
	struct replay replay = {.store = store, .vfs = vfs};
	int err = journal_read_heading(bytes, label, &store->epoch, good_length);
	size_t heading_length = err ? 0 : *good_length;
	store->last_id = MAX(store->last_id, store->epoch.last_id);
	err = err ?: store->epoch.has_parent ? replay_ancestors(&replay) : 0;
	err = err ?: journal_visit(bytes, label, good_length, replay_record, &replay);
	store->is_just_restored = !err && store->epoch.is_restored && *good_length == heading_length;
	const struct layer *layer;
	LL_FOREACH(store->layers, layer)
		if (!err && !layer->mount->root->attr->st_mode)
			err = report_error("%s: damaged: %s has no top folder", label, layer->guest_path);
	drop_what_has_no_name(store, vfs);
	return err;
}
