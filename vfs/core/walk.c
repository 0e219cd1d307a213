/*
 * Path resolution. The host kernel never sees more than one name of a guest's path, and neither ".." nor a
 * link is ever left to it: both are resolved here, in the guest's tree.
 */
#include <linux/openat2.h>

#include "vfs/core/cache_ops.h"
#include "vfs/core/node.h"

#define SCOPED (RESOLVE_BENEATH | RESOLVE_IN_ROOT)

int vfs_lookup(struct vfs_node *dir, const char *name, struct vfs_node **node)
{
	if (dir->removed)
		return -ENOENT;
	if (strlen(name) > NAME_MAX)
		return -ENAMETOOLONG;
	struct vfs_node *child = node_child(dir, name);
	if (child && child->leads_to_mount) {
		while (child->mounted)
			child = child->mounted;
	} else {
		int err = dir->mount->ops->lookup(dir, name, &child) ?: vfs_type(child) ? 0 : -ENOENT;
		if (err == -ENOENT)
			TELL_CACHE(dir->mount->vfs, lookup, dir, name, NULL);
		if (err)
			return err;
	}
	TELL_CACHE(dir->mount->vfs, lookup, dir, name, child);
	*node = child;
	return 0;
}

static int move_to(const struct vfs_walk *walk, struct vfs_node **current, struct vfs_node *next)
{
	if ((walk->resolve & RESOLVE_NO_XDEV) && next->mount != (*current)->mount)
		return -EXDEV;
	*current = next;
	return 0;
}

static struct vfs_node *top_of(const struct vfs_walk *walk)
{
	return walk->resolve & SCOPED ? walk->start : walk->root;
}

static int look_up_last(const struct vfs_walk *walk, const struct vfs_parent *parent, struct vfs_node **node)
{
	struct vfs_node *dir = parent->dir, *next = dir;
	if (!is_dot_or_dot_dot(parent->name)) {
		int err = vfs_lookup(dir, parent->name, &next);
		if (err)
			return err;
	} else if (parent->name[1] && dir == top_of(walk)) {
		if (walk->resolve & RESOLVE_BENEATH)
			return -EXDEV;
	} else if (parent->name[1] && dir->parent) {
		next = dir->parent;
	}
	*node = dir;
	return move_to(walk, node, next);
}

static int walk_to_parent(struct vfs_walk *walk, struct vfs_node *dir, const char *path,
			  struct vfs_parent *parent);

/* Replaces `parent` with that of the link's target. A magic link gives the target itself, in `*jump`. */
static int enter_link(struct vfs_walk *walk, struct vfs_node *link, struct vfs_parent *parent,
		      struct vfs_node **jump)
{
	if (++walk->links_followed > VFS_MAX_SYMLINKS || (walk->resolve & RESOLVE_NO_SYMLINKS))
		return -ELOOP;
	if (link->is_magic_link) {
		if (walk->resolve & RESOLVE_NO_MAGICLINKS)
			return -ELOOP;
		if (walk->resolve & (SCOPED | RESOLVE_NO_XDEV))
			return -EXDEV;
		return link->mount->ops->follow_magic_link(link, jump);
	}
	char target[PATH_MAX];
	bool trailing_slash = parent->trailing_slash;
	int err =
		vfs_read_link(link, walk->user, target) ?: walk_to_parent(walk, parent->dir, target, parent);
	parent->trailing_slash |= trailing_slash;
	return err;
}

/* `*missing` tells that it was the very last name, not a folder on the way, that gave ENOENT. */
static int finish_walk(struct vfs_walk *walk, struct vfs_parent *parent, bool follow, bool creating,
		       struct vfs_node **node, bool *missing)
{
	*missing = false;
	for (;;) {
		if (creating && parent->trailing_slash && !is_dot_or_dot_dot(parent->name))
			return -EISDIR;
		int err = look_up_last(walk, parent, node);
		if (err) {
			*missing = err == -ENOENT;
			return err;
		}
		if (vfs_type(*node) != S_IFLNK || !(follow || parent->trailing_slash))
			break;
		struct vfs_node *jump = NULL;
		err = enter_link(walk, *node, parent, &jump);
		if (err)
			return err;
		if (jump) {
			*node = jump;
			break;
		}
	}
	return parent->trailing_slash && !vfs_is_dir(*node) ? -ENOTDIR : 0;
}

static int walk_to_parent(struct vfs_walk *walk, struct vfs_node *dir, const char *path,
			  struct vfs_parent *parent)
{
	if (!*path)
		return -ENOENT;
	if (*path == '/') {
		if (walk->resolve & RESOLVE_BENEATH)
			return -EXDEV;
		if (walk->links_followed && (walk->resolve & RESOLVE_NO_XDEV) &&
		    dir->mount != top_of(walk)->mount)
			return -EXDEV;
		dir = top_of(walk);
		path += strspn(path, "/");
	}
	parent->is_root = !*path;
	if (parent->is_root)
		path = ".";
	for (;;) {
		if (!vfs_is_dir(dir))
			return -ENOTDIR;
		walk->last_dir = dir;
		int err = parent->is_root ? 0 : vfs_permission(dir, walk->user, X_OK);
		if (err)
			return err;
		size_t length = strchrnul(path, '/') - path;
		*(char *)mempcpy(parent->name, path, MIN(length, NAME_MAX + 1)) = '\0';
		parent->dir = dir;
		path += length;
		parent->trailing_slash = *path == '/';
		while (*path == '/')
			path++;
		if (!*path)
			return 0;
		bool missing;
		err = finish_walk(walk, parent, true, false, &dir, &missing);
		if (err)
			return err;
		parent->is_root = false;
	}
}

int vfs_walk_to_parent(struct vfs_walk *walk, const char *path, struct vfs_parent *parent)
{
	return walk_to_parent(walk, walk->start, path, parent);
}

int vfs_walk(struct vfs_walk *walk, const char *path, bool follow_last, struct vfs_node **node)
{
	struct vfs_parent parent;
	bool missing;
	return vfs_walk_to_parent(walk, path, &parent)
		       ?: finish_walk(walk, &parent, follow_last, false, node, &missing);
}

int vfs_walk_to_create(struct vfs_walk *walk, const char *path, bool follow_last, struct vfs_parent *parent,
		       struct vfs_node **node)
{
	bool missing = false;
	int err = vfs_walk_to_parent(walk, path, parent)
			  ?: finish_walk(walk, parent, follow_last, true, node, &missing);
	if (!missing)
		return err;
	*node = NULL;
	return 0;
}
