/* The inodes of a restore: which stay, which end, and which take the place of another. */
#include <sys/inotify.h>

#include "vfs/quota.h"
#include "vfs/restore/restore.h"
#include "vfs/watch.h"

void mark_if_ending(struct restore *restore, struct difference *difference)
{
	struct vfs_inode *inode = restore_subject_of(restore, difference->key);
	if (!inode)
		return;
	struct inode_record wanted =
		difference->wanted ? record_as_inode(difference->wanted) : (struct inode_record){0};
	bool has_other_body = S_ISREG(wanted.mode) && wanted.body.epoch != inode->epoch;
	inode->is_ending = inode->attr.st_nlink ? !wanted.has_names || has_other_body : wanted.has_names;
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

void restore_rebind(struct vfs_node *node, struct vfs_inode *inode)
{
	if (node->inode && node->inode->is_ending)
		retire(node->inode);
	if (node->inode)
		inode_unbind(node);
	if (inode)
		inode_bind(node, inode);
}

void restore_layer(struct restore *restore, struct difference *difference)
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
		restore_rebind(layer->mount->root, inode_new(layer, id));
	else
		restore_replay(restore, difference->wanted);
}

bool revert_folder(struct vfs_node *dir)
{
	bool is_root = vfs_is_mount_root(dir);
	if (!is_root && (dir->detached || !node_is_at(dir, dir->inode->origin) || !host_has_folder(dir)))
		return false;
	if (is_root && !*dir->inode->layer->host_path && dir->inode->layer->in_use)
		return false;
	struct vfs_node *child, *next;
	HASH_ITER(hh, dir->children, child, next)
		if (child->inode && child->inode->generated)
			remove_tree_of(child);
	restore_rebind(dir, NULL);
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
			restore_rebind(alias, successor);
			continue;
		}
		node_take_out(alias);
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
		restore_replay(restore, wanted);
	struct vfs_inode *successor = wanted ? restore_subject_of(restore, wanted) : NULL;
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
	restore_replay(restore, wanted);
	bool is_same_origin =
		origin && inode->origin ? streq(origin, inode->origin) : origin == inode->origin;
	if (node_of_folder(inode) && !is_same_origin)
		forget_host_names(inode->aliases);
}

void restore_inode(struct restore *restore, struct difference *difference)
{
	const struct record *wanted = difference->wanted;
	struct vfs_inode *inode = restore_subject_of(restore, difference->key);
	if (inode && inode->is_ending && !S_ISDIR(inode->attr.st_mode)) {
		replace_file(restore, inode, wanted);
		return;
	}
	if (inode && inode->is_ending) {
		end_folder(restore, inode);
		inode = restore_subject_of(restore, difference->key);
	}
	if (wanted && !inode)
		restore_replay(restore, wanted);
	else if (wanted && record_as_inode(wanted).has_names)
		update_inode(restore, inode, wanted);
}

void drop_if_nameless(struct restore *restore, struct difference *difference)
{
	struct vfs_inode *inode = restore_subject_of(restore, difference->key);
	struct vfs_node *dir = node_of_folder(inode);
	if (dir && dir->detached) {
		remove_tree_of(dir);
		restore->is_inexact = true;
	} else if (inode && !inode->aliases && !inode->lower_link) {
		inode_free(inode);
	} else if (inode) {
		bool is_back = inode->has_file && !inode->file.inode;
		inode_refresh(inode);
		if (is_back)
			quota_note_restored(restore->vfs, (uint64_t)inode->attr.st_blocks * 512);
	}
}
