/* Using the parent's VFS with the rights of the task that asked for the child. */
#include <linux/openat2.h>

#include "vfs/fs/parent/parent.h"

void lender_open_to(struct lender *lender, struct vfs *child, struct vfs_node *root,
		    const struct vfs_user *user)
{
	lender->vfs = root->mount->vfs;
	lender->root = vfs_ref(root);
	lender->user = *user;
	lender->user.caller = NULL;
	gid_t *groups = xresize(NULL, user->group_count + 1, sizeof(gid_t));
	for (size_t i = 0; i < user->group_count; i++)
		groups[i] = user->groups[i];
	lender->user.groups = groups;
	lender->child = child;
	child->lower_data = lender;
	child->lower_vfs = lender->vfs;
	child->lower = &parent_lower;
	LL_APPEND(lender->vfs->upper_vfss, child);
}

void lender_close(struct lender *lender)
{
	LL_DELETE(lender->vfs->upper_vfss, lender->child);
	vfs_unref(lender->root);
	free((gid_t *)lender->user.groups);
}

bool can_be_lent(const struct vfs_node *node)
{
	const struct vfs_mount *mount = node->mount;
	return (mount->lower || mount->store) && !mount->allows_devices;
}

int lender_find(struct lender *lender, const char *path, struct vfs_node **node)
{
	struct vfs_walk walk = {.user = &lender->user,
				.root = lender->root,
				.start = lender->root,
				.resolve = RESOLVE_NO_SYMLINKS};
	const bool met_hidden = current_request.met_hidden;
	int err = vfs_walk(&walk, path, true, node);
	current_request.met_hidden = met_hidden;
	return err ?: can_be_lent(*node) ? 0 : -EMEDIUMTYPE;
}

int lender_look_up(struct lender *lender, struct vfs_node *dir, const char *name, struct vfs_node **node)
{
	if (!vfs_is_dir(dir) || is_dot_or_dot_dot(name))
		return -ENOENT;
	struct vfs *vfs = lender->vfs;
	/* What is hidden from the parent is, to the child, just not there. */
	const bool met_hidden = current_request.met_hidden;
	current_request.met_hidden = false;
	vfs->lookups_for_upper++;
	int err = vfs_permission(dir, &lender->user, X_OK) ?: vfs_lookup(dir, name, node);
	vfs->lookups_for_upper--;
	if (err == -ENOENT && current_request.met_hidden && lender->on_hidden)
		lender->on_hidden(lender, dir, name);
	current_request.met_hidden = met_hidden;
	return err ?: can_be_lent(*node) ? 0 : -ENOENT;
}

int lender_open(struct lender *lender, struct vfs_node *node, int flags, struct vfs_opened *opened)
{
	if (vfs_type(node) != S_IFREG)
		return -ENXIO;
	if (lender->screen && !lender->screen(lender, node))
		return -EACCES;
	return vfs_may_open(node, &lender->user, flags) ?: vfs_open(node, flags, opened);
}

int lender_visit(struct lender *lender, struct vfs_node *dir, entry_visitor *visit, void *context)
{
	struct vfs_listing listing = {0};
	int err = vfs_is_dir(dir) ? vfs_permission(dir, &lender->user, R_OK) : -ENOTDIR;
	err = err ?: vfs_list(dir, &listing);
	FOR_EACH_LISTED(entry, &listing)
		err = err ?: is_dot_or_dot_dot(entry->d_name) ? 0 : visit(entry, context);
	buffer_free(&listing.entries);
	return err;
}

static int open_for_git(void *lender, const char *path, struct stat *st, char **real)
{
	struct vfs_node *node;
	struct vfs_opened opened;
	int err = lender_find(lender, path, &node) ?: vfs_stat(node, st);
	err = err ?: vfs_is_dir(node) ? -EISDIR : lender_open(lender, node, O_RDONLY, &opened);
	/* An index has just been merged. */
	if (err == -ESTALE)
		err = lender_find(lender, path, &node) ?: lender_open(lender, node, O_RDONLY, &opened);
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

static int list_for_git(void *lender, const char *folder, struct strings *names)
{
	struct vfs_node *dir;
	return lender_find(lender, folder, &dir) ?: lender_visit(lender, dir, add_name, names);
}

struct git_source lender_source(struct lender *lender)
{
	return (struct git_source){open_for_git, list_for_git, lender};
}

struct vfs_parent lender_name(struct vfs_node *dir, const char *name)
{
	struct vfs_parent parent = {.dir = dir};
	memcpy(parent.name, name, MIN(strlen(name), NAME_MAX + 1));
	return parent;
}

bool lent_path_of(const struct vfs *vfs, const char *path, struct buffer *out)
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
