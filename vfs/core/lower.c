#include "vfs/core/lower.h"
#include "vfs/core/cache_ops.h"
#include "vfs/store/birth.h"

void lower_attach(struct vfs_mount *mount, const char *path, const struct host_options *options)
{
	mount->lower = mount->vfs->lower;
	mount->host = NEW(struct host_tree);
	*mount->host = (struct host_tree){*options, mount->vfs->hidden, .path = xstrdup(path),
					  .store = mount->store};
}

/* A folder of the change tree remembers where it came from, wherever it has been moved. */
static bool has_own_origin(const struct vfs_node *node)
{
	return vfs_is_mount_root(node) || (node->inode && vfs_is_dir(node));
}

bool lower_origin_of(const struct vfs_node *node, struct buffer *out)
{
	const struct vfs_node *top = node;
	while (!has_own_origin(top))
		top = top->parent;
	const char *origin = top->inode ? inode_lower_path(top->inode->record) : "";
	if (!node->mount->lower || !origin)
		return false;
	buffer_add_text(out, origin);
	node_path_from(top, node, out);
	return true;
}

bool lower_path_of(const struct vfs_node *node, struct buffer *out)
{
	if (node->mount->lower)
		host_tree_path(node->mount->host, out);
	return lower_origin_of(node, out);
}

bool lower_hides(const struct vfs_node *dir, const char *name, bool is_folder)
{
	const struct host_tree *tree = dir->mount->host;
	AUTO_BUFFER struct buffer path = {0};
	return (tree->options.shown || host_tree_may_hide(tree, name)) && lower_path_of(dir, &path) &&
	       host_tree_hides(tree, &path, name, is_folder);
}

bool lower_is_fresh(const struct vfs_node *node)
{
	const struct vfs *vfs = node->mount->vfs;
	if (node->checked_epoch == vfs->epoch)
		return true;
	return !node->mount->host->options.uncached && node->checked_epoch >= vfs->believed_since &&
	       vfs->now_ms - node->checked_ms < VFS_CACHE_MS;
}

static void mark_fresh(struct vfs_node *node)
{
	node->checked_ms = node->mount->vfs->now_ms;
	node->checked_epoch = node->mount->vfs->epoch;
}

int lower_mark_stale(struct vfs_node *node)
{
	node->checked_epoch = 0;
	return -ESTALE;
}

void lower_present(const struct vfs_mount *mount, struct stat *st)
{
	host_options_present_owner(&mount->host->options, &st->st_uid, &st->st_gid);
	if (!mount->device)
		return;
	st->st_ino = inode_number_in_mount(st, mount->host->device);
	st->st_dev = mount->device;
}

/* Before anything else looks at the attributes of a node's lower file. */
static void take_records(const struct vfs_node *node, struct stat *st)
{
	AUTO_BUFFER struct buffer path = {0};
	const struct records *records = node->mount->host->records;
	if (records && lower_origin_of(node, &path))
		records_present(records, buffer_text(&path), st);
}

int lower_open_top(struct vfs_mount *mount)
{
	struct host_tree *tree = mount->host;
	struct vfs_opened opened = {.fd = -1};
	int err = mount->lower->open_top(mount);
	if (err || !tree->options.is_cached_image || tree->records)
		return err;
	err = mount->lower->open_origin(mount, "/" RECORDS_NAME, &opened)
		      ?: records_open(opened.fd, is_stacked(mount), &tree->records);
	return err ?: mount->lower->open_top(mount);
}

int lower_find_origin(struct vfs_mount *mount, const char *origin, struct lower_entry *found)
{
	const int err = mount->lower->find_origin(mount, origin, found);
	if (!err && mount->host->records)
		records_present(mount->host->records, origin, &found->st);
	return err;
}

