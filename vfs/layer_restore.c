/*
 * Bringing layers that are in use to the state of a snapshot, by way of the keys that differ, so that all
 * else stays as it is: the nodes of open files and working folders, and the mounts.
 *
 * To a process it is as if another had made the changes. A file with other contents is replaced as by a
 * rename, and one that the snapshot lacks is removed. A folder that stays, or that is the host's again, keeps
 * its node.
 */
#include <sys/inotify.h>

#include "vfs/mirror.h"
#include "vfs/quota.h"
#include "vfs/snapshot.h"
#include "vfs/watch.h"

/* The names that are to be put in a folder which has no node yet. */
struct waiting_names {
	uint64_t folder_id;
	struct difference *first;
	UT_hash_handle hh;
};

struct restore {
	struct store *store;
	struct vfs *vfs;
	struct difference *differences;
	struct difference *ready;
	struct waiting_names *waiting;
	struct vfs_node **pinned; /* those that have lost their record, but cannot go */
	size_t pinned_count;
	bool is_inexact; /* the layers could not be made to match the journal */
};

typedef void restore_step(struct restore *restore, struct difference *difference);

/* The fields of a name's record. */
struct name_record {
	uint64_t folder_id, inode_id;
	char *name;
	enum name_state state;
};

static void name_record_free(struct name_record *record)
{
	free(record->name);
}
#define AUTO_NAME_RECORD CLEANUP(name_record_free)

static struct name_record wanted_name(const struct difference *difference)
{
	uint64_t layer_id;
	struct reader in = record_fields(difference->wanted ?: difference->key, &layer_id);
	struct name_record record = {.folder_id = get_number(&in)};
	record.name = get_text(&in) ?: xstrdup("");
	record.state = difference->wanted ? get_number(&in) : NAME_UNCHANGED;
	record.inode_id = record.state != NAME_UNCHANGED ? get_number(&in) : 0;
	return record;
}

static struct layer *layer_with_id(const struct store *store, uint64_t id)
{
	const struct vfs_inode *top = store_inode(store, id);
	return top && top == top->layer->mount->root->inode ? top->layer : NULL;
}

/* The inode that a record is about, if it is in memory. */
static struct vfs_inode *subject_of(const struct restore *restore, const struct record *record)
{
	uint64_t layer_id;
	struct reader in = record_fields(record, &layer_id);
	return store_inode(restore->store, get_number(&in));
}

static struct vfs_node *node_of_folder(const struct vfs_inode *inode)
{
	return inode && S_ISDIR(inode->attr.st_mode) && inode->attr.st_nlink ? inode->aliases : NULL;
}

static bool is_pinned(const struct vfs_node *node)
{
	return node->leads_to_mount || vfs_is_mount_root(node);
}

static void replay(struct restore *restore, const struct record *record)
{
	restore->is_inexact |= !journal_replay_record(restore->store, restore->vfs, record_reader(record));
}

