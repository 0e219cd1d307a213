/* What an apply does to the sandbox itself, so that it looks the same inside before, during and after. */
#include "base/message.h"
#include "vfs/apply.h"
#include "vfs/journal.h"

static int copy_up_contents(struct vfs_node *dir)
{
	AUTO_STRINGS struct strings names = {0};
	int err = diff_list(dir, &names);
	for (size_t i = 0; !err && i < names.count; i++) {
		struct vfs_node *node;
		err = diff_lookup(dir, names.items[i], &node) ?: node ? copy_up(node, true) : 0;
	}
	return err;
}

/* Adds each folder that no longer needs its origin to `moved`. */
static int copy_up_moved_folders(struct layer *layer, struct vfs_node ***moved, size_t *moved_count)
{
	AUTO_FREE struct vfs_node **folders = NULL;
	size_t count = 0;
	if (vfs_is_dir(layer->mount->root))
		APPEND(folders, count) = layer->mount->root;
	while (count) {
		struct vfs_node *dir = folders[--count];
		AUTO_BUFFER struct buffer path = {0};
		if (dir->inode->origin)
			node_path_from(layer->mount->root, dir, &path);
		if (dir->inode->origin && !is_in_place(dir, path.data)) {
			int err = copy_up_contents(dir);
			if (err)
				return report_errno(err, "%s%s", layer->host_path, dir->inode->origin);
			APPEND(*moved, *moved_count) = dir;
		}
		FOR_EACH_CHILD(child, dir)
			if (child->stored && vfs_is_dir(child))
				APPEND(folders, count) = child;
	}
	return 0;
}

static int detach(struct store *store, struct vfs_node **moved, size_t count)
{
	int err = count ? store_sync_contents(store) : 0;
	for (size_t i = 0; !err && i < count; i++) {
		err = store_begin(store, false);
		if (err)
			break;
		free(TAKE(moved[i]->inode->origin));
		node_close_fd(moved[i]);
		journal_inode(moved[i]->inode);
		store_commit(store);
	}
	/* Also for what the diff has stored: the other names of files that the guest changed. */
	err = err ?: store_sync(store);
	return err ? report_errno(err, "%s", store->files_path) : 0;
}

int apply_detach_moved_folders(struct diff *diff, struct store *store)
{
	/* Another process has it, and has done this. */
	if (store->read_only)
		return 0;
	AUTO_FREE struct vfs_node **moved = NULL;
	size_t count = 0;
	int err = 0;
	const struct diff_tree *tree;
	LL_FOREACH(diff->trees, tree)
		err = err ?: copy_up_moved_folders(tree->layer, &moved, &count);
	return err ?: detach(store, moved, count);
}

int apply_detach_in_projects(struct store *store, size_t *count)
{
	AUTO_FREE struct vfs_node **moved = NULL;
	*count = 0;
	int err = 0;
	struct layer *layer;
	LL_FOREACH(store->layers, layer)
		if (!err && layer->role != LAYER_PRIVATE && layer->mount->host && layer->mount->root->inode)
			err = copy_up_moved_folders(layer, &moved, count);
	return err ?: detach(store, moved, *count);
}

void apply_note_written(const struct change *change, const struct stat *written)
{
	struct layer *layer = change->tree->layer;
	layer_note_applied(layer, change_relative_path(change), written);
	if (layer->store->on_applied)
		layer->store->on_applied(layer, change_relative_path(change));
}

void layer_note_applied(struct layer *layer, const char *origin, const struct stat *written)
{
	struct baseline *baseline = baseline_find(layer, origin, written);
	if (written)
		baseline_set(baseline, written);
	else if (baseline)
		baseline_drop(layer, baseline);
}

