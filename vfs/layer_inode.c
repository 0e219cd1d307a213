/* The inodes of upper layers, and their files in the store. */
#include "base/clock.h"
#include "vfs/layer.h"
#include "vfs/mirror.h"

/* Above the inode numbers of the host folder below. */
#define FIRST_OVERLAY_INODE (1ULL << 40)

struct vfs_inode *inode_new(struct layer *layer, uint64_t id)
{
	struct store *store = layer->store;
	struct vfs_inode *inode = NEW(struct vfs_inode);
	inode->id = id ?: store->last_id + 1;
	store->last_id = MAX(store->last_id, inode->id);
	inode->layer = layer;
	inode->epoch = store->epoch.number;
	struct timespec now = file_time_now();
	inode->attr = (struct stat){
		.st_dev = layer->mount->device,
		.st_ino = inode->id + (*layer->host_path ? FIRST_OVERLAY_INODE : 1),
		.st_blksize = 4096,
		.st_atim = now,
		.st_mtim = now,
		.st_ctim = now,
	};
	HASH_ADD(hh, store->inodes, id, sizeof(inode->id), inode);
	return inode;
}

void inode_recharge(struct vfs_inode *inode)
{
	size_t charge = sizeof(*inode) + strlen(inode->origin ?: "") + strlen(inode->link_target ?: "");
	const struct xattr *xattr;
	LL_FOREACH(inode->xattrs, xattr)
		charge += sizeof(*xattr) + strlen(xattr->name) + xattr->value.capacity;
	inode->layer->store->record_bytes += charge - inode->charge;
	inode->charge = charge;
}

void node_set_stored(struct vfs_node *node, bool stored, bool covers_lower)
{
	size_t charge = sizeof(*node) + NAME_MAX;
	layer_of(node->mount)->store->record_bytes += (stored ? charge : 0) - (node->stored ? charge : 0);
	node->stored = stored;
	node->covers_lower = covers_lower;
}

void node_take_out(struct vfs_node *node)
{
	node_set_stored(node, false, false);
	node_detach(node);
}

void inode_free(struct vfs_inode *inode)
{
	struct store *store = inode->layer->store;
	if (inode->linkable)
		inode_remove_file(inode);
	while (inode->xattrs)
		inode_put_xattr(inode, inode->xattrs->name, NULL);
	if (inode->lower_link)
		inode->lower_link->inode = NULL;
	body_forget_writer(inode);
	store->record_bytes -= inode->charge;
	HASH_DEL(store->inodes, inode);
	free(inode->origin);
	free(inode->link_target);
	free(inode->text);
	free(inode);
}

void inode_bind(struct vfs_node *node, struct vfs_inode *inode)
{
	node->inode = inode;
	node->attr = &inode->attr;
	DL_PREPEND2(inode->aliases, node, previous_alias, next_alias);
	if (!node->detached && !vfs_is_dir(node))
		mirror_forget(node);
}

void inode_unbind(struct vfs_node *node)
{
	struct vfs_inode *inode = TAKE(node->inode);
	node->attr = &node->own_attr;
	DL_DELETE2(inode->aliases, node, previous_alias, next_alias);
	if (!inode->aliases && !inode->lower_link)
		inode_free(inode);
}

int inode_create_file(struct vfs_inode *inode, int flags, struct vfs_opened *opened)
{
	flags |= O_CREAT | O_EXCL | O_CLOEXEC;
	inode->epoch = inode->layer->store->epoch.number;
	body_note_writer(inode);
	int fd = store_entry_open(store_bodies(inode->layer->store), body_of(inode).text, flags);
	inode->has_file = fd >= 0;
	int err = opened_from_fd(fd, opened);
	if (err)
		inode_remove_file(inode);
	else
		inode->file = opened->id;
	return err;
}

static int write_out_text(struct vfs_inode *inode)
{
	struct vfs_opened file;
	int err = inode_create_file(inode, O_WRONLY, &file);
	if (err)
		return err;
	err = write_all(file.fd, inode->text, strlen(inode->text));
	close(file.fd);
	if (err)
		inode_remove_file(inode);
	else
		free(TAKE(inode->text));
	return err;
}

