/* The parent's view as a lower layer. */
#include "vfs/fs/parent/parent.h"

#include "vfs/core/mount.h"

/* What the child's own rules keep from it, beside its patterns. */
static bool is_off_limits(const struct vfs_mount *mount, const struct vfs_node *lower)
{
	const struct host_tree *tree = mount->host;
	return (tree->hidden && hide_is_private_folder(tree->hidden, file_id_of(lower->attr))) ||
	       (tree->options.skips_volumes && vfs_is_mount_root(lower));
}

static int describe(struct vfs_node *lower, struct lower_entry *entry)
{
	*entry = (struct lower_entry){.st = *lower->attr, .lower_node = lower};
	return vfs_stat(lower, &entry->st);
}

static int bind_to(struct vfs_node *node, struct vfs_node *lower)
{
	struct lower_entry entry;
	int err = describe(lower, &entry);
	lower_bind(node, &entry);
	return err;
}

int parent_adopt_top(struct vfs_mount *mount, struct vfs_node *top)
{
	AUTO_BUFFER struct buffer path = {0};
	node_path_from(parent_view_of(mount->vfs)->root, top, &path);
	free(mount->host->path);
	mount->host->path = xstrdup(path.length ? path.data : "/");
	mount->host->device = top->attr->st_dev;
	/* It may span several of the parent's mounts. */
	if (!mount->device)
		mount_assign_device(mount);
	return bind_to(mount->root, top);
}

static int open_top(struct vfs_mount *mount)
{
	struct vfs_node *top;
	return parent_view_find(parent_view_of(mount->vfs), mount->host->path, &top)
		       ?: parent_adopt_top(mount, top);
}

static int stat_path(struct vfs *vfs, const char *path, struct stat *st)
{
	struct vfs_node *node;
	return parent_view_find(parent_view_of(vfs), path, &node) ?: vfs_stat(node, st);
}