void lower_present_file(struct vfs_node *node, struct stat *st)
{
	if (node->substitution.last.inode && !same_file(node->host, file_id_of(st))) {
		const struct stat given = *st;
		*st = node->own_attr;
		st->st_size = given.st_size;
		st->st_blocks = given.st_blocks;
		return;
	}
	if (node->mount->lower->present)
		node->mount->lower->present(node, st);
	lower_present(node->mount, st);
	set_birth(st, birth_of(&node->own_attr));
	if (node->mount->host->records) {
		st->st_ino = node->own_attr.st_ino;
		st->st_mode = node->own_attr.st_mode;
		st->st_uid = node->own_attr.st_uid;
		st->st_gid = node->own_attr.st_gid;
		st->st_nlink = node->own_attr.st_nlink;
	}
}

void lower_bind(struct vfs_node *node, const struct lower_entry *entry)
{
	vfs_ref(entry->lower_node);
	vfs_unref(node->lower_node);
	node->lower_node = entry->lower_node;
	node->host = file_id_of(&entry->st);
	node->own_attr = entry->st;
	take_records(node, &node->own_attr);
	node->host_links = node->own_attr.st_nlink;
	node->host_mode = node->own_attr.st_mode;
	lower_present_substitute(node);
	lower_present(node->mount, &node->own_attr);
	free(TAKE(node->link_target));
	mark_fresh(node);
}

void lower_bind_plain(struct vfs_node *node, struct file_id id)
{
	node->host = id;
	node->host_links = node->own_attr.st_nlink;
	node->host_mode = node->own_attr.st_mode;
	node->substitution.host_size = node->own_attr.st_size;
}

bool lower_glance(struct vfs_node *node)
{
	struct lower_entry found = {0};
	const struct vfs_mount *mount = node->mount;
	if (is_stacked(mount) || mount->host->options.shown || !lower_shows_in(node->parent) ||
	    !lower_name_is_plain(node->parent, node->name) ||
	    mount->lower->find(node->parent, node->name, &found) || found.is_off_limits ||
	    !S_ISREG(found.st.st_mode))
		return false;
	take_records(node, &found.st);
	if (found.st.st_nlink != 1 && !mount->read_only)
		return false;
	node->own_attr = found.st;
	lower_bind_plain(node, file_id_of(&found.st));
	lower_present(mount, &node->own_attr);
	mark_fresh(node);
	return true;
}

bool lower_is_bound_to(const struct vfs_node *node, const struct lower_entry *entry)
{
	if (entry->lower_node)
		return node->lower_node == entry->lower_node;
	return same_file(node->host, file_id_of(&entry->st)) &&
	       (node->mount->host->records || (node->host_mode & S_IFMT) == (entry->st.st_mode & S_IFMT));
}

struct version lower_version(const struct vfs_node *node)
{
	const struct stat *attr = &node->own_attr;
	/* What shows of a withheld secret is no version of the host's. */
	return (struct version){node->substitution.is_withheld ? 0
				: node->mount->host->records && node->host_links > 1 &&
						!S_ISDIR(node->host_mode)
					? attr->st_ino
					: node->host.inode,
				node->substitution.host_size,
				node->host_links,
				node->host_mode,
				attr->st_mtim,
				attr->st_ctim,
				0};
}

int lower_find(struct vfs_node *dir, const char *name, struct lower_entry *found)
{
	found->lower_node = NULL;
	int err = lower_shows_in(dir) ? dir->mount->lower->find(dir, name, found) : -ENOENT;
	if (err || !(found->is_off_limits || lower_hides(dir, name, S_ISDIR(found->st.st_mode))))
		return err;
	current_request.met_hidden = true;
	return -ENOENT;
}

static void note_absence(struct vfs_node *dir, const char *name, struct vfs_node **node)
{
	if (dir->mount->host->options.uncached) {
		if (*node)
			node_detach(*node);
		return;
	}
	if (!*node || vfs_type(*node))
		*node = node_add(dir, name);
	(*node)->is_hidden = current_request.met_hidden;
	mark_fresh(*node);
}