/* Once its name has gone, only a holder or the guest's own descriptor leads to the file. */
static int handle_of_removed_file(const struct vfs_inode *inode)
{
	const struct vfs_node *alias;
	DL_FOREACH2(inode->aliases, alias, next_alias)
		if (alias->fd >= 0 && !vfs_is_mount_root(alias))
			return alias->fd;
	return -ENOENT;
}

/*
 * A parent that has kept a name of a lent body may have put it in a snapshot since, and knows of no handle.
 */
static bool is_still_parents(const struct vfs_inode *inode, int handle)
{
	struct stat st;
	return inode->layer->store->lender && (fstat(handle, &st) || st.st_nlink || !(st.st_mode & S_IWUSR));
}

int inode_open_file(struct vfs_inode *inode, int flags, struct vfs_opened *opened)
{
	int fd = inode->text ? write_out_text(inode) : 0;
	if (!fd && inode->has_file) {
		fd = store_entry_open(store_bodies(inode->layer->store), body_of(inode).text, flags);
	} else if (!fd) {
		int handle = handle_of_removed_file(inode);
		bool is_barred = handle >= 0 && opens_for_writing(flags) && is_still_parents(inode, handle);
		fd = handle < 0 ? handle : is_barred ? -EACCES : reopen_fd(handle, flags);
	}
	/* A parent may have put another file in its place. */
	if (fd >= 0 && inode->file.inode && !inode->layer->store->lender) {
		*opened = (struct vfs_opened){fd, inode->file};
		return 0;
	}
	int err = opened_from_fd(fd, opened);
	if (!err)
		inode->file = opened->id;
	return err;
}

void inode_remove_file(struct vfs_inode *inode)
{
	const struct store *store = inode->layer->store;
	if (!inode->has_file || store->read_only)
		return;
	struct vfs_node *alias;
	DL_FOREACH2(inode->aliases, alias, next_alias)
		if (alias->holds && alias->fd < 0)
			alias->fd = store_entry_open(store_bodies(store), body_of(inode).text, O_PATH);
	if (!body_is_frozen(inode) || !store->has_snapshots)
		store_entry_remove(store_bodies(store), body_of(inode).text);
	inode->has_file = false;
}

void inode_take_file_attributes(struct vfs_inode *inode, const struct stat *st)
{
	struct stat *attr = &inode->attr;
	/*
	 * This says which descriptors may be reopened for writing, so of a lent body only an open tells it.
	 */
	if (!inode->layer->store->lender)
		inode->file = file_id_of(st);
	attr->st_size = st->st_size;
	attr->st_blocks = st->st_blocks;
	attr->st_atim = st->st_atim;
	attr->st_mtim = st->st_mtim;
	/* The change time of a frozen body moves whenever a fork links to it. */
	bool by_last_write = body_is_frozen(inode) && time_before(st->st_mtim, st->st_ctim);
	struct timespec changed = by_last_write ? st->st_mtim : st->st_ctim;
	if (time_before(attr->st_ctim, changed))
		attr->st_ctim = changed;
}

void inode_refresh(struct vfs_inode *inode)
{
	if (!S_ISREG(inode->attr.st_mode))
		return;
	struct stat st;
	if (inode->has_file
		    ? store_entry_stat(store_bodies(inode->layer->store), body_of(inode).text, &st) == 0
		    : handle_of_removed_file(inode) >= 0 && fstat(handle_of_removed_file(inode), &st) == 0)
		inode_take_file_attributes(inode, &st);
}

struct xattr *inode_find_xattr(const struct vfs_inode *inode, const char *name)
{
	struct xattr *xattr = inode->xattrs;
	while (xattr && !streq(xattr->name, name))
		xattr = xattr->next;
	return xattr;
}

void inode_put_xattr(struct vfs_inode *inode, const char *name, const struct buffer *value)
{
	struct xattr *xattr = inode_find_xattr(inode, name);
	if (xattr)
		buffer_free(&xattr->value);
	if (value && !xattr) {
		xattr = NEW(struct xattr);
		xattr->name = xstrdup(name);
		LL_APPEND(inode->xattrs, xattr);
	}
	if (value) {
		buffer_add(&xattr->value, value->data, value->length);
	} else if (xattr) {
		LL_DELETE(inode->xattrs, xattr);
		free(xattr->name);
		free(xattr);
	}
}
