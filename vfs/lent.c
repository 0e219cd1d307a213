#include "vfs/lent.h"

#include <linux/openat2.h>

#include "vfs/hide.h"
#include "vfs/layer.h"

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
	child->lender = lender;
	DL_APPEND(lender->vfs->loans, lender);
}

void lender_close(struct lender *lender)
{
	DL_DELETE(lender->vfs->loans, lender);
	vfs_unref(lender->root);
	free((gid_t *)lender->user.groups);
}

const struct vfs_node *lent_source(const struct vfs_node *node)
{
	while (node->lent && !node->inode)
		node = node->lent;
	return node;
}

static bool can_be_lent(const struct vfs_node *node)
{
	const struct vfs_mount *mount = node->mount;
	return (mount->host || layer_of(mount)) && !mount->allows_devices;
}

int lender_find(struct lender *lender, const char *path, struct vfs_node **node)
{
	struct vfs_walk walk = {.user = &lender->user,
				.root = lender->root,
				.start = lender->root,
				.resolve = RESOLVE_NO_SYMLINKS};
	int err = vfs_walk(&walk, path, true, node);
	return err ?: can_be_lent(*node) ? 0 : -EMEDIUMTYPE;
}

int lender_look_up(struct lender *lender, struct vfs_node *dir, const char *name, struct vfs_node **node)
{
	if (!vfs_is_dir(dir) || is_dot_or_dot_dot(name))
		return -ENOENT;
	struct vfs *vfs = lender->vfs;
	vfs->hidden_request = 0;
	vfs->lending++;
	int err = vfs_permission(dir, &lender->user, X_OK) ?: vfs_lookup(dir, name, node);
	vfs->lending--;
	if (err == -ENOENT && vfs->hidden_request == vfs->request && lender->on_hidden)
		lender->on_hidden(lender, dir, name);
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
	for (size_t offset = 0; !err && offset < listing.entries.length;) {
		const struct dirent64 *entry = (const struct dirent64 *)(listing.entries.data + offset);
		offset += entry->d_reclen;
		err = is_dot_or_dot_dot(entry->d_name) ? 0 : visit(entry, context);
	}
	buffer_free(&listing.entries);
	return err;
}

struct vfs_parent lender_name(struct vfs_node *dir, const char *name)
{
	struct vfs_parent parent = {.dir = dir};
	memcpy(parent.name, name, MIN(strlen(name), NAME_MAX + 1));
	return parent;
}

int lent_lasting_fd(const struct vfs_node *lent)
{
	const struct vfs_mount *mount = lent->mount;
	return mount->ops->lasting_fd ? mount->ops->lasting_fd(mount) : -1;
}

bool lent_path_of(const struct vfs *vfs, const char *path, struct buffer *out)
{
	const struct vfs_mount *mount, *deepest = NULL;
	DL_FOREACH(vfs->mounts, mount)
		if (mount->path && path_below(path, mount->path) &&
		    (!deepest || strlen(mount->path) >= strlen(deepest->path)))
			deepest = mount;
	if (!deepest || !is_lent(deepest))
		return false;
	/* Where the top is now: the parent may have moved it. */
	AUTO_BUFFER struct buffer top = {0};
	vfs_path(deepest->root->lent, &top);
	AUTO_FREE char *joined = path_join(top.data, path_below(path, deepest->path));
	buffer_add_text(out, joined);
	return true;
}

static struct lender *lender_of(const struct vfs_node *node)
{
	return node->mount->vfs->lender;
}

int lent_bind(struct vfs_node *node, struct vfs_node *lent)
{
	struct stat st = *lent->attr;
	int err = vfs_stat(lent, &st);
	vfs_ref(lent);
	vfs_unref(node->lent);
	node->lent = lent;
	free(TAKE(node->link_target));
	host_set_attributes(node, &st);
	return err;
}

int lent_tree_open(struct vfs_mount *mount, struct vfs_node *top, const struct host_options *options)
{
	AUTO_BUFFER struct buffer path = {0};
	node_path_from(mount->vfs->lender->root, top, &path);
	mount->host = NEW(struct host_tree);
	*mount->host = (struct host_tree){.options = *options,
					  .path = xstrdup(path.length ? path.data : "/"),
					  .device = top->attr->st_dev,
					  .is_lent = true};
	return lent_bind(mount->root, top);
}

/* What the child's own rules keep from it, beside its patterns. */
static bool is_off_limits(const struct vfs_mount *mount, const struct vfs_node *lent)
{
	const struct hide_rules *rules = mount->vfs->hidden;
	return (rules && hide_is_private_folder(rules, file_id_of(lent->attr))) ||
	       (mount->host->options.skips_volumes && vfs_is_mount_root(lent));
}

