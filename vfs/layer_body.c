/*
 * Sharing bodies with snapshots. A body is named by its inode and by the epoch in which it was made, and is
 * frozen when that epoch ends. The first change after that goes to a body of the present epoch.
 *
 * One of the two has to be a copy. While the guest has the file open, the snapshot gets the copy, so that
 * descriptors, mappings and locks from before and after all stay on one file.
 */
#include <stdio.h>
#include <sys/file.h>

#include "vfs/copier.h"
#include "vfs/journal.h"
#include "vfs/mirror.h"
#include "vfs/snapshot.h"
#include "vfs/watch.h"

#define DRAFT_NAME "draft"

struct short_text body_name(uint64_t id, uint64_t epoch)
{
	return epoch ? short_printf("%lu.%lu", id, epoch) : decimal(id);
}

bool body_name_parse(const char *name, uint64_t *id, uint64_t *epoch)
{
	char *end;
	*id = strtoull(name, &end, 10);
	*epoch = *end ? strtoull(end + 1, NULL, 10) : 0;
	return starts_with(name, DRAFT_NAME) || streq(name, body_name(*id, *epoch).text);
}

struct short_text body_of(const struct vfs_inode *inode)
{
	return body_name(inode->id, inode->epoch);
}

bool body_is_frozen(const struct vfs_inode *inode)
{
	return inode->epoch < inode->layer->store->epoch.number;
}

void body_note_writer(struct vfs_inode *inode)
{
	mirror_unsettle(inode);
	if (!inode->previous_written)
		DL_APPEND2(inode->layer->store->written, inode, previous_written, next_written);
}

void body_forget_writer(struct vfs_inode *inode)
{
	if (inode->previous_written)
		DL_DELETE2(inode->layer->store->written, inode, previous_written, next_written);
	inode->previous_written = NULL;
}

static int copy_body(const struct store *store, int from, const char *name, bool with_contents)
{
	store_entry_remove(store_bodies(store), name);
	AUTO_CLOSE int to = store_entry_open(store_bodies(store), name, O_WRONLY | O_CREAT | O_EXCL);
	int err = to < 0 ? to : copy_with_times(from, to, with_contents);
	if (err)
		store_entry_remove(store_bodies(store), name);
	return err;
}

static int copy_to_thaw(const struct vfs_inode *inode, int from, const char *name, bool with_contents)
{
	return with_contents ? copier_copy(inode->layer->mount->vfs, inode->layer->store, from, name)
			     : copy_body(inode->layer->store, from, name, false);
}

static int replace_with_copy(const struct vfs_inode *inode, int fd, const char *name)
{
	return copy_to_thaw(inode, fd, DRAFT_NAME, true)
		       ?: store_entry_rename(store_bodies(inode->layer->store), DRAFT_NAME, name);
}

static struct short_text next_body_of(const struct vfs_inode *inode)
{
	return body_name(inode->id, inode->layer->store->epoch.number);
}

static int link_as_next_body(const struct vfs_inode *inode)
{
	const struct store_folder files = store_bodies(inode->layer->store);
	store_entry_remove(files, next_body_of(inode).text);
	return store_entry_link(files, body_of(inode).text, next_body_of(inode).text);
}

static void move_to_next_body(struct vfs_inode *inode)
{
	inode->epoch = inode->layer->store->epoch.number;
	inode_refresh(inode);
	journal_inode(inode);
	store_commit(inode->layer->store);
	struct vfs_node *alias;
	DL_FOREACH2(inode->aliases, alias, next_alias)
		if (!alias->detached)
			mirror_forget(alias);
}

/* A fork that has it too may be reading it, or may be about to link to it. Gives the lock that keeps forks
 * away, or a negative number. */
static int lock_if_only_ours(const struct store *store, int fd)
{
	AUTO_CLOSE int lock = snapshots_lock(store->folder_fd, LOCK_EX | LOCK_NB);
	struct stat st;
	if (lock < 0 || fstat(fd, &st) || st.st_nlink != 1 || (st.st_mode & ALLPERMS) == SHARED_BODY_MODE)
		return -EBUSY;
	return take_fd(&lock);
}