static int walk_to_origin(struct vfs_mount *mount, const char *relative_path, struct vfs_node **found)
{
	AUTO_FREE char *names = xstrdup(relative_path);
	AUTO_BUFFER struct buffer path = {0};
	host_tree_path(mount->host, &path);
	*found = mount->root->lower_node;
	char *rest;
	for (char *name = strtok_r(names, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
		if (mount->host->options.public_only && !((*found)->attr->st_mode & S_IXOTH))
			return -ENOENT;
		int err = parent_view_look_up(parent_view_of(mount->vfs), *found, name, found);
		if (err)
			return err;
		if (is_off_limits(mount, *found) ||
		    host_tree_hides(mount->host, &path, name, vfs_is_dir(*found)))
			return -ENOENT;
		buffer_printf(&path, "/%s", name);
	}
	return 0;
}

static int find_origin(struct vfs_mount *mount, const char *origin, struct lower_entry *found)
{
	struct vfs_node *lower;
	return walk_to_origin(mount, origin, &lower) ?: describe(lower, found);
}

static int open_origin(struct vfs_mount *mount, const char *origin, struct vfs_opened *opened)
{
	struct vfs_node *lower;
	return walk_to_origin(mount, origin, &lower)
		       ?: parent_view_open(parent_view_of(mount->vfs), lower, O_RDONLY | O_NONBLOCK, opened);
}

/* Neither of these is ever looked up again by its name, so each follows the parent here. */
static int find_folder_again(struct vfs_node *dir)
{
	AUTO_BUFFER struct buffer origin = {0};
	struct vfs_node *found;
	int err = lower_origin_of(dir, &origin) ? walk_to_origin(dir->mount, buffer_text(&origin), &found)
						: -ENOENT;
	return err ?: vfs_is_dir(found) ? bind_to(dir, found) : -ENOENT;
}

int parent_node_of(struct vfs_node *node, struct vfs_node **lower)
{
	bool follows_parent =
		vfs_is_dir(node) && !vfs_is_mount_root(node) && (node->inode || node->leads_to_mount);
	int err = follows_parent && !(node->lower_node && lower_is_fresh(node)) ? find_folder_again(node) : 0;
	*lower = node->lower_node;
	return err ?: *lower ? 0 : -ENOENT;
}

static int find_folder(struct vfs_node *dir)
{
	struct vfs_node *lower;
	return parent_node_of(dir, &lower);
}

/* ESTALE from the parent holds for the child's node too. */
static int pass_on(struct vfs_node *node, int err)
{
	return err == -ESTALE ? lower_mark_stale(node) : err;
}

static int find(struct vfs_node *dir, const char *name, struct lower_entry *found)
{
	struct vfs_node *lower_dir, *lower;
	int err = parent_node_of(dir, &lower_dir)
			  ?: pass_on(dir, parent_view_look_up(parent_view_of(dir->mount->vfs), lower_dir,
							      name, &lower));
	err = err ?: describe(lower, found);
	found->is_off_limits = !err && is_off_limits(dir->mount, lower);
	return err;
}

static void refresh(struct vfs_node *node)
{
	/* A name that the parent has given to another file must not be believed for another while. */
	if (node->lower_node &&
	    (!node->lower_node->detached || vfs_is_mount_root(node) || node->mount->host->options.uncached))
		bind_to(node, node->lower_node);
}

static bool has_lost_its_name(const struct vfs_node *node)
{
	return !node->detached && !vfs_is_mount_root(node) && node->lower_node->fd < 0 &&
	       node->lower_node->detached;
}

static int stat_afresh(struct vfs_node *node)
{
	struct vfs_node *lower;
	int err = parent_node_of(node, &lower);
	if (err || has_lost_its_name(node))
		return err ?: lower_mark_stale(node);
	for (struct vfs_node *step = lower; step && !step->inode; step = step->lower_node)
		lower_mark_stale(step);
	return bind_to(node, lower);
}

static void present(struct vfs_node *node, struct stat *st)
{
	if (node->lower_node)
		vfs_present(node->lower_node, st);
}

static int open_node(struct vfs_node *node, int flags, struct vfs_opened *opened)
{
	if (!node->lower_node)
		return -ENOENT;
	bool became_private =
		node->mount->host->options.public_only && !(node->lower_node->attr->st_mode & S_IROTH);
	if (has_lost_its_name(node) || became_private)
		return lower_mark_stale(node);
	int err = pass_on(
		node, parent_view_open(parent_view_of(node->mount->vfs), node->lower_node, flags, opened));
	if (!err && node->mount->store && !node->detached)
		bind_to(node, node->lower_node);
	return err;
}

/* The child is not told of the parent's changes, so only what the parent cannot change will do. */
static bool host_path(struct vfs_node *node, struct buffer *out)
{
	struct vfs_node *lower = node->lower_node;
	return lower && lower->mount->read_only && !lower->inode && lower->mount->ops->host_path &&
	       vfs_may_open(lower, &parent_view_of(node->mount->vfs)->user, O_RDONLY) == 0 &&
	       lower->mount->ops->host_path(lower, out);
}

static int open_to_measure(struct vfs_node *node)
{
	while (node->lower_node && !node->inode)
		node = node->lower_node;
	struct vfs_opened opened = {.fd = -1};
	int err = vfs_peek(node, &opened);
	return !err ? opened.fd : node->inode ? err : node->mount->lower->open_to_measure(node);
}

static int read_link(struct vfs_node *node, char target[PATH_MAX])
{
	return node->lower_node
		       ? pass_on(node, vfs_read_link(node->lower_node,
						     &parent_view_of(node->mount->vfs)->user, target))
		       : -ENOENT;
}

struct folder_scan {
	const struct vfs_node *dir;
	lower_visitor *visit;
	void *context;
};

static int visit_entry(const struct dirent64 *entry, void *context)
{
	const struct folder_scan *scan = context;
	const struct vfs_node *lower = scan->dir->lower_node;
	struct stat st = {
		.st_dev = lower->attr->st_dev, .st_ino = entry->d_ino, .st_mode = DTTOIF(entry->d_type)};
	const struct vfs_node *point = lower->leads_to_mount ? node_child(lower, entry->d_name) : NULL;
	if (point && point->mounted) {
		if (!child_may_see(point->mounted) || scan->dir->mount->host->options.skips_volumes)
			return 0;
		st.st_dev = point->mounted->attr->st_dev;
	}
	return scan->visit(entry->d_name, &st, scan->context);
}

static int visit_entries(struct vfs_node *dir, lower_visitor *visit, void *context)
{
	struct folder_scan scan = {dir, visit, context};
	return pass_on(
		dir, parent_view_visit(parent_view_of(dir->mount->vfs), dir->lower_node, visit_entry, &scan));
}

static int get_xattr(struct vfs_node *node, const char *name, struct buffer *value)
{
	struct vfs_node *lower;
	return parent_node_of(node, &lower)
		       ?: pass_on(node,
				  vfs_get_xattr(lower, &parent_view_of(node->mount->vfs)->user, name, value));
}

static int list_xattrs(struct vfs_node *node, struct buffer *names)
{
	struct vfs_node *lower;
	return parent_node_of(node, &lower) ?: pass_on(node, vfs_list_xattrs(lower, names));
}

static int statfs_node(struct vfs_node *node, struct statfs *st)
{
	return vfs_statfs(node->mount->store ? node->mount->root->lower_node : node->lower_node, st);
}

static int may_watch(struct vfs *vfs, struct vfs_node *lower)
{
	return vfs_permission(lower, &parent_view_of(vfs)->user, R_OK);
}

const struct lower_ops parent_lower = {
	.open_top = open_top,
	.stat_path = stat_path,
	.find = find,
	.find_origin = find_origin,
	.open_origin = open_origin,
	.find_folder = find_folder,
	.refresh = refresh,
	.stat_afresh = stat_afresh,
	.present = present,
	.open = open_node,
	.host_path = host_path,
	.open_to_measure = open_to_measure,
	.read_link = read_link,
	.visit = visit_entries,
	.get_xattr = get_xattr,
	.list_xattrs = list_xattrs,
	.statfs = statfs_node,
	.find_node = parent_node_of,
	.may_watch = may_watch,
	.changes = &parent_changes,
};