int lent_find_origin(struct vfs_mount *mount, const char *relative_path, struct vfs_node **found)
{
	AUTO_FREE char *names = xstrdup(relative_path);
	AUTO_BUFFER struct buffer path = {0};
	buffer_add_text(&path, streq(mount->host->path, "/") ? "" : mount->host->path);
	*found = mount->root->lent;
	char *rest;
	for (char *name = strtok_r(names, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
		if (mount->host->options.public_only && !((*found)->attr->st_mode & S_IXOTH))
			return -ENOENT;
		int err = lender_look_up(mount->vfs->lender, *found, name, found);
		if (err)
			return err;
		if (is_off_limits(mount, *found) || host_is_hidden_in(mount, &path, name, vfs_is_dir(*found)))
			return -ENOENT;
		buffer_printf(&path, "/%s", name);
	}
	return 0;
}

/* Neither of these is ever looked up again by its name, so each follows the parent here. */
static int find_folder_again(struct vfs_node *dir)
{
	AUTO_BUFFER struct buffer origin = {0};
	struct vfs_node *found;
	int err = host_relative_path(dir, &origin)
			  ? lent_find_origin(dir->mount, buffer_text(&origin), &found)
			  : -ENOENT;
	return err ?: vfs_is_dir(found) ? lent_bind(dir, found) : -ENOENT;
}

int lent_node(struct vfs_node *node, struct vfs_node **lent)
{
	bool follows_parent =
		vfs_is_dir(node) && !vfs_is_mount_root(node) && (node->inode || node->leads_to_mount);
	int err = follows_parent && !(node->lent && host_is_known(node)) ? find_folder_again(node) : 0;
	*lent = node->lent;
	return err ?: *lent ? 0 : -ENOENT;
}

/* ESTALE from the parent holds for the child's node too. */
static int pass_on(struct vfs_node *node, int err)
{
	if (err == -ESTALE)
		node->checked_ms = node->checked_request = 0;
	return err;
}

static int find_entry(struct vfs_node *dir, const char *name, struct vfs_node **found)
{
	struct vfs_node *lent_dir;
	int err = lent_node(dir, &lent_dir)
			  ?: pass_on(dir, lender_look_up(lender_of(dir), lent_dir, name, found));
	if (err || !(host_name_is_hidden(dir, name, vfs_is_dir(*found)) || is_off_limits(dir->mount, *found)))
		return err;
	dir->mount->vfs->hidden_request = dir->mount->vfs->request;
	return -ENOENT;
}

int lent_lookup(struct vfs_node *dir, const char *name, struct vfs_node **node)
{
	struct vfs_node *found;
	int err = find_entry(dir, name, &found);
	if (err == -ENOENT)
		host_note_absence(dir, name, node);
	if (err)
		return err;
	if (!*node || (*node)->lent != found)
		*node = node_add(dir, name);
	return lent_bind(*node, found);
}

void lent_refresh(struct vfs_node *node)
{
	/* A name that the parent has given to another file must not be believed for another while. */
	if (node->lent &&
	    (!node->lent->detached || vfs_is_mount_root(node) || node->mount->host->options.uncached))
		lent_bind(node, node->lent);
}

int lent_open(struct vfs_node *node, int flags, struct vfs_opened *opened)
{
	if (!node->lent)
		return -ENOENT;
	bool is_by_name = !node->detached && !vfs_is_mount_root(node) && node->lent->fd < 0;
	bool became_private =
		node->mount->host->options.public_only && !(node->lent->attr->st_mode & S_IROTH);
	if ((is_by_name && node->lent->detached) || became_private)
		return pass_on(node, -ESTALE);
	return pass_on(node, lender_open(lender_of(node), node->lent, flags, opened));
}

int lent_open_to_measure(struct vfs_node *node)
{
	while (node->lent && !node->inode)
		node = node->lent;
	struct vfs_opened opened = {.fd = -1};
	int err = node->mount->ops->open(node, O_RDONLY | O_NONBLOCK, &opened);
	return !err ? opened.fd : node->inode ? err : host_open_handle(node);
}

int lent_read_link(struct vfs_node *node, char target[PATH_MAX])
{
	return node->lent ? pass_on(node, vfs_read_link(node->lent, &lender_of(node)->user, target))
			  : -ENOENT;
}

struct folder_scan {
	struct vfs_node *dir, *lent;
	bool judges_names;
	struct buffer path;
	struct vfs_listing *listing;
};

static int list_entry(const struct dirent64 *entry, void *context)
{
	struct folder_scan *scan = context;
	const struct vfs_mount *mount = scan->dir->mount;
	const struct vfs_node *known = node_child(scan->dir, entry->d_name);
	if (known && (known->stored || known->mounted))
		return 0;
	struct stat st = {
		.st_dev = scan->lent->attr->st_dev, .st_ino = entry->d_ino, .st_mode = DTTOIF(entry->d_type)};
	const struct vfs_node *point =
		scan->lent->leads_to_mount ? node_child(scan->lent, entry->d_name) : NULL;
	if (point && point->mounted) {
		if (!can_be_lent(point->mounted) || mount->host->options.skips_volumes)
			return 0;
		st.st_dev = point->mounted->attr->st_dev;
	}
	if (scan->judges_names && host_is_hidden_in(mount, &scan->path, entry->d_name, S_ISDIR(st.st_mode)))
		return 0;
	if (mount->vfs->hidden && hide_is_private_folder(mount->vfs->hidden, file_id_of(&st)))
		return 0;
	host_present(mount, &st);
	return scan->listing ? listing_add(scan->listing, entry->d_name, st.st_ino, st.st_mode) : -ENOTEMPTY;
}

int lent_list(struct vfs_node *dir, struct vfs_listing *listing)
{
	struct folder_scan scan = {.dir = dir, .listing = listing};
	int err = lent_node(dir, &scan.lent) ?: host_permit(dir, R_OK);
	if (!err) {
		scan.judges_names = host_has_hide_rules(dir->mount) && host_path(dir, &scan.path);
		err = pass_on(dir, lender_visit(lender_of(dir), scan.lent, list_entry, &scan));
	}
	buffer_free(&scan.path);
	return err == -ENOENT && dir->inode ? 0 : err;
}

int lent_get_xattr(struct vfs_node *node, const char *name, struct buffer *value)
{
	struct vfs_node *lent;
	return lent_node(node, &lent)
		       ?: pass_on(node, vfs_get_xattr(lent, &lender_of(node)->user, name, value));
}

int lent_list_xattrs(struct vfs_node *node, struct buffer *names)
{
	struct vfs_node *lent;
	return lent_node(node, &lent) ?: pass_on(node, vfs_list_xattrs(lent, names));
}