/* Holds the stored names that lead to a change which the host does not have. */
static void pin_way_to(const struct change *change, struct vfs_node ***pinned, size_t *count)
{
	AUTO_FREE char *names = xstrdup(change_relative_path(change));
	struct vfs_node *dir = change->tree->layer->mount->root;
	char *rest;
	for (char *name = strtok_r(names, "/", &rest); name && vfs_is_dir(dir);
	     name = strtok_r(NULL, "/", &rest)) {
		struct vfs_node *node = node_child(dir, name);
		/* Its folder hides the host's for now, but is about to let it show. */
		if (!node || !node->stored)
			node_set_stored(node = node_add(dir, name), true, true);
		if (!node->holds && vfs_hold(node) == 0)
			APPEND(*pinned, *count) = node;
		dir = node;
	}
}

static void forget_tree(struct vfs_node *top)
{
	AUTO_FREE struct vfs_node **nodes = NULL;
	size_t count = 0;
	APPEND(nodes, count) = top;
	while (count) {
		struct vfs_node *node = nodes[--count];
		FOR_EACH_CHILD(child, node)
			APPEND(nodes, count) = child;
		if (node->stored && node->inode && !vfs_is_dir(node) && node->attr->st_nlink > 1)
			node->attr->st_nlink--;
		node_set_stored(node, false, false);
		node_detach(node);
	}
}

/* Where the host has the folder too, lays ours over it with only what is held. */
static void forget_unpinned(struct vfs_node *dir, struct buffer *path)
{
	if (!vfs_is_dir(dir))
		return;
	AUTO_CLOSE int host_fd = host_open_origin(dir->mount, buffer_text(path));
	struct stat st;
	if (host_fd < 0 || fstat(host_fd, &st) || !S_ISDIR(st.st_mode))
		return;
	dir->inode->origin = dir->inode->origin ?: xstrdup(path->data);
	struct vfs_node *child, *next;
	HASH_ITER(hh, dir->children, child, next) {
		if (child->holds)
			child->covers_lower = !vfs_type(child) ||
					      fstatat(host_fd, child->name, &st, AT_SYMLINK_NOFOLLOW) == 0;
		else
			forget_tree(child);
	}
	close_fd(&host_fd);
	size_t length = path->length;
	HASH_ITER(hh, dir->children, child, next) {
		buffer_printf(path, "/%s", child->name);
		forget_unpinned(child, path);
		buffer_set_length(path, length);
	}
}

/* Whether the guest's view of this host path is still the sandbox's own. */
static bool is_covered(struct vfs_node *root, const char *relative_path)
{
	AUTO_FREE char *path = xstrdup(relative_path);
	struct vfs_node *node = root;
	for (char *end = path; *end;) {
		*end = '\0';
		if (!vfs_is_dir(node) || !is_in_place(node, path))
			return true;
		*end = '/';
		char *name = end + 1;
		end = strchrnul(name, '/');
		AUTO_FREE char *copy = xstrndup(name, end - name);
		node = node_child(node, copy);
		if (!node || !node->stored)
			return false;
	}
	return true;
}

static void forget_applied(struct layer *layer)
{
	AUTO_BUFFER struct buffer path = {0};
	forget_unpinned(layer->mount->root, &path);
	struct baseline *baseline, *next;
	HASH_ITER(hh, layer->baselines, baseline, next)
		if (!is_covered(layer->mount->root, baseline->path))
			baseline_drop(layer, baseline);
	while (layer->lower_links)
		lower_link_drop(layer, layer->lower_links);
}

int apply_settle(struct diff *diff, struct store *store)
{
	if (!diff->trees)
		return 0;
	AUTO_FREE struct vfs_node **pinned = NULL;
	size_t count = 0;
	for (size_t i = 0; i < diff->count; i++)
		if (!diff->changes[i].selected && diff->changes[i].tree->layer->role == LAYER_PROJECT)
			pin_way_to(&diff->changes[i], &pinned, &count);
	/* A root file system forgets nothing: the host has no place for its owners and set-id bits. */
	const struct diff_tree *tree;
	LL_FOREACH(diff->trees, tree)
		if (tree->layer->role == LAYER_PROJECT)
			forget_applied(tree->layer);
	while (count)
		vfs_release(pinned[--count]);
	vfs_tidy(diff->trees->host->vfs);
	return journal_compact(store) ?: store_sweep(store);
}