/* The same host file goes on as the inode's body. */
static int thaw_in_place(struct vfs_inode *inode, int fd)
{
	const struct store *store = inode->layer->store;
	struct short_text frozen = body_of(inode);
	/* The copy comes first, since a link would make the file look changed to the copier. */
	int err = store->has_snapshots ? copy_to_thaw(inode, fd, DRAFT_NAME, true) : 0;
	err = err ?: link_as_next_body(inode);
	if (!err && store->has_snapshots)
		err = store_entry_rename(store_bodies(store), DRAFT_NAME, frozen.text);
	if (err) {
		store_entry_remove(store_bodies(store), next_body_of(inode).text);
		return err;
	}
	move_to_next_body(inode);
	if (!store->has_snapshots)
		store_entry_remove(store_bodies(store), frozen.text);
	return 0;
}

static int thaw_to_copy(struct vfs_inode *inode, int fd, bool with_contents)
{
	const struct store *store = inode->layer->store;
	struct short_text frozen = body_of(inode);
	int err = copy_to_thaw(inode, fd, next_body_of(inode).text, with_contents);
	if (err)
		return err;
	move_to_next_body(inode);
	if (!store->has_snapshots)
		store_entry_remove(store_bodies(store), frozen.text);
	return 0;
}

/* As at the copy-up of a removed file, the copy lasts as long as the nodes that lead to it. */
static int thaw_removed(struct vfs_inode *inode, int fd, bool with_contents)
{
	const struct store *store = inode->layer->store;
	int err = copy_to_thaw(inode, fd, DRAFT_NAME, with_contents);
	if (err)
		return err;
	struct vfs_node *alias;
	DL_FOREACH2(inode->aliases, alias, next_alias) {
		if (vfs_is_mount_root(alias))
			continue;
		node_close_fd(alias);
		alias->fd = store_entry_open(store_bodies(store), DRAFT_NAME, O_PATH);
	}
	store_entry_remove(store_bodies(store), DRAFT_NAME);
	inode->epoch = store->epoch.number;
	inode_refresh(inode);
	return 0;
}

static int thaw(struct vfs_inode *inode, bool with_contents)
{
	struct store *store = inode->layer->store;
	struct vfs_opened frozen;
	int err = store_begin(store, !with_contents) ?: inode_open_file(inode, O_RDONLY, &frozen);
	if (err)
		return err;
	AUTO_CLOSE int fd = frozen.fd;
	if (!inode->has_file)
		return thaw_removed(inode, fd, with_contents);
	bool is_worth_keeping =
		!store->lender && (!store->has_snapshots || probe_lease(fd, F_WRLCK) == -EAGAIN);
	AUTO_CLOSE int lock = is_worth_keeping ? lock_if_only_ours(store, fd) : -1;
	return lock >= 0 ? thaw_in_place(inode, fd) : thaw_to_copy(inode, fd, with_contents);
}

int body_thaw(struct vfs_inode *inode, bool with_contents)
{
	int err = 0;
	if (body_is_frozen(inode)) {
		const struct file_id old = inode->file;
		watch_mute(inode->aliases);
		err = thaw(inode, with_contents);
		watch_unmute(inode->aliases);
		if (!err && (inode->layer->store->lender || !same_file(old, inode->file)))
			layer_note_new_contents(inode->aliases, old);
	}
	if (!err)
		body_note_writer(inode);
	return err;
}

/* The journal moves to the new name first, so a kill loses nothing that the writer adds meanwhile. Until the
 * copy is in place no snapshot names the old one. */
static int part_from_writer(struct vfs_inode *inode)
{
	struct store *store = inode->layer->store;
	struct short_text frozen = body_of(inode);
	AUTO_CLOSE int fd = store_entry_open(store_bodies(store), frozen.text, O_RDONLY | O_NOATIME);
	if (fd < 0)
		return fd;
	/* Where leases are not to be had, any file may have a writer. */
	if (probe_lease(fd, F_RDLCK) == 0) {
		body_forget_writer(inode);
		return 0;
	}
	int err = store_begin(store, false) ?: link_as_next_body(inode);
	if (err)
		return err;
	move_to_next_body(inode);
	err = replace_with_copy(inode, fd, frozen.text);
	if (err)
		store_entry_remove(store_bodies(store), frozen.text);
	return err;
}

int bodies_part_from_writers(struct store *store)
{
	struct vfs_inode *inode, *next;
	DL_FOREACH_SAFE2(store->written, inode, next, next_written) {
		if (!inode->has_file || !inode->aliases) {
			body_forget_writer(inode);
			continue;
		}
		watch_mute(inode->aliases);
		int err = part_from_writer(inode);
		watch_unmute(inode->aliases);
		if (err)
			return err;
	}
	return 0;
}
