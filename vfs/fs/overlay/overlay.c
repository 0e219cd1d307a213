/* Reading an overlay: what the change tree has under a name, else what the lower layer has. */
#include "vfs/core/lower.h"
#include "vfs/core/watch.h"
#include "vfs/fs/overlay/parts.h"
#include "vfs/store/commit.h"

static struct vfs_node *node_for(struct vfs_node *dir, const char *name, struct inode *record)
{
	/* A folder has one node, in which somebody may be. */
	const struct vfs_inode *known = inode_is_folder(record) ? record->user : NULL;
	struct vfs_node *node = known ? known->aliases : node_add(dir, name);
	if (known)
		node_attach(node, dir, name);
	node_bind(node, record);
	node->is_upper = true;
	return node;
}

static int look_below(struct vfs_node *dir, const char *name, struct vfs_node **node)
{
	if (!lower_shows_in(dir))
		return -ENOENT;
	int err = lower_lookup(dir, name, node);
	if (!err)
		links_consult(*node);
	/* It showed the copy of another name of this file, which the host has since changed. */
	if (err || !(*node)->detached)
		return err;
	*node = NULL;
	return look_below(dir, name, node);
}

static int lookup(struct vfs_node *dir, const char *name, struct vfs_node **node)
{
	if (!*node || !(*node)->is_upper) {
		const struct dentry *dentry = node_dentry(dir, name);
		if (!dentry)
			return look_below(dir, name, node);
		if (!dentry->inode)
			return -ENOENT;
		*node = node_for(dir, name, dentry->inode);
	}
	if (!vfs_is_dir(*node) || folder_follow_host(*node))
		return 0;
	*node = NULL;
	return look_below(dir, name, node);
}

static bool glance(struct vfs_node *node)
{
	const struct layer *layer = layer_of(node->mount);
	return !node_dentry(node->parent, node->name) && !(layer && layer->links) && lower_glance(node);
}

struct vfs_node *overlay_child(struct vfs_node *dir, const char *name)
{
	struct vfs_node *node = node_child(dir, name);
	if (!vfs_is_dir(dir) || dir->removed || is_dot_or_dot_dot(name))
		return NULL;
	return ((node && node->leads_to_mount) || lookup(dir, name, &node) == 0) && vfs_type(node) ? node
												   : NULL;
}

struct vfs_node *overlay_find(struct vfs_mount *mount, const char *path)
{
	AUTO_FREE char *names = xstrdup(path);
	struct vfs_node *node = mount->root;
	char *rest;
	for (char *name = strtok_r(names, "/", &rest); name && node; name = strtok_r(NULL, "/", &rest))
		node = overlay_child(node, name);
	return node;
}

static int stat_node(struct vfs_node *node, struct stat *st)
{
	if (!node->inode && !node->detached)
		lower_refresh(node);
	if (!node->inode)
		links_consult(node);
	if (node->inode && vfs_is_dir(node))
		folder_follow_host(node);
	else if (node->inode)
		node_body_refresh(node);
	*st = *node->attr;
	return 0;
}

/* For what may be asked through a descriptor, with no lookup. */
static struct inode *record_of(struct vfs_node *node)
{
	if (!node->inode)
		links_consult(node);
	return node_record(node);
}

static void present(struct vfs_node *node, struct stat *st)
{
	if (!record_of(node)) {
		lower_present_file(node, st);
		if (node->detached || node->host_links > 1)
			st->st_nlink = MIN(st->st_nlink, node->attr->st_nlink);
	} else if (same_file(node->inode->file, file_id_of(st))) {
		node_body_take_attributes(node, st);
		*st = *node->attr;
	} else {
		/* A reader that has not been moved to the copy has the old contents, so it gets the old size.
		 */
		struct stat old = *st;
		stat_node(node, st);
		st->st_size = old.st_size;
		st->st_blocks = old.st_blocks;
	}
}

static int read_link(struct vfs_node *node, const struct vfs_user *user, char target[PATH_MAX])
{
	const struct inode *record = node_record(node);
	if (!record)
		return lower_read_link(node, user, target);
	memcpy(target, record->link_target, strlen(record->link_target) + 1);
	return 0;
}

/* The only descriptors of lower files that leave here are for reading. */
static int open_as_it_is(struct vfs_node *node, int flags, struct vfs_opened *opened)
{
	return record_of(node) ? node_body_open(node, flags, opened)
			       : lower_open(node, flags & ~O_NOATIME, opened);
}

static int peek(struct vfs_node *node, struct vfs_opened *opened)
{
	return open_as_it_is(node, O_RDONLY, opened);
}

static int open_node(struct vfs_node *node, int flags, struct vfs_opened *opened)
{
	const bool empties = flags & O_TRUNC;
	int err = node->inode ? git_merge_before_read(node) : 0;
	if (!err && opens_for_writing(flags))
		err = copy_up(node, empties ? COPY_TO_EMPTY : COPY_TO_WRITE)
			      ?: node_body_thaw(node, !empties);
	if (!err)
		watch_note_use(node, opens_for_writing(flags));
	err = err ?: open_as_it_is(node, flags, opened);
	if (!err && !empties && (flags & O_ACCMODE) != O_WRONLY)
		note_read(node);
	return err;
}

