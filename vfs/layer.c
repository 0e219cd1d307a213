/* Making layers, and reading them: the upper node if there is one, else the host's. */
#include "vfs/layer.h"

#include <linux/magic.h>

#include "vfs/journal.h"
#include "vfs/lent.h"
#include "vfs/mount.h"

static int lookup(struct vfs_node *dir, const char *name, struct vfs_node **node)
{
	if (*node && (*node)->stored)
		return 0;
	if (!dir->mount->host || (dir->inode && !dir->inode->origin))
		return -ENOENT;
	int err = host_lookup(dir, name, node);
	if (!err)
		lower_link_consult(*node);
	return err;
}

static int stat_node(struct vfs_node *node, struct stat *st)
{
	if (!node->inode && !node->detached)
		host_refresh(node);
	lower_link_consult(node);
	if (node->inode)
		inode_refresh(node->inode);
	*st = *node->attr;
	return 0;
}

static void present(struct vfs_node *node, struct stat *st)
{
	lower_link_consult(node);
	struct vfs_inode *inode = node->inode;
	if (!inode) {
		host_present_file(node, st);
		if (node->detached || node->host_links > 1)
			st->st_nlink = MIN(st->st_nlink, node->attr->st_nlink);
	} else if (same_file(inode->file, file_id_of(st))) {
		inode_take_file_attributes(inode, st);
		*st = inode->attr;
	} else {
		/* A reader from before the copy-up still has the old contents, so it gets the old size. */
		struct stat old = *st;
		stat_node(node, st);
		st->st_size = old.st_size;
		st->st_blocks = old.st_blocks;
	}
}

static int read_link(struct vfs_node *node, const struct vfs_user *user, char target[PATH_MAX])
{
	if (!node->inode)
		return host_read_link(node, user, target);
	memcpy(target, node->inode->link_target, strlen(node->inode->link_target) + 1);
	return 0;
}

static int open_node(struct vfs_node *node, int flags, struct vfs_opened *opened)
{
	lower_link_consult(node);
	if (opens_for_writing(flags)) {
		int err = copy_up(node, !(flags & O_TRUNC)) ?: body_thaw(node->inode, !(flags & O_TRUNC));
		store_commit(layer_of(node->mount)->store);
		if (err)
			return err;
	}
	/* The only descriptors of host files that leave here are for reading. */
	return node->inode ? inode_open_file(node->inode, flags, opened)
			   : host_open(node, flags & ~O_NOATIME, opened);
}

static int list(struct vfs_node *dir, struct vfs_listing *listing)
{
	int err = host_list(dir, listing);
	FOR_EACH_CHILD(child, dir)
		if (!err && child->stored && vfs_type(child) && !child->mounted)
			err = listing_add(listing, child->name, child->attr->st_ino, vfs_type(child));
	return err;
}

static int get_xattr(struct vfs_node *node, const char *name, struct buffer *value)
{
	lower_link_consult(node);
	if (!node->inode) {
		int err = host_get_xattr(node, name, value);
		return err == -EOPNOTSUPP ? -ENODATA : err;
	}
	const struct xattr *xattr = inode_find_xattr(node->inode, name);
	if (!xattr)
		return -ENODATA;
	buffer_add(value, xattr->value.data, xattr->value.length);
	return 0;
}

static int list_xattrs(struct vfs_node *node, struct buffer *names)
{
	lower_link_consult(node);
	if (!node->inode)
		return host_list_xattrs(node, names);
	const struct xattr *xattr;
	LL_FOREACH(node->inode->xattrs, xattr)
		buffer_add(names, xattr->name, strlen(xattr->name) + 1);
	return 0;
}

static int statfs_node(struct vfs_node *node, struct statfs *st)
{
	const struct vfs_mount *mount = node->mount;
	if (mount->read_only && is_lent(mount))
		return vfs_statfs(mount->root->lent, st);
	if (mount->read_only)
		return mount->host ? or_errno(fstatfs(mount->root->fd, st)) : 0;
	const struct store *store = layer_of(mount)->store;
	return store->lender ? vfs_statfs(store->lent_files, st) : or_errno(fstatfs(store->files_fd, st));
}

static int sync_folder(struct vfs_node *dir)
{
	return store_sync(layer_of(dir->mount)->store);
}

static int lasting_fd(const struct vfs_mount *mount)
{
	const struct store *store = layer_of(mount)->store;
	if (store->lender)
		return lent_lasting_fd(store->lent_files);
	return store->journal ? store->files_fd : -1;
}

static void borrow(struct vfs_node *node, int fd, struct file_id id)
{
	/* Never a reader from before the copy-up: what is borrowed may be opened for writing. */
	if (node->inode && same_file(node->inode->file, id))
		node->fd = fd;
	else
		close(fd);
}

static void forget(struct vfs_node *node)
{
	node_set_stored(node, false, false);
	if (node->inode)
		inode_unbind(node);
}

static void destroy(struct vfs_mount *mount)
{
	struct layer *layer = mount->data;
	while (layer->lower_links)
		lower_link_drop(layer, layer->lower_links);
	while (layer->baselines)
		baseline_drop(layer, layer->baselines);
	layer_forget_generated(layer);
	LL_DELETE(layer->store->layers, layer);
	free(layer->guest_path);
	free(layer->host_path);
	free(layer);
}

