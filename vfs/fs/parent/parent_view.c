/* Using the parent's VFS with the rights of the task that asked for the child. */
#include <linux/openat2.h>

#include "vfs/fs/parent/parent.h"

void parent_view_open_to(struct parent_view *parent_view, struct vfs *child, struct vfs_node *root,
			 const struct vfs_user *user)
{
	parent_view->vfs = root->mount->vfs;
	parent_view->root = vfs_ref(root);
	parent_view->user = *user;
	parent_view->user.caller = NULL;
	gid_t *groups = xresize(NULL, user->group_count + 1, sizeof(gid_t));
	for (size_t i = 0; i < user->group_count; i++)
		groups[i] = user->groups[i];
	parent_view->user.groups = groups;
	parent_view->child = child;
	child->lower_data = parent_view;
	child->lower_vfs = parent_view->vfs;
	child->lower = &parent_lower;
	LL_APPEND(parent_view->vfs->upper_vfss, child);
}

void parent_view_close(struct parent_view *parent_view)
{
	LL_DELETE(parent_view->vfs->upper_vfss, parent_view->child);
	vfs_unref(parent_view->root);
	free((gid_t *)parent_view->user.groups);
}

bool child_may_see(const struct vfs_node *node)
{
	const struct vfs_mount *mount = node->mount;
	return (mount->lower || mount->store) && !mount->allows_devices;
}

int parent_view_find(struct parent_view *parent_view, const char *path, struct vfs_node **node)
{
	struct vfs_walk walk = {.user = &parent_view->user,
				.root = parent_view->root,
				.start = parent_view->root,
				.resolve = RESOLVE_NO_SYMLINKS};
	const bool met_hidden = current_request.met_hidden;
	int err = vfs_walk(&walk, path, true, node);
	current_request.met_hidden = met_hidden;
	return err ?: child_may_see(*node) ? 0 : -EMEDIUMTYPE;
}

int parent_view_look_up(struct parent_view *parent_view, struct vfs_node *dir, const char *name,
			struct vfs_node **node)
{
	if (!vfs_is_dir(dir) || is_dot_or_dot_dot(name))
		return -ENOENT;
	struct vfs *vfs = parent_view->vfs;
	/* What is hidden from the parent is, to the child, just not there. */
	const bool met_hidden = current_request.met_hidden;
	current_request.met_hidden = false;
	vfs->lookups_for_upper++;
	int err = vfs_permission(dir, &parent_view->user, X_OK) ?: vfs_lookup(dir, name, node);
	vfs->lookups_for_upper--;
	if (err == -ENOENT && current_request.met_hidden && parent_view->on_hidden)
		parent_view->on_hidden(parent_view, dir, name);
	current_request.met_hidden = met_hidden;
	return err ?: child_may_see(*node) ? 0 : -ENOENT;
}

int parent_view_open(struct parent_view *parent_view, struct vfs_node *node, int flags,
		     struct vfs_opened *opened)
{
	if (vfs_type(node) != S_IFREG)
		return -ENXIO;
	if (parent_view->screen && !parent_view->screen(parent_view, node))
		return -EACCES;
	return vfs_may_open(node, &parent_view->user, flags) ?: vfs_open(node, flags, opened);
}

int parent_view_visit(struct parent_view *parent_view, struct vfs_node *dir, entry_visitor *visit,
		      void *context)
{
	struct vfs_listing listing = {0};
	int err = vfs_is_dir(dir) ? vfs_permission(dir, &parent_view->user, R_OK) : -ENOTDIR;
	err = err ?: vfs_list(dir, &listing);
	FOR_EACH_LISTED(entry, &listing)
		err = err ?: is_dot_or_dot_dot(entry->d_name) ? 0 : visit(entry, context);
	buffer_free(&listing.entries);
	return err;
}

static int open_for_git(void *parent_view, const char *path, struct stat *st, char **real)
{
	struct vfs_node *node;
	struct vfs_opened opened;
	int err = parent_view_find(parent_view, path, &node) ?: vfs_stat(node, st);
	err = err ?: vfs_is_dir(node) ? -EISDIR : parent_view_open(parent_view, node, O_RDONLY, &opened);
	/* An index has just been merged. */
	if (err == -ESTALE)
		err = parent_view_find(parent_view, path, &node)
			      ?: parent_view_open(parent_view, node, O_RDONLY, &opened);
	if (err)
		return err;
	vfs_stat(node, st);
	if (real)
		*real = path_normalize(path);
	return opened.fd;
}

static int add_name(const struct dirent64 *entry, void *names)
{
	strings_add(names, entry->d_name);
	return 0;
}

static int list_for_git(void *parent_view, const char *folder, struct strings *names)
{
	struct vfs_node *dir;
	return parent_view_find(parent_view, folder, &dir)
		       ?: parent_view_visit(parent_view, dir, add_name, names);
}

struct git_source parent_view_source(struct parent_view *parent_view)
{
	return (struct git_source){open_for_git, list_for_git, parent_view};
}

struct vfs_parent parent_view_name(struct vfs_node *dir, const char *name)
{
	struct vfs_parent parent = {.dir = dir};
	memcpy(parent.name, name, MIN(strlen(name), NAME_MAX + 1));
	return parent;
}

bool parent_path_of(const struct vfs *vfs, const char *path, struct buffer *out)
{
	const struct vfs_mount *mount, *deepest = NULL;
	DL_FOREACH(vfs->mounts, mount)
		if (mount->path && path_below(path, mount->path) &&
		    (!deepest || strlen(mount->path) >= strlen(deepest->path)))
			deepest = mount;
	if (!deepest || !is_stacked(deepest))
		return false;
	/* Where the top is now: the parent may have moved it. */
	AUTO_BUFFER struct buffer top = {0};
	vfs_path(deepest->root->lower_node, &top);
	AUTO_FREE char *joined = path_join(top.data, path_below(path, deepest->path));
	buffer_add_text(out, joined);
	return true;
}
