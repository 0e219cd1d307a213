/* Emptying the layers, such as /tmp, that are in a kept store only so that its snapshots have them. */
#include "vfs/journal.h"

static int forget_name(struct store *store, struct vfs_node *node)
{
	int err = store_begin(store, true);
	if (err)
		return err;
	struct vfs_inode *inode = node->inode;
	node_take_out(node);
	journal_name(node->parent, node->name);
	/* A file with several names stays until the last has gone. */
	bool was_last = inode && (vfs_is_dir(node) || inode->attr.st_nlink <= 1);
	if (was_last)
		journal_end_of_xattrs(inode);
	if (inode) {
		inode->attr.st_nlink = was_last ? 0 : inode->attr.st_nlink - 1;
		journal_inode(inode);
	}
	store_commit(store);
	if (was_last)
		inode_remove_file(inode);
	return 0;
}

static int forget_names(struct layer *layer)
{
	AUTO_FREE struct vfs_node **nodes = NULL;
	size_t count = 0;
	APPEND(nodes, count) = layer->mount->root;
	for (size_t i = 0; i < count; i++)
		FOR_EACH_CHILD(child, nodes[i])
			if (child->stored && !(child->inode && child->inode->generated))
				APPEND(nodes, count) = child;
	int err = 0;
	while (!err && --count)
		err = forget_name(layer->store, nodes[count]);
	return err;
}

/* What is left of a copy is its names on the host, which were never stored. */
static int forget_lower_link(struct layer *layer, struct lower_link *link)
{
	int err = store_begin(layer->store, true);
	if (err)
		return err;
	struct vfs_inode *inode = link->inode;
	struct lower_link unused = {.key = link->key};
	journal_lower_link(layer, &unused);
	if (inode) {
		journal_end_of_xattrs(inode);
		inode->attr.st_nlink = 0;
		journal_inode(inode);
	}
	store_commit(layer->store);
	if (inode)
		inode_remove_file(inode);
	lower_link_drop(layer, link);
	return 0;
}

static int empty_layer(struct layer *layer)
{
	struct vfs_inode *top = layer->mount->root->inode;
	int err = forget_names(layer);
	while (!err && layer->lower_links)
		err = forget_lower_link(layer, layer->lower_links);
	if (err || (top->attr.st_nlink == 2 && !top->xattrs))
		return err;
	journal_end_of_xattrs(top);
	while (top->xattrs)
		inode_put_xattr(top, top->xattrs->name, NULL);
	top->attr.st_nlink = 2;
	journal_inode(top);
	store_commit(layer->store);
	return 0;
}

int store_empty_temporary_layers(struct store *store)
{
	int err = 0;
	struct layer *layer;
	LL_FOREACH(store->layers, layer)
		if (!err && layer->is_temporary && layer->mount->root->inode)
			err = empty_layer(layer);
	return err;
}