static bool host_path(struct vfs_node *node, struct buffer *out)
{
	const struct store *store = node->mount->store;
	const struct inode *record = record_of(node);
	if (git_is_index(node))
		return false;
	if (!record)
		return lower_host_path(node, out);
	if (!record->has_body || record->text || store->is_foreign || is_name_of_library(node->name))
		return false;
	if (!node->inode->file.inode)
		node_body_refresh(node);
	buffer_printf(out, "%s/%s", store->files_path, body_of(record).text);
	return true;
}

int overlay_open_twin(struct vfs_node *node, struct file_id id, struct vfs_opened *opened)
{
	const struct inode *record = record_of(node);
	if (!record || !record->origin || !node->mount->lower || vfs_type(node) != S_IFREG)
		return -ENOENT;
	if (!same_file(node->inode->file, id))
		return node_body_open(node, O_RDONLY, opened);
	int err = node->mount->lower->open_origin(node->mount, record->origin, opened);
	return err == -ENXIO ? -ENOENT : err;
}

static int list(struct vfs_node *dir, struct vfs_listing *listing)
{
	folder_drop_removed(dir);
	int err = lower_list(dir, listing);
	if (!dir->inode)
		return err;
	FOR_EACH_DENTRY(dentry, dir->inode->record) {
		const struct vfs_node *point = dir->leads_to_mount ? node_child(dir, dentry->name) : NULL;
		if (!err && dentry->inode && !(point && point->mounted))
			err = listing_add(listing, dentry->name, dentry->inode->attr.st_ino,
					  dentry->inode->attr.st_mode & S_IFMT);
	}
	return err;
}

static int get_xattr(struct vfs_node *node, const char *name, struct buffer *value)
{
	if (!record_of(node)) {
		int err = node->mount->lower->get_xattr(node, name, value);
		return err == -EOPNOTSUPP ? -ENODATA : err;
	}
	const struct xattr *xattr = xattr_find(node->inode->record, name);
	if (!xattr)
		return -ENODATA;
	buffer_add(value, xattr->value.data, xattr->value.length);
	return 0;
}

static int list_xattrs(struct vfs_node *node, struct buffer *names)
{
	if (!record_of(node))
		return node->mount->lower->list_xattrs(node, names);
	const struct xattr *xattr;
	LL_FOREACH(node->inode->record->xattrs, xattr)
		buffer_add(names, xattr->name, strlen(xattr->name) + 1);
	return 0;
}

static int statfs_node(struct vfs_node *node, struct statfs *st)
{
	const struct vfs_mount *mount = node->mount;
	if (mount->read_only)
		return mount->lower ? mount->lower->statfs(node, st) : 0;
	const struct store *store = mount->store;
	return store->is_foreign ? vfs_statfs(store_lower_node(store), st)
				 : or_errno(fstatfs(store->bodies.fd, st));
}

static int sync_folder(struct vfs_node *dir)
{
	return store_sync(dir->mount->store);
}

static int lasting_fd(const struct vfs_mount *mount)
{
	const struct store *store = mount->store;
	if (store->is_foreign)
		return vfs_lasting_fd(store_lower_node(store)->mount);
	return store->journal ? store->bodies.fd : -1;
}

static void borrow(struct vfs_node *node, int fd, struct file_id id)
{
	/* Never a reader from before the copy-up: what is borrowed may be opened for writing. */
	if (node->inode && same_file(node->inode->file, id))
		node->fd = fd;
	else
		close(fd);
}

static void catch_up(struct vfs_mount *mount)
{
	follow_hosts_moves(mount);
	spares_drop(mount, true);
	links_keep_nameless_copies(mount);
	git_merge_all(mount);
}

static void forget(struct vfs_node *node)
{
	node_bind(node, NULL);
}

const struct vfs_ops overlay_ops = {
	.lookup = lookup,
	.glance = glance,
	.stat = stat_node,
	.present = present,
	.permit = lower_permit,
	.read_link = read_link,
	.open = open_node,
	.peek = peek,
	.host_path = host_path,
	.note_read = note_read,
	.list = list,
	.create = overlay_create,
	.link = overlay_link,
	.remove = overlay_remove,
	.rename = overlay_rename,
	.change = overlay_change,
	.mind_writes = overlay_mind_writes,
	.get_xattr = get_xattr,
	.list_xattrs = list_xattrs,
	.set_xattr = overlay_set_xattr,
	.statfs = statfs_node,
	.sync_folder = sync_folder,
	.lasting_fd = lasting_fd,
	.borrow = borrow,
	.catch_up = catch_up,
	.forget = forget,
	.destroy = overlay_destroy,
};