int lower_lookup(struct vfs_node *dir, const char *name, struct vfs_node **node)
{
	const struct cache_ops *cache = dir->mount->vfs->cache_ops;
	if (!*node && cache && dir->mount->ops->glance && !is_stacked(dir->mount))
		*node = cache->find_node(dir, name);
	if (*node && lower_is_fresh(*node)) {
		if ((*node)->is_hidden)
			current_request.met_hidden = true;
		return 0;
	}
	struct lower_entry found;
	int err = lower_find(dir, name, &found);
	if (err == -ENOENT)
		note_absence(dir, name, node);
	if (err)
		return err;
	if (!*node || !lower_is_bound_to(*node, &found))
		*node = node_add(dir, name);
	lower_bind(*node, &found);
	return 0;
}

void lower_refresh(struct vfs_node *node)
{
	if (!lower_is_fresh(node))
		node->mount->lower->refresh(node);
}

int lower_permit(struct vfs_node *node, int mask)
{
	if (!node->mount->host || !node->mount->host->options.public_only)
		return 0;
	/* Judged by the host's mode: neither a virtual root nor a chmod in the sandbox widens it. */
	bool is_folder = vfs_is_dir(node);
	if (node->inode && (!is_folder || !lower_shows_in(node) ||
			    (!node->host_mode && node->mount->lower->find_folder(node))))
		return 0;
	mode_t needed =
		is_folder ? (mask & R_OK ? S_IROTH : 0) | (mask & X_OK ? S_IXOTH : 0) : (mask ? S_IROTH : 0);
	return (node->host_mode & needed) == needed ? 0 : -EACCES;
}

int lower_read_link(struct vfs_node *node, UNUSED const struct vfs_user *user, char target[PATH_MAX])
{
	if (!node->link_target) {
		int err = node->mount->lower->read_link(node, target);
		if (err)
			return err;
		node->link_target = xstrdup(target);
	}
	memcpy(target, node->link_target, strlen(node->link_target) + 1);
	return 0;
}

struct folder_scan {
	struct vfs_node *dir;
	bool judges_names, needs_records;
	struct buffer path;
	struct vfs_listing *listing;
};

static bool is_covered(const struct vfs_node *dir, const char *name)
{
	const struct vfs_node *point = dir->leads_to_mount ? node_child(dir, name) : NULL;
	return (point && point->mounted) || node_dentry(dir, name) ||
	       (dir->mount->store && starts_with(name, DRAFT_PREFIX));
}

static int list_entry(const char *name, struct stat *st, void *context)
{
	struct folder_scan *scan = context;
	const struct host_tree *tree = scan->dir->mount->host;
	if (is_covered(scan->dir, name))
		return 0;
	if ((scan->judges_names && host_tree_hides(tree, &scan->path, name, S_ISDIR(st->st_mode))) ||
	    (tree->hidden && hide_is_private_folder(tree->hidden, file_id_of(st)))) {
		scan->dir->hides_names = true;
		return 0;
	}
	if (scan->needs_records) {
		AUTO_FREE char *path = xprintf("%s/%s", buffer_text(&scan->path) + strlen(tree->path), name);
		records_present(tree->records, path, st);
	}
	lower_present(scan->dir->mount, st);
	return scan->listing ? listing_add(scan->listing, name, st->st_ino, st->st_mode) : -ENOTEMPTY;
}

int lower_list(struct vfs_node *dir, struct vfs_listing *listing)
{
	if (!lower_shows_in(dir))
		return 0;
	const struct lower_ops *lower = dir->mount->lower;
	struct folder_scan scan = {.dir = dir, .listing = listing};
	int err = lower->find_folder(dir) ?: lower_permit(dir, R_OK);
	if (!err) {
		dir->hides_names = false;
		scan.judges_names = lower_path_of(dir, &scan.path);
		const struct host_tree *tree = dir->mount->host;
		scan.needs_records =
			tree->records && scan.judges_names &&
			!records_are_plain_in(tree->records, scan.path.data + strlen(tree->path));
		err = lower->visit(dir, list_entry, &scan);
	}
	buffer_free(&scan.path);
	return err == -ENOENT && dir->inode ? 0 : err;
}

bool lower_has_only(struct vfs_node *dir, const struct vfs_listing *listing)
{
	const struct lower_ops *lower = dir->mount->lower;
	return !lower_shows_in(dir) ||
	       (!dir->hides_names && lower->is_exact && lower->is_exact(dir, listing));
}