static const struct vfs_ops layer_ops = {
	.lookup = lookup,
	.stat = stat_node,
	.present = present,
	.permit = host_permit,
	.read_link = read_link,
	.open = open_node,
	.list = list,
	.create = layer_create,
	.link = layer_link,
	.remove = layer_remove,
	.rename = layer_rename,
	.change = layer_change,
	.get_xattr = get_xattr,
	.list_xattrs = list_xattrs,
	.set_xattr = layer_set_xattr,
	.statfs = statfs_node,
	.sync_folder = sync_folder,
	.lasting_fd = lasting_fd,
	.borrow = borrow,
	.forget = forget,
	.destroy = destroy,
};

struct layer *layer_of(const struct vfs_mount *mount)
{
	return mount->ops == &layer_ops ? mount->data : NULL;
}

struct layer *layer_new(struct vfs *vfs, struct store *store, const char *guest_path, const char *host_path)
{
	struct layer *layer = NEW(struct layer);
	layer->mount = *host_path ? mount_new(vfs, &layer_ops, "overlay", OVERLAYFS_SUPER_MAGIC)
				  : mount_new(vfs, &layer_ops, "tmpfs", TMPFS_MAGIC);
	layer->mount->data = layer;
	mount_assign_device(layer->mount);
	layer->store = store;
	layer->guest_path = xstrdup(guest_path);
	layer->host_path = xstrdup(host_path);
	LL_APPEND(store->layers, layer);
	return layer;
}

static struct layer *take_up_layer(struct vfs *vfs, struct store *store, const char *guest_path,
				   const char *host_path, bool is_temporary)
{
	struct layer *layer = store->layers;
	while (layer && (layer->in_use || layer->is_temporary != is_temporary ||
			 !streq(layer->guest_path, guest_path) || !streq(layer->host_path, host_path)))
		layer = layer->next;
	layer = layer ?: layer_new(vfs, store, guest_path, host_path);
	layer->in_use = true;
	layer->is_temporary = is_temporary;
	return layer;
}

static int mount_without_host(struct vfs *vfs, struct store *store, const char *guest_path,
			      const struct vfs_new *top, bool is_temporary, struct vfs_mount **mount)
{
	int err = store_begin(store, true);
	if (err)
		return err;
	struct layer *layer = take_up_layer(vfs, store, guest_path, "", is_temporary);
	*mount = layer->mount;
	struct vfs_node *root = layer->mount->root;
	if (!root->inode) {
		inode_bind(root, inode_new(layer, 0));
		root->attr->st_mode = S_IFDIR | top->mode;
		root->attr->st_nlink = 2;
		root->attr->st_size = 4096;
		journal_layer(layer);
	}
	if (is_temporary && !store->is_just_restored)
		root->attr->st_mode = S_IFDIR | top->mode;
	root->attr->st_uid = top->uid;
	root->attr->st_gid = top->gid;
	journal_inode(root->inode);
	store_commit(store);
	return 0;
}

int private_mount(struct vfs *vfs, struct store *store, const char *guest_path, const struct vfs_new *top,
		  struct vfs_mount **mount)
{
	return mount_without_host(vfs, store, guest_path, top, false, mount);
}

int temporary_mount(struct vfs *vfs, struct store *store, const char *guest_path, const struct vfs_new *top,
		    struct vfs_mount **mount)
{
	return mount_without_host(vfs, store, guest_path, top, true, mount);
}

int overlay_mount(struct vfs *vfs, struct store *store, const struct overlay_spec *spec,
		  struct vfs_mount **mount)
{
	struct layer *layer =
		take_up_layer(vfs, store, spec->guest_path, spec->host_path, spec->is_temporary);
	*mount = layer->mount;
	layer->role = spec->role;
	layer->options = spec->options;
	if (layer->mount->root->inode) {
		journal_layer(layer);
		store_commit(store);
	}
	layer->mount->read_only = spec->read_only;
	if (spec->read_only) {
		layer->mount->type = "hostfs";
		layer->mount->magic = 0;
	}
	int err = layer_open_host(layer);
	struct vfs_node *root = layer->mount->root;
	/* The inode of its top is all that is left of an earlier run. */
	if (!err && root->inode && layer->is_temporary && !store->is_just_restored) {
		root->inode->attr = root->own_attr;
		journal_inode(root->inode);
		store_commit(store);
	}
	return err;
}

int layer_open_host(struct layer *layer)
{
	int err = host_tree_open(layer->mount, layer->host_path, &layer->options);
	/* What was kept for a folder cannot be laid over a file that has taken its place. */
	if (!err && (layer->mount->root->host_mode & S_IFMT) != vfs_type(layer->mount->root))
		return vfs_is_dir(layer->mount->root) ? -ENOTDIR : -EISDIR;
	return err;
}

void layer_note_new_contents(struct vfs_node *node, struct file_id old)
{
	if (vfs_type(node) == S_IFREG && node->mount->vfs->on_new_contents)
		node->mount->vfs->on_new_contents(node, old);
}

int layer_open_twin(struct vfs_node *node, struct file_id id, struct vfs_opened *opened)
{
	lower_link_consult(node);
	struct vfs_inode *inode = node->inode;
	if (!inode || !inode->origin || vfs_type(node) != S_IFREG)
		return -ENOENT;
	if (!same_file(inode->file, id))
		return inode_open_file(inode, O_RDONLY, opened);
	struct vfs_node *lent;
	if (is_lent(node->mount))
		return lent_find_origin(node->mount, inode->origin, &lent)
			       ?: lender_open(node->mount->vfs->lender, lent, O_RDONLY | O_NONBLOCK, opened);
	AUTO_CLOSE int handle = host_open_origin(node->mount, inode->origin);
	struct stat st;
	if (handle < 0 || fstat(handle, &st) || !S_ISREG(st.st_mode))
		return -ENOENT;
	return opened_from_fd(reopen_fd(handle, O_RDONLY | O_NONBLOCK), opened);
}
