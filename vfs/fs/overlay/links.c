/*
 * A lower file with several names stays one file. Its other names are not known when it is copied up by one,
 * so each is tied to the copy when it is looked up, by its inode number and time.
 */
#include "base/sort.h"
#include "vfs/fs/overlay/parts.h"
#include "vfs/store/commit.h"

static struct short_text link_key_of(const struct vfs_node *node)
{
	return host_link_key(node->own_attr.st_ino, node->own_attr.st_mtim);
}

static nlink_t links_left(const struct vfs_node *node, const struct host_link *link)
{
	const nlink_t links = link->host_links ?: node->host_links;
	return links - MIN(link->names_removed, links);
}

/* Whatever its count of names is now: an apply of one of them lowers that. */
void links_consult(struct vfs_node *node)
{
	const struct layer *layer = layer_of(node->mount);
	if (node->is_upper || !node->host_mode || S_ISDIR(node->host_mode) ||
	    !(node->inode || (layer && layer->links)))
		return;
	const struct host_link *link = layer ? host_link_find(layer, link_key_of(node).text) : NULL;
	struct inode *copy = link ? link->inode : NULL;
	if (node->inode && node->inode->record != copy && !vfs_is_mount_root(node))
		node_detach(node);
	else if (copy && !((copy->attr.st_mode ^ node->host_mode) & S_IFMT))
		node_bind(node, copy);
	else if (link)
		node->own_attr.st_nlink = MAX(links_left(node, link), !node->detached);
}

static struct host_link link_of(const struct vfs_node *node)
{
	const struct host_link *known = host_link_find(layer_of(node->mount), link_key_of(node).text);
	return known ? *known : (struct host_link){link_key_of(node), .host_links = node->host_links};
}

void links_note_removal(struct vfs_node *node)
{
	if (node->host_links < 2 || vfs_is_dir(node)) {
		node->own_attr.st_nlink = 0;
		return;
	}
	struct host_link link = link_of(node);
	link.names_removed++;
	host_link_set(node->mount->store, layer_of(node->mount), &link);
	node->own_attr.st_nlink = links_left(node, &link);
}

void links_note_copy(struct vfs_node *node, struct inode *copy)
{
	if (node->host_links < 2 || vfs_is_dir(node) || !copy->attr.st_nlink || !layer_of(node->mount))
		return;
	struct host_link link = link_of(node);
	link.inode = copy;
	host_link_set(node->mount->store, layer_of(node->mount), &link);
}

typedef int name_visitor(struct vfs_node *node);

/* Each name at or below `top` that shows a copy of one of these files without being in the change tree. */
static int visit_other_names(struct vfs_node *top, const ino_t *numbers, size_t number_count,
			     name_visitor *visit)
{
	AUTO_FREE struct vfs_node **nodes = NULL;
	size_t count = 0;
	int err = 0;
	if (number_count)
		APPEND(nodes, count) = top;
	while (count && !err) {
		struct vfs_node *node = nodes[--count];
		struct vfs_listing listing = {0};
		if (node && vfs_is_dir(node))
			node->mount->ops->list(node, &listing);
		FOR_EACH_LISTED(entry, &listing)
			if (entry->d_type == DT_DIR ||
			    bsearch(&entry->d_ino, numbers, number_count, sizeof(*numbers), compare_inodes))
				APPEND(nodes, count) = overlay_child(node, entry->d_name);
		buffer_free(&listing.entries);
		err = node && node->inode && !node->is_upper && !vfs_is_dir(node) ? visit(node) : 0;
	}
	return err;
}

static int store_name(struct vfs_node *node)
{
	return copy_up(node, COPY_TO_CHANGE);
}

int links_store_names(struct vfs_mount *mount)
{
	AUTO_FREE ino_t *numbers = NULL;
	const size_t count = layer_find_linked_files(layer_of(mount), false, &numbers);
	return visit_other_names(mount->root, numbers, count, store_name);
}

static int part_from_copy(struct vfs_node *node)
{
	struct inode *copy = node_record(node);
	node_detach(node);
	if (!copy->link)
		return 0;
	host_link_drop(node->mount->store, layer_of(node->mount), copy->link);
	copy->attr.st_ino = record_own_number(node->mount, copy);
	copy->attr.st_nlink = copy->references;
	inode_changed(node->mount->store, copy);
	return 0;
}

void links_part_below(struct vfs_mount *mount, const char *path)
{
	AUTO_FREE ino_t *numbers = NULL;
	const size_t count = layer_find_linked_files(layer_of(mount), true, &numbers);
	const char *name = path_last_name(path);
	AUTO_FREE char *above = xstrndup(path, name - path - 1);
	if (count)
		visit_other_names(overlay_child(lower_folder_node(mount, above), name), numbers, count,
				  part_from_copy);
}

static bool is_nameless_copy(const struct host_link *link)
{
	return link->inode && link->inode->references == 1;
}

void links_keep_nameless_copies(struct vfs_mount *mount)
{
	struct layer *layer = layer_of(mount);
	const struct host_link *link =
		layer && overlay_of(mount)->may_have_nameless_copy ? layer->links : NULL;
	overlay_of(mount)->may_have_nameless_copy = false;
	while (link && !is_nameless_copy(link))
		link = link->hh.next;
	if (!link || !overlay_is_reviewed(mount) || links_store_names(mount) ||
	    store_begin(mount->store, true))
		return;
	/* Their other names are outside the mount. */
	for (; link; link = link->hh.next)
		if (is_nameless_copy(link))
			host_link_set(mount->store, layer,
				      &(struct host_link){link->key, link->names_removed, link->host_links,
							  .inode = NULL});
	store_commit(mount->store);
}
