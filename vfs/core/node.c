/* The life of nodes and of the host descriptors that they cache. */
#include "vfs/core/node.h"

#include "base/pool.h"
#include "vfs/core/cache_ops.h"

static struct pool node_pool = {.item_size = sizeof(struct vfs_node)};

static void doom_if_unused(struct vfs_node *node)
{
	if (node->references || !node->detached || node->doomed)
		return;
	node->doomed = true;
	LL_PREPEND2(node->mount->vfs->doomed, node, next_doomed);
}

struct vfs_node *vfs_ref(struct vfs_node *node)
{
	if (node)
		node->references++;
	return node;
}

void vfs_unref(struct vfs_node *node)
{
	if (!node)
		return;
	node->references--;
	doom_if_unused(node);
}

static void free_name(struct vfs_node *node)
{
	if (node->name != node->short_name)
		free(node->name);
}

void node_set_name(struct vfs_node *node, const char *name)
{
	const size_t size = strlen(name) + 1;
	char *copy = size <= sizeof(node->short_name) ? memmove(node->short_name, name, size) : xstrdup(name);
	free_name(node);
	node->name = copy;
}

struct vfs_node *node_new(struct vfs_mount *mount, struct vfs_node *parent, const char *name)
{
	struct vfs_node *node = pool_take(&node_pool);
	node->mount = mount;
	node->parent = vfs_ref(parent);
	node_set_name(node, name);
	node->attr = &node->own_attr;
	node->fd = -1;
	node->detached = true;
	DL_APPEND(mount->vfs->nodes, node);
	mount->vfs->node_count++;
	doom_if_unused(node);
	return node;
}

struct vfs_node *node_child(const struct vfs_node *dir, const char *name)
{
	struct vfs_node *child;
	HASH_FIND_STR(dir->children, name, child);
	return child;
}

static void enter_in_parent(struct vfs_node *node)
{
	struct vfs_node *previous = node_child(node->parent, node->name);
	if (previous)
		node_detach(previous);
	TELL_CACHE(node->mount->vfs, forget_name, node->parent, node->name);
	HASH_ADD_KEYPTR(hh, node->parent->children, node->name, strlen(node->name), node);
	node->detached = false;
}

struct vfs_node *node_add(struct vfs_node *dir, const char *name)
{
	struct vfs_node *node = node_new(dir->mount, dir, name);
	enter_in_parent(node);
	return node;
}

void node_detach(struct vfs_node *node)
{
	if (node->detached)
		return;
	TELL_CACHE(node->mount->vfs, forget, node);
	HASH_DEL(node->parent->children, node);
	node->detached = true;
	doom_if_unused(node);
}

void node_attach(struct vfs_node *node, struct vfs_node *dir, const char *name)
{
	node_detach(node);
	vfs_ref(dir);
	vfs_unref(node->parent);
	node->parent = dir;
	node_set_name(node, name);
	enter_in_parent(node);
}

void node_exchange(struct vfs_node *a, struct vfs_node *b)
{
	struct vfs_node *dir_of_a = a->parent;
	AUTO_FREE char *name_of_a = xstrdup(a->name);
	node_attach(a, b->parent, b->name);
	node_attach(b, dir_of_a, name_of_a);
}

bool node_is_within(const struct vfs_node *node, const struct vfs_node *ancestor)
{
	while (node && node != ancestor)
		node = node->parent;
	return node;
}

void node_path_from(const struct vfs_node *top, const struct vfs_node *node, struct buffer *out)
{
	size_t length = 0;
	for (const struct vfs_node *step = node; step != top && step->parent; step = step->parent)
		length += 1 + strlen(step->name);
	char *end = buffer_reserve(out, length) + length;
	for (const struct vfs_node *step = node; step != top && step->parent; step = step->parent) {
		size_t size = strlen(step->name);
		end -= size;
		memcpy(end, step->name, size); // NOLINT(bugprone-not-null-terminated-result)
		*--end = '/';
	}
	buffer_set_length(out, out->length + length);
}

void vfs_path(const struct vfs_node *node, struct buffer *out)
{
	if (node->parent)
		node_path_from(NULL, node, out);
	else
		buffer_add_text(out, node == node->mount->vfs->root ? "/" : node->name);
}

static void uncache_fd(struct vfs_node *node)
{
	struct vfs *vfs = node->mount->vfs;
	if (!node->fd_is_cached)
		return;
	DL_DELETE2(vfs->cached_fds, node, fd_prev, fd_next);
	vfs->cached_fd_count--;
	node->fd_is_cached = false;
}

