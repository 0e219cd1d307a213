/* The names of a restore: taking off those that differ, and putting the snapshot's in place. */
#include <sys/inotify.h>

#include "vfs/restore/restore.h"
#include "vfs/watch.h"

/* The names that are to be put in a folder which has no node yet. */
struct waiting_names {
	uint64_t folder_id;
	struct difference *first;
	UT_hash_handle hh;
};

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

bool node_is_at(const struct vfs_node *node, const char *origin)
{
	AUTO_BUFFER struct buffer path = {0};
	if (!origin || !host_relative_path(node->parent, &path))
		return false;
	buffer_printf(&path, "/%s", node->name);
	return streq(path.data, origin);
}

void remove_tree_of(struct vfs_node *top)
{
	AUTO_FREE struct vfs_node **nodes = NULL;
	size_t count = 0;
	APPEND(nodes, count) = top;
	while (count) {
		struct vfs_node *node = nodes[--count];
		FOR_EACH_CHILD(child, node)
			APPEND(nodes, count) = child;
		node_take_out(node);
		node->removed = vfs_is_dir(node);
		if (node->removed)
			node->attr->st_nlink = 0;
	}
}

void forget_host_names(struct vfs_node *dir)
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

void lift_name(struct restore *restore, struct difference *difference)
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
	if (vfs_is_dir(node) && node->inode->is_ending && node_is_at(node, node->inode->origin))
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

static struct waiting_names *waiting_for(const struct restore *restore, uint64_t folder_id)
{
	struct waiting_names *waiting;
	HASH_FIND(hh, restore->waiting, &folder_id, sizeof(folder_id), waiting);
	return waiting;
}

void queue_name(struct restore *restore, struct difference *difference)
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
			       : vfs_is_dir(node) && !node->inode && node_is_at(node, inode->origin);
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
		if (previous->inode != inode && !node_is_at(previous, inode->origin))
			forget_host_names(previous);
		if (previous->inode != inode)
			restore_rebind(previous, inode);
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
	restore_replay(restore, difference->wanted);
	const struct vfs_node *node = node_child(dir, wanted->name);
	if (node && vfs_type(node))
		watch_notify_name(dir, wanted->name, node, IN_CREATE, 0);
}

void put_names(struct restore *restore)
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

int keep_ways_to_mounts(struct restore *restore)
{
	if (restore->pinned_count)
		qsort(restore->pinned, restore->pinned_count, sizeof(struct vfs_node *), shallow_first);
	int err = 0;
	for (size_t i = 0; i < restore->pinned_count; i++)
		err = keep_pinned(restore, restore->pinned[i]) ?: err;
	free(TAKE(restore->pinned));
	return err;
}
