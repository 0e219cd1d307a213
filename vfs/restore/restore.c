#include "vfs/restore/restore.h"

#include "vfs/mirror.h"

static struct layer *layer_with_id(const struct store *store, uint64_t id)
{
	const struct vfs_inode *top = store_inode(store, id);
	return top && top == top->layer->mount->root->inode ? top->layer : NULL;
}

struct vfs_inode *restore_subject_of(const struct restore *restore, const struct record *record)
{
	uint64_t layer_id;
	struct reader in = record_fields(record, &layer_id);
	return store_inode(restore->store, get_number(&in));
}

void restore_replay(struct restore *restore, const struct record *record)
{
	restore->is_inexact |= !journal_replay_record(restore->store, restore->vfs, record_reader(record));
}

static void drop_lower_link(struct restore *restore, struct difference *difference)
{
	uint64_t layer_id;
	struct reader in = record_fields(difference->key, &layer_id);
	struct lower_link_key key = {.inode = get_number(&in)};
	key.modified = get_time(&in);
	struct layer *layer = layer_with_id(restore->store, layer_id);
	struct lower_link *link = layer ? lower_link_find(layer, key, false) : NULL;
	if (link && link->inode)
		TAKE(link->inode)->lower_link = NULL;
	if (link)
		lower_link_drop(layer, link);
}

static void drop_baseline(struct restore *restore, struct difference *difference)
{
	uint64_t layer_id;
	struct reader in = record_fields(difference->key, &layer_id);
	AUTO_FREE char *path = get_text(&in);
	struct layer *layer = layer_with_id(restore->store, layer_id);
	struct baseline *baseline = layer && path ? baseline_find(layer, path, false) : NULL;
	if (baseline)
		baseline_drop(layer, baseline);
}

static void drop_xattr(struct restore *restore, struct difference *difference)
{
	uint64_t layer_id;
	struct reader in = record_fields(difference->key, &layer_id);
	struct vfs_inode *inode = store_inode(restore->store, get_number(&in));
	AUTO_FREE char *name = get_text(&in);
	if (inode && name) {
		inode_put_xattr(inode, name, NULL);
		inode_recharge(inode);
	}
}

static void put_value(struct restore *restore, struct difference *difference)
{
	if (difference->wanted)
		restore_replay(restore, difference->wanted);
}

static void put_xattr(struct restore *restore, struct difference *difference)
{
	const struct vfs_inode *inode = restore_subject_of(restore, difference->key);
	if (inode && inode->attr.st_nlink)
		put_value(restore, difference);
}

static void for_each(struct restore *restore, enum record_type type, restore_step *step)
{
	FOR_EACH_DIFFERENCE(difference, restore->differences)
	if (difference->key->type == type)
		step(restore, difference);
}

int layers_restore(struct store *store, struct vfs *vfs, struct difference *differences)
{
	struct restore restore = {.store = store, .vfs = vfs, .differences = differences};
	/* From here on a guest has to ask, and so waits for the end of this. */
	mirror_empty(vfs);
	vfs->believed_since_ms = vfs->now_ms + 1;
	for_each(&restore, RECORD_INODE, mark_if_ending);
	for_each(&restore, RECORD_LOWER_LINK, drop_lower_link);
	for_each(&restore, RECORD_BASELINE, drop_baseline);
	for_each(&restore, RECORD_XATTR, drop_xattr);
	for_each(&restore, RECORD_NAME, lift_name);

	for_each(&restore, RECORD_LAYER, restore_layer);
	for_each(&restore, RECORD_INODE, restore_inode);
	for_each(&restore, RECORD_NAME, queue_name);
	put_names(&restore);
	for_each(&restore, RECORD_XATTR, put_xattr);
	for_each(&restore, RECORD_LOWER_LINK, put_value);
	for_each(&restore, RECORD_BASELINE, put_value);
	for_each(&restore, RECORD_INODE, drop_if_nameless);

	int err = keep_ways_to_mounts(&restore);
	store_commit(store);
	struct layer *layer;
	LL_FOREACH(store->layers, layer)
		err = layer_regenerate(layer) ?: err;
	return (restore.is_inexact ? journal_compact(store) : 0) ?: err;
}
