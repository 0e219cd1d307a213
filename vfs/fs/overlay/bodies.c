/* The bodies of nodes: opening them, also after their names have gone, and taking them back from snapshots.
 */
#include "base/broker.h"
#include "vfs/core/cache_ops.h"
#include "vfs/core/copier.h"
#include "vfs/core/watch.h"
#include "vfs/fs/overlay/parts.h"
#include "vfs/store/commit.h"

int node_body_create(struct vfs_node *node, int flags, struct vfs_opened *opened)
{
	int err = opened_from_fd(body_create(node->mount->store, node->inode->record, flags), opened);
	if (!err)
		node->inode->file = opened->id;
	return err;
}

static int write_out_text(struct store *store, struct inode *record)
{
	int err = body_write(store, record, record->text, record->attr.st_size);
	if (!err)
		free(TAKE(record->text));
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

static int open_removed_file(const struct vfs_node *node, int flags)
{
	const int handle = handle_of_removed_file(node->inode);
	struct stat st;
	/* Whoever has kept a name of a foreign body may have put it in a snapshot since. */
	if (handle >= 0 && opens_for_writing(flags) && node->mount->store->is_foreign &&
	    (fstat(handle, &st) || st.st_nlink || !(st.st_mode & S_IWUSR)))
		return -EACCES;
	return handle < 0 ? handle : broker_reopen(handle, flags);
}

int node_body_open(struct vfs_node *node, int flags, struct vfs_opened *opened)
{
	struct store *store = node->mount->store;
	struct vfs_inode *inode = node->inode;
	int fd = inode->record->text ? write_out_text(store, inode->record) : 0;
	fd = fd
		     ?: inode->record->has_body ? body_open(store, inode->record, flags)
						: open_removed_file(node, flags);
	/* A parent may have put another file in its place. */
	if (fd >= 0 && inode->file.inode && !store->is_foreign) {
		*opened = (struct vfs_opened){fd, inode->file};
		return 0;
	}
	int err = opened_from_fd(fd, opened);
	if (!err)
		inode->file = opened->id;
	return err;
}

void node_body_take_attributes(struct vfs_node *node, const struct stat *st)
{
	/* This says which descriptors may be reopened for writing, so of a foreign body only an open tells
	 * it.
	 */
	if (!node->mount->store->is_foreign)
		node->inode->file = file_id_of(st);
	body_take_attributes(node->mount->store, node->inode->record, st);
}

void node_body_refresh(struct vfs_node *node)
{
	const struct inode *record = node->inode->record;
	struct stat st;
	if (S_ISREG(record->attr.st_mode) &&
	    (record->has_body ? store_entry_stat(node->mount->store->bodies, body_of(record).text, &st)
			      : fstat(handle_of_removed_file(node->inode), &st)) == 0)
		node_body_take_attributes(node, &st);
}

static int copy_to(const struct vfs_node *node, int from, const char *name, bool with_contents)
{
	return with_contents ? copier_copy(node->mount->vfs, node->mount->store, from, name)
			     : body_copy(node->mount->store, from, name, false);
}

/* The copy lasts as long as the nodes that lead to it. */
static int thaw_removed(struct vfs_node *node, int fd, bool keeps_contents)
{
	const struct store *store = node->mount->store;
	int err = copy_to(node, fd, BODY_DRAFT_NAME, keeps_contents);
	if (err)
		return err;
	struct vfs_node *alias;
	DL_FOREACH2(node->inode->aliases, alias, next_alias) {
		if (vfs_is_mount_root(alias))
			continue;
		node_close_fd(alias);
		alias->fd = store_entry_open(store->bodies, BODY_DRAFT_NAME, O_PATH);
	}
	store_entry_remove(store->bodies, BODY_DRAFT_NAME);
	node->inode->record->epoch = store->epoch.number;
	return 0;
}

static int thaw(struct vfs_node *node, bool keeps_contents)
{
	struct store *store = node->mount->store;
	struct inode *record = node->inode->record;
	struct vfs_opened frozen;
	int err = store_begin(store, !keeps_contents) ?: node_body_open(node, O_RDONLY, &frozen);
	if (err)
		return err;
	AUTO_CLOSE int fd = frozen.fd;
	if (!record->has_body)
		return thaw_removed(node, fd, keeps_contents);
	AUTO_CLOSE int lock = body_lock_to_thaw(store, fd);
	if (lock >= 0)
		return (store->has_snapshots ? copy_to(node, fd, BODY_DRAFT_NAME, true) : 0)
			       ?: body_thaw_in_place(store, record);
	err = copy_to(node, fd, next_body_of(store, record).text, keeps_contents);
	if (!err)
		body_thaw_to_copy(store, record);
	return err;
}

static void note_thawed(struct vfs_node *node, struct file_id old)
{
	node_body_refresh(node);
	struct vfs_node *alias;
	DL_FOREACH2(node->inode->aliases, alias, next_alias)
		if (!alias->detached)
			TELL_CACHE(alias->mount->vfs, forget, alias);
	if (node->mount->store->is_foreign || !same_file(old, node->inode->file))
		node_note_new_contents(node, old);
}

int node_body_thaw(struct vfs_node *node, bool keeps_contents)
{
	struct vfs_inode *inode = node->inode;
	if (body_is_frozen(node->mount->store, inode->record)) {
		const struct file_id old = inode->file;
		watch_mute(inode->aliases);
		int err = thaw(node, keeps_contents);
		watch_unmute(inode->aliases);
		if (err)
			return err;
		note_thawed(node, old);
	}
	TELL_CACHE(node->mount->vfs, unsettle, inode);
	body_note_writer(node->mount->store, inode->record);
	return 0;
}