void node_close_fd(struct vfs_node *node)
{
	const unsigned holds = node->holds;
	if (node->fd_is_cached)
		TELL_CACHE(node->mount->vfs, pin, node, false);
	if (node->holds > holds)
		return;
	uncache_fd(node);
	close_fd(&node->fd);
}

void node_drop_cached_fd(struct vfs_node *node)
{
	if (node->fd_is_cached)
		node_close_fd(node);
}

void node_cache_fd(struct vfs_node *node, int fd)
{
	struct vfs *vfs = node->mount->vfs;
	node->fd = fd;
	node->fd_is_cached = true;
	DL_APPEND2(vfs->cached_fds, node, fd_prev, fd_next);
	TELL_CACHE(vfs, pin, node, true);
	if (++vfs->cached_fd_count > VFS_MAX_CACHED_FOLDER_FDS)
		node_close_fd(vfs->cached_fds);
}

void node_touch_fd(struct vfs_node *node)
{
	struct vfs *vfs = node->mount->vfs;
	if (!node->fd_is_cached || !node->fd_next)
		return;
	DL_DELETE2(vfs->cached_fds, node, fd_prev, fd_next);
	DL_APPEND2(vfs->cached_fds, node, fd_prev, fd_next);
}

int vfs_hold(struct vfs_node *node)
{
	if (node->mount->ops->hold && !node->holds && !vfs_is_mount_root(node)) {
		int err = node->mount->ops->hold(node);
		if (err)
			return err;
		uncache_fd(node);
	}
	node->holds++;
	vfs_ref(node);
	return 0;
}

static void drop_unheld_fd(struct vfs_node *node)
{
	if (node->holds || node->fd < 0 || node->fd_is_cached || vfs_is_mount_root(node))
		return;
	if (vfs_is_dir(node))
		node_cache_fd(node, node->fd);
	else
		node_close_fd(node);
}

void vfs_release(struct vfs_node *node)
{
	if (!node)
		return;
	node->holds--;
	drop_unheld_fd(node);
	vfs_unref(node);
}

void vfs_borrow(struct vfs_node *node, int fd, struct file_id id)
{
	struct vfs *vfs = node->mount->vfs;
	if (node->fd >= 0 || !node->mount->ops->borrow) {
		close(fd);
		return;
	}
	node->mount->ops->borrow(node, fd, id);
	APPEND(vfs->borrowers, vfs->borrower_count) = node;
}

static void free_node(struct vfs_node *node)
{
	struct vfs *vfs = node->mount->vfs;
	if (node->mount->ops->forget)
		node->mount->ops->forget(node);
	node_close_fd(node);
	vfs_unref(node->lower_node);
	DL_DELETE(vfs->nodes, node);
	vfs->node_count--;
	free_name(node);
	free(node->link_target);
	free(node->data);
	pool_return(&node_pool, node);
}

static void free_doomed_nodes(struct vfs *vfs)
{
	while (vfs->doomed) {
		struct vfs_node *node = vfs->doomed;
		vfs->doomed = node->next_doomed;
		node->doomed = false;
		if (node->references || !node->detached)
			continue;
		vfs_unref(node->parent);
		free_node(node);
	}
}

static bool is_only_cached(const struct vfs_node *node)
{
	return !node->detached && !node->references && !node->leads_to_mount;
}

static void sweep_cache(struct vfs *vfs)
{
	/* A folder is referenced by its children, so each pass frees one more level. */
	for (int pass = 0; pass < 8; pass++) {
		struct vfs_node *node;
		DL_FOREACH(vfs->nodes, node)
			if (is_only_cached(node))
				node_detach(node);
		if (!vfs->doomed)
			break;
		free_doomed_nodes(vfs);
	}
	vfs->sweep_threshold = vfs->node_count + MAX(VFS_MAX_CACHED_NODES, vfs->node_count / 2);
}

void nodes_tidy(struct vfs *vfs)
{
	while (vfs->borrower_count)
		drop_unheld_fd(vfs->borrowers[--vfs->borrower_count]);
	free_doomed_nodes(vfs);
	if (vfs->node_count > vfs->sweep_threshold)
		sweep_cache(vfs);
}

void nodes_drop_cached(struct vfs *vfs)
{
	while (vfs->cached_fds)
		node_close_fd(vfs->cached_fds);
	pool_trim(&node_pool);
}

void nodes_destroy(struct vfs *vfs)
{
	struct vfs_node *node;
	DL_FOREACH(vfs->nodes, node)
		HASH_CLEAR(hh, node->children);
	while (vfs->nodes)
		free_node(vfs->nodes);
	free(vfs->borrowers);
}