static void mark_if_ending(struct restore *restore, struct difference *difference)
{
	struct vfs_inode *inode = subject_of(restore, difference->key);
	if (!inode)
		return;
	struct inode_record wanted =
		difference->wanted ? record_as_inode(difference->wanted) : (struct inode_record){0};
	bool has_other_body = S_ISREG(wanted.mode) && wanted.body.epoch != inode->epoch;
	inode->is_ending = inode->attr.st_nlink ? !wanted.has_names || has_other_body : wanted.has_names;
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

/* Whether `origin` is where the host has the name of this node. */
static bool is_at(const struct vfs_node *node, const char *origin)
{
	AUTO_BUFFER struct buffer path = {0};
	if (!origin || !host_relative_path(node->parent, &path))
		return false;
	buffer_printf(&path, "/%s", node->name);
	return streq(path.data, origin);
}

static void take_out(struct vfs_node *node)
{
	node_set_stored(node, false, false);
	node_detach(node);
}

/* Takes away a node and all below it. A folder that somebody is in becomes one that has been removed. */
static void remove_tree_of(struct vfs_node *top)
{
	AUTO_FREE struct vfs_node **nodes = NULL;
	size_t count = 0;
	APPEND(nodes, count) = top;
	while (count) {
		struct vfs_node *node = nodes[--count];
		FOR_EACH_CHILD(child, node)
			APPEND(nodes, count) = child;
		take_out(node);
		node->removed = vfs_is_dir(node);
		if (node->removed)
			node->attr->st_nlink = 0;
	}
}

/* For a folder that is to show another of the host's, or none. */
static void forget_host_names(struct vfs_node *dir)
{
	struct vfs_node *child, *next;
	HASH_ITER(hh, dir->children, child, next)
		if (!child->stored && !is_pinned(child))
			remove_tree_of(child);
	if (!vfs_is_mount_root(dir))
		node_close_fd(dir);
}

static bool is_as_wanted(const struct vfs_node *node, const struct name_record *wanted)
{
	return node && node->stored && wanted->state == (node->covers_lower ? NAME_REPLACED : NAME_ADDED) &&
	       wanted->inode_id == (node->inode ? node->inode->id : 0);
}

/* Names come off before any is put back, so that no folder is ever moved into itself on the way. */
static void lift_name(struct restore *restore, struct difference *difference)
{
	AUTO_NAME_RECORD struct name_record wanted = wanted_name(difference);
	struct vfs_node *dir = node_of_folder(store_inode(restore->store, wanted.folder_id));
	struct vfs_node *node = dir ? node_child(dir, wanted.name) : NULL;
	if (!node || !node->stored || is_as_wanted(node, &wanted))
		return;
	bool uncovers_host = node->covers_lower && wanted.state == NAME_UNCHANGED;
	node_set_stored(node, false, false);
	if (is_pinned(node)) {
		APPEND(restore->pinned, restore->pinned_count) = node;
		return;
	}
	if (vfs_is_dir(node) && node->inode->is_ending && is_at(node, node->inode->origin))
		return;
	node_detach(node);
	if (vfs_type(node))
		watch_notify_name(dir, node->name, node, IN_DELETE, 0);
	if (uncovers_host)
		watch_notify_name(dir, node->name, node, IN_CREATE, 0);
	if (vfs_is_dir(node) && !node->inode->is_ending) {
		node->parent = vfs_ref(node->mount->root);
		vfs_unref(dir);
	}
}

/* What a process still writes to it counts against the quota, as for any removed file. */
static void give_up_body(struct vfs_inode *inode)
{
	int handle = -1;
	inode->attr.st_nlink = 1;
	if (inode->aliases && inode->previous_written)
		quota_begin_removal(inode->aliases, &handle);
	inode_remove_file(inode);
	if (inode->aliases)
		quota_end_removal(inode->aliases, handle, true);
}

/* It lives on, with no name, for whoever has it open. Its id is the snapshot's to use. */
static void retire(struct vfs_inode *inode)
{
	struct store *store = inode->layer->store;
	if (inode->has_file)
		give_up_body(inode);
	inode->attr.st_nlink = 0;
	inode->is_ending = false;
	HASH_DEL(store->inodes, inode);
	inode->id = ++store->last_id;
	HASH_ADD(hh, store->inodes, id, sizeof(inode->id), inode);
}

static void rebind(struct vfs_node *node, struct vfs_inode *inode)
{
	if (node->inode && node->inode->is_ending)
		retire(node->inode);
	if (node->inode)
		inode_unbind(node);
	if (inode)
		inode_bind(node, inode);
}

/* A layer's id is that of its top, which may have been made in another run or on another branch. */
static void restore_layer(struct restore *restore, struct difference *difference)
{
	uint64_t id;
	struct reader in = record_fields(difference->key, &id);
	if (!difference->wanted || store_inode(restore->store, id))
		return;
	get_number(&in);
	AUTO_FREE char *guest_path = get_text(&in);
	AUTO_FREE char *host_path = get_text(&in);
	for (int i = 0; i < 3; i++)
		get_number(&in);
	bool is_temporary = get_number(&in) & LAYER_TEMPORARY;
	struct layer *layer;
	LL_FOREACH(restore->store->layers, layer) {
		const struct vfs_inode *top = layer->mount->root->inode;
		if (guest_path && host_path && streq(layer->guest_path, guest_path) &&
		    streq(layer->host_path, host_path) && layer->is_temporary == is_temporary &&
		    (!top || top->is_ending))
			break;
	}
	if (layer && id)
		rebind(layer->mount->root, inode_new(layer, id));
	else
		replay(restore, difference->wanted);
}

/* Gives a copied-up folder back to the host, if the host still has it. */
static bool revert_folder(struct vfs_node *dir)
{
	bool is_root = vfs_is_mount_root(dir);
	if (!is_root && (dir->detached || !is_at(dir, dir->inode->origin) || host_folder_fd(dir) < 0))
		return false;
	if (is_root && !*dir->inode->layer->host_path && dir->inode->layer->in_use)
		return false;
	struct vfs_node *child, *next;
	HASH_ITER(hh, dir->children, child, next)
		if (child->inode && child->inode->generated)
			remove_tree_of(child);
	rebind(dir, NULL);
	return true;
}

static void end_folder(struct restore *restore, struct vfs_inode *inode)
{
	struct vfs_node *dir = inode->aliases;
	if (dir && is_pinned(dir)) {
		APPEND(restore->pinned, restore->pinned_count) = dir;
	} else if (!dir || dir->stored || !revert_folder(dir)) {
		if (dir)
			remove_tree_of(dir);
		retire(inode);
	}
}

/* The names, attributes and link that are the same in the snapshot pass to the inode that takes its place. */
static void hand_over(struct vfs_inode *old, struct vfs_inode *successor)
{
	if (old->lower_link) {
		old->lower_link->inode = successor;
		if (successor)
			successor->lower_link = old->lower_link;
		old->lower_link = NULL;
	}
	AUTO_FREE struct vfs_node **aliases = NULL;
	size_t count = 0;
	for (struct vfs_node *alias = old->aliases; alias; alias = alias->next_alias)
		APPEND(aliases, count) = alias;
	if (!count)
		inode_free(old);
	while (count--) {
		struct vfs_node *alias = aliases[count];
		bool passes_on = successor && alias->stored && !alias->detached,
		     covers_lower = alias->covers_lower;
		if (is_pinned(alias)) {
			rebind(alias, successor);
			continue;
		}
		take_out(alias);
		if (!passes_on)
			continue;
		struct vfs_node *node = node_add(alias->parent, alias->name);
		inode_bind(node, successor);
		node_set_stored(node, true, covers_lower);
		watch_notify_name(node->parent, node->name, node, IN_CREATE, 0);
	}
}

static void replace_file(struct restore *restore, struct vfs_inode *old, const struct record *wanted)
{
	bool had_names = old->attr.st_nlink;
	retire(old);
	if (wanted)
		replay(restore, wanted);
	struct vfs_inode *successor = wanted ? subject_of(restore, wanted) : NULL;
	if (successor && had_names) {
		successor->xattrs = TAKE(old->xattrs);
		inode_recharge(successor);
		inode_recharge(old);
	}
	hand_over(old, successor);
}

static void update_inode(struct restore *restore, struct vfs_inode *inode, const struct record *wanted)
{
	AUTO_FREE char *origin = inode->origin ? xstrdup(inode->origin) : NULL;
	replay(restore, wanted);
	bool is_same_origin =
		origin && inode->origin ? streq(origin, inode->origin) : origin == inode->origin;
	if (node_of_folder(inode) && !is_same_origin)
		forget_host_names(inode->aliases);
}

static void restore_inode(struct restore *restore, struct difference *difference)
{
	const struct record *wanted = difference->wanted;
	struct vfs_inode *inode = subject_of(restore, difference->key);
	if (inode && inode->is_ending && !S_ISDIR(inode->attr.st_mode)) {
		replace_file(restore, inode, wanted);
		return;
	}
	if (inode && inode->is_ending) {
		end_folder(restore, inode);
		inode = subject_of(restore, difference->key);
	}
	if (wanted && !inode)
		replay(restore, wanted);
	else if (wanted && record_as_inode(wanted).has_names)
		update_inode(restore, inode, wanted);
}

static struct waiting_names *waiting_for(const struct restore *restore, uint64_t folder_id)
{
	struct waiting_names *waiting;
	HASH_FIND(hh, restore->waiting, &folder_id, sizeof(folder_id), waiting);
	return waiting;
}

static void queue_name(struct restore *restore, struct difference *difference)
{
	AUTO_NAME_RECORD struct name_record wanted = wanted_name(difference);
	const struct vfs_inode *folder = store_inode(restore->store, wanted.folder_id);
	if (wanted.state == NAME_UNCHANGED || !folder || folder->is_ending)
		return;
	if (node_of_folder(folder)) {
		LL_PREPEND2(restore->ready, difference, next_waiting);
		return;
	}
	struct waiting_names *waiting = waiting_for(restore, folder->id);
	if (!waiting) {
		waiting = NEW(struct waiting_names);
		waiting->folder_id = folder->id;
		HASH_ADD(hh, restore->waiting, folder_id, sizeof(folder->id), waiting);
	}
	LL_PREPEND2(waiting->first, difference, next_waiting);
}

/* Whether the node that has the name can go on as that of `inode`, so that whoever is in it stays there. */
static bool can_adopt(const struct vfs_node *node, const struct vfs_inode *inode)
{
	if (!node || !inode)
		return false;
	if (node->inode == inode)
		return true;
	if (inode->aliases || !S_ISDIR(inode->attr.st_mode) || (vfs_type(node) && !vfs_is_dir(node)))
		return false;
	return is_pinned(node) ? !node->inode || node->inode->is_ending
			       : vfs_is_dir(node) && !node->inode && is_at(node, inode->origin);
}

static void put_name(struct restore *restore, const struct difference *difference,
		     const struct name_record *wanted)
{
	struct vfs_node *dir = node_of_folder(store_inode(restore->store, wanted->folder_id));
	struct vfs_node *previous = dir ? node_child(dir, wanted->name) : NULL;
	struct vfs_inode *inode = store_inode(restore->store, wanted->inode_id);
	if (!dir || is_as_wanted(previous, wanted))
		return;
	if (can_adopt(previous, inode) && inode->layer->mount == dir->mount) {
		if (previous->inode != inode && !is_at(previous, inode->origin))
			forget_host_names(previous);
		if (previous->inode != inode)
			rebind(previous, inode);
		node_set_stored(previous, true, wanted->state == NAME_REPLACED);
		return;
	}
	if ((previous && is_pinned(previous)) || (node_of_folder(inode) && is_pinned(inode->aliases))) {
		restore->is_inexact = true;
		return;
	}
	if (previous && vfs_type(previous))
		watch_notify_name(dir, wanted->name, previous, IN_DELETE, 0);
	if (previous)
		remove_tree_of(previous);
	replay(restore, difference->wanted);
	const struct vfs_node *node = node_child(dir, wanted->name);
	if (node && vfs_type(node))
		watch_notify_name(dir, wanted->name, node, IN_CREATE, 0);
}

static void put_names(struct restore *restore)
{
	while (restore->ready) {
		struct difference *difference = restore->ready;
		restore->ready = difference->next_waiting;
		AUTO_NAME_RECORD struct name_record wanted = wanted_name(difference);
		put_name(restore, difference, &wanted);
		struct waiting_names *waiting = waiting_for(restore, wanted.inode_id);
		while (waiting && waiting->first) {
			difference = waiting->first;
			waiting->first = difference->next_waiting;
			LL_PREPEND2(restore->ready, difference, next_waiting);
		}
	}
	HASH_FREE_ALL(restore->waiting, free);
}

static void put_value(struct restore *restore, struct difference *difference)
{
	if (difference->wanted)
		replay(restore, difference->wanted);
}

static void put_xattr(struct restore *restore, struct difference *difference)
{
	const struct vfs_inode *inode = subject_of(restore, difference->key);
	if (inode && inode->attr.st_nlink)
		put_value(restore, difference);
}

/* The journal also has inodes that no name leads to: those that were open when their last name went. */
static void drop_if_nameless(struct restore *restore, struct difference *difference)
{
	struct vfs_inode *inode = subject_of(restore, difference->key);
	struct vfs_node *dir = node_of_folder(inode);
	if (dir && dir->detached) {
		remove_tree_of(dir);
		restore->is_inexact = true;
	} else if (inode && !inode->aliases && !inode->lower_link) {
		inode_free(inode);
	} else if (inode) {
		inode_refresh(inode);
	}
}

static size_t depth_of(const struct vfs_node *node)
{
	size_t depth = 0;
	for (; !vfs_is_mount_root(node); node = node->parent)
		depth++;
	return depth;
}

static int shallow_first(const void *a, const void *b)
{
	size_t first = depth_of(*(struct vfs_node *const *)a),
	       second = depth_of(*(struct vfs_node *const *)b);
	return (first > second) - (first < second);
}

/* The way to a mount stays, though the snapshot lacks it. That is the first change of the new epoch. */
static int keep_pinned(struct restore *restore, struct vfs_node *node)
{
	struct vfs_inode *inode = node->inode;
	bool is_root = vfs_is_mount_root(node);
	if (!inode || (!inode->is_ending && (is_root || node->stored)) ||
	    (inode->is_ending && revert_folder(node)))
		return 0;
	restore->is_inexact |= !inode->is_ending;
	if (inode->is_ending)
		inode->attr.st_nlink = 2;
	inode->is_ending = false;
	if (is_root) {
		journal_layer(inode->layer);
		journal_whole_inode(inode);
		return 0;
	}
	int err = copy_up(node->parent, true);
	if (err)
		return err;
	node_set_stored(node, true, inode->origin);
	node->parent->attr->st_nlink += vfs_is_dir(node) && node->parent->attr->st_nlink >= 2;
	journal_inode(node->parent->inode);
	journal_whole_inode(inode);
	journal_name(node->parent, node->name);
	return 0;
}

static int keep_ways_to_mounts(struct restore *restore)
{
	if (restore->pinned_count)
		qsort(restore->pinned, restore->pinned_count, sizeof(struct vfs_node *), shallow_first);
	int err = 0;
	for (size_t i = 0; i < restore->pinned_count; i++)
		err = keep_pinned(restore, restore->pinned[i]) ?: err;
	free(TAKE(restore->pinned));
	return err;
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
