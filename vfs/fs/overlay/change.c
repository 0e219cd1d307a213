/* The operations that change an overlay. Each does all that can fail first, and then makes one transaction.
 */
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/xattr.h>

#include "base/broker.h"
#include "base/clock.h"
#include "vfs/core/cache_ops.h"
#include "vfs/core/watch.h"
#include "vfs/fs/overlay/parts.h"
#include "vfs/store/commit.h"

#define MAX_LINKS 65000

static void note_change(struct vfs_node *node, bool stays_spare)
{
	struct inode *record = node_record(node);
	/* Linux stamps a file that has just been looked at with a finer clock, which runs ahead of ours. */
	const struct timespec now = file_time_now();
	if (time_before(record->attr.st_ctim, now))
		record->attr.st_ctim = now;
	record->is_busy = true;
	record->is_spare &= stays_spare;
	inode_changed(node->mount->store, record);
	TELL_CACHE(node->mount->vfs, update, node->inode);
}

void count_subfolders(struct inode *folder, int more)
{
	/* A count of 1 is how some file systems say that they do not count. */
	if (folder->attr.st_nlink >= 2)
		folder->attr.st_nlink = MAX(2, (long)folder->attr.st_nlink + more);
}

static void note_folder_change(struct vfs_node *dir, int subfolders)
{
	count_subfolders(node_record(dir), subfolders);
	dir->attr->st_mtim = file_time_now();
	note_change(dir, true);
}

/* Before a name in it changes. */
static int prepare_folder(struct vfs_node *dir, bool frees_space)
{
	int err = copy_up(dir, COPY_TO_CHANGE);
	/* It has been removed in a way that nobody in it was told of. */
	return err ?: !node_record(dir)->references ? -ENOENT : store_begin(dir->mount->store, frees_space);
}

static bool origin_of_name(const struct vfs_node *dir, const char *name, struct buffer *path)
{
	if (!overlay_is_reviewed(dir->mount) || !lower_origin_of(dir, path))
		return false;
	buffer_printf(path, "/%s", name);
	return true;
}

static void cover_with_folder(struct vfs_node *node)
{
	AUTO_BUFFER struct buffer path = {0};
	if (vfs_is_dir(node) && origin_of_name(node->parent, node->name, &path))
		folder_take_place(node, path.data);
}

static void put_name(struct vfs_node *node, struct vfs_node *dir, const char *name)
{
	const struct vfs_node *previous = node_child(dir, name);
	const struct dentry *dentry = node_dentry(dir, name);
	const bool was_vacant = !dentry && !(previous && vfs_type(previous));
	AUTO_BUFFER struct buffer path = {0};
	if (was_vacant && origin_of_name(dir, name, &path)) {
		/* The guest has seen that the host no longer has what an earlier change was based on. */
		base_drop(dir->mount->store, layer_of(dir->mount),
			  base_find(layer_of(dir->mount), path.data));
		if (vfs_type(node) == S_IFREG)
			git_note_covered(dir->mount, path.data, 0);
	}
	dentry_set(dir->mount->store, node_record(dir), name, node_record(node));
	node_attach(node, dir, name);
	node->is_upper = true;
	if (!was_vacant)
		cover_with_folder(node);
}

static void vacate_name(struct vfs_node *node)
{
	struct store *store = node->mount->store;
	struct vfs_node *dir = node->parent;
	struct lower_entry below;
	node_detach(node);
	if (!node->is_upper || lower_find(dir, node->name, &below) != -ENOENT) {
		dentry_set(store, node_record(dir), node->name, NULL);
		return;
	}
	dentry_drop(store, node_dentry(dir, node->name));
	AUTO_BUFFER struct buffer path = {0};
	if (origin_of_name(dir, node->name, &path))
		base_drop(store, layer_of(node->mount), base_find(layer_of(node->mount), path.data));
}

static int make_body(struct vfs_node *node, int flags, struct vfs_opened *opened)
{
	struct vfs_opened created;
	watch_note_use(node, true);
	int err = node_body_create(node, flags, &created);
	if (!err && opened)
		*opened = created;
	else if (!err)
		close(created.fd);
	return err;
}

int overlay_create(struct vfs_node *dir, const char *name, const struct vfs_new *file, struct vfs_node **node,
		   struct vfs_opened *opened)
{
	struct store *store = dir->mount->store;
	int err = prepare_folder(dir, file->leads_to_mount);
	if (err)
		return err;
	watch_catch_up(dir->mount->vfs);
	struct inode *record = record_to_create(dir->mount, file);
	*node = node_new(dir->mount, dir, name ?: short_printf("#%lu", record->attr.st_ino).text);
	node_bind(*node, record);
	err = S_ISREG(file->mode) ? make_body(*node, file->open_flags, opened) : 0;
	if (!err && file->access_acl)
		xattr_set(store, record, ACCESS_ACL, file->access_acl);
	if (!err && file->default_acl)
		xattr_set(store, record, DEFAULT_ACL, file->default_acl);
	if (!err && name) {
		put_name(*node, dir, name);
		note_folder_change(dir, S_ISDIR(file->mode));
	} else {
		record->attr.st_nlink = 0;
		record->is_linkable = !err && !(file->open_flags & O_EXCL);
	}
	store_commit(store);
	if (!err && name)
		watch_note_new_file(*node);
	return err;
}

int overlay_link(struct vfs_node *node, struct vfs_node *dir, const char *name)
{
	if (!node->inode)
		links_consult(node);
	if (!node->attr->st_nlink && !(node->inode && node->inode->record->is_linkable))
		return -ENOENT;
	if (node->attr->st_nlink >= MAX_LINKS)
		return -EMLINK;
	int err = copy_up(node, COPY_TO_CHANGE) ?: prepare_folder(dir, false);
	struct inode *record = node_record(node);
	if (err || !(record->references || record->is_linkable))
		return err ?: -ENOENT;
	struct vfs_node *alias = node_new(dir->mount, dir, name);
	node_bind(alias, record);
	record->attr.st_nlink++;
	record->is_linkable = false;
	note_change(alias, false);
	put_name(alias, dir, name);
	note_folder_change(dir, 0);
	store_commit(dir->mount->store);
	watch_notify_self(alias, IN_ATTRIB);
	watch_notify_name(dir, name, alias, IN_CREATE, 0);
	return 0;
}

static int check_folder_is_empty(struct vfs_node *dir)
{
	folder_drop_removed(dir);
	for (const struct dentry *dentry = dir->inode ? dir->inode->record->entries : NULL; dentry;
	     dentry = dentry->hh.next)
		if (dentry->inode)
			return -ENOTEMPTY;
	return lower_list(dir, NULL);
}

/* Before a name is removed or replaced. */
static int prepare_victim(struct vfs_node *node)
{
	int err = vfs_is_dir(node) ? check_folder_is_empty(node) : 0;
	if (err || node->is_upper || !overlay_is_reviewed(node->mount))
		return err;
	err = node->mount->lower->stat_afresh(node);
	links_consult(node);
	return err ?: node->detached ? -ESTALE : 0;
}

static void drop_link(struct vfs_node *node)
{
	if (!node->is_upper) {
		const struct version version = lower_version(node);
		note_base(node, &version);
	}
	if (!node->inode || node->attr->st_nlink <= 1)
		note_loss_of_contents(node);
	if (vfs_is_dir(node)) {
		folder_note_removal(node);
		while (node->children)
			node_detach(node->children);
		node->removed = true;
	}
	struct inode *record = node_record(node);
	if (!record) {
		links_note_removal(node);
		return;
	}
	record->attr.st_nlink = vfs_is_dir(node) || !record->attr.st_nlink ? 0 : record->attr.st_nlink - 1;
	note_change(node, false);
	if (!record->link)
		return;
	struct host_link link = *record->link;
	link.names_removed++;
	link.inode = record->attr.st_nlink ? record : NULL;
	overlay_of(node->mount)->may_have_nameless_copy |= link.inode && record->references <= 2;
	host_link_set(node->mount->store, layer_of(node->mount), &link);
}

/*
 * Before it loses a name. A file that is open lasts until its last close, and the host tells of that unless
 * the body has other names or holders. True if it will.
 */
static bool await_deletion(struct vfs_node *node)
{
	const struct store *store = node->mount->store;
	const struct inode *record = node_record(node);
	if (!watch_is_on(node) || !record || !record->has_body || record->attr.st_nlink != 1 || node->holds ||
	    store->is_foreign || body_is_frozen(store, record))
		return false;
	watch_mute(node->inode->aliases);
	int fd = body_open(store, record, O_RDONLY | O_NOATIME);
	const bool is_awaited = fd >= 0 && probe_lease(fd, F_WRLCK) == -EAGAIN &&
				watch_await(node, fd, IN_DELETE_SELF | IN_ONESHOT);
	close_fd(&fd);
	watch_unmute(node);
	return is_awaited;
}

static void notify_if_deleted(struct vfs_node *node, bool is_awaited)
{
	if (!node->attr->st_nlink && !is_awaited)
		watch_notify_self(node, IN_DELETE_SELF);
}

int overlay_remove(struct vfs_node *node)
{
	struct vfs_node *dir = node->parent;
	int err = prepare_victim(node) ?: prepare_folder(dir, true);
	if (err)
		return err;
	watch_catch_up(dir->mount->vfs);
	const bool is_awaited = await_deletion(node);
	drop_link(node);
	vacate_name(node);
	note_folder_change(dir, -vfs_is_dir(node));
	store_commit(dir->mount->store);
	if (!vfs_is_dir(node))
		watch_notify_self(node, IN_ATTRIB);
	notify_if_deleted(node, is_awaited);
	watch_notify_name(dir, node->name, node, IN_DELETE, 0);
	return 0;
}

static void notify_move(struct vfs_node *node, struct vfs_node *old_dir, const char *old_name)
{
	uint32_t cookie = watch_new_cookie(node->mount->vfs);
	watch_notify_name(old_dir, old_name, node, IN_MOVED_FROM, cookie);
	watch_notify_name(node->parent, node->name, node, IN_MOVED_TO, cookie);
}

static void exchange_names(struct vfs_node *a, struct vfs_node *b)
{
	struct store *store = a->mount->store;
	node_exchange(a, b);
	dentry_set(store, node_record(a->parent), a->name, node_record(a));
	dentry_set(store, node_record(b->parent), b->name, node_record(b));
	note_change(b, false);
	cover_with_folder(a);
	cover_with_folder(b);
}

/* Editors save by a rename. If the old file had been moved here, the new one is the other half of that move.
 */
static void inherit_move(struct vfs_node *node, const struct vfs_node *victim)
{
	struct inode *record = node_record(node);
	const struct inode *old = node_record(victim);
	if (!overlay_is_reviewed(node->mount) || record->origin || record->attr.st_nlink != 1 ||
	    vfs_type(node) != S_IFREG || vfs_type(victim) != S_IFREG || victim->attr->st_nlink != 1)
		return;
	AUTO_BUFFER struct buffer lower = {0}, place = {0};
	const char *origin = old ? old->origin : lower_origin_of(victim, &lower) ? lower.data : NULL;
	folder_path(node_record(victim->parent), &place);
	buffer_printf(&place, "/%s", victim->name);
	if (origin && !streq(origin, place.data))
		inode_set_origin(node->mount->store, record, origin);
}

int overlay_rename(struct vfs_node *node, struct vfs_node *dir, const char *name, struct vfs_node *victim,
		   unsigned flags)
{
	struct vfs_node *old_dir = node->parent;
	bool exchange = victim && (flags & RENAME_EXCHANGE);
	int err = victim && !exchange ? prepare_victim(victim) : 0;
	err = err ?: copy_up(node, COPY_TO_CHANGE) ?: (exchange ? copy_up(victim, COPY_TO_CHANGE) : 0);
	err = err ?: prepare_folder(old_dir, false) ?: prepare_folder(dir, false);
	if (err)
		return err;
	watch_catch_up(dir->mount->vfs);
	const bool is_awaited = victim && !exchange && await_deletion(victim);
	AUTO_FREE char *old_name = xstrdup(node->name);
	int folders_in = vfs_is_dir(node), folders_out = victim && vfs_is_dir(victim);
	if ((folders_in && lower_shows_in(node)) || (exchange && folders_out && lower_shows_in(victim)))
		overlay_of(dir->mount)->may_have_moved_folder = true;
	if (exchange) {
		exchange_names(node, victim);
	} else {
		if (victim) {
			inherit_move(node, victim);
			drop_link(victim);
		}
		vacate_name(node);
		put_name(node, dir, name);
	}
	note_change(node, false);
	note_folder_change(dir, folders_in - folders_out);
	note_folder_change(old_dir, (exchange ? folders_out : 0) - folders_in);
	store_commit(dir->mount->store);

	notify_move(node, old_dir, old_name);
	if (victim && !exchange)
		watch_notify_self(victim, IN_ATTRIB);
	watch_notify_self(node, IN_MOVE_SELF);
	if (victim && !exchange)
		notify_if_deleted(victim, is_awaited);
	if (exchange) {
		notify_move(victim, dir, name);
		watch_notify_self(victim, IN_MOVE_SELF);
	}
	return 0;
}

static int change_file(struct vfs_node *node, const struct vfs_change *change)
{
	struct vfs_opened file;
	bool empties = (change->what & VFS_SET_SIZE) && !change->size;
	int err = node_body_thaw(node, !empties);
	watch_note_use(node, true);
	const struct store *store = node->mount->store;
	const struct inode *record = node_record(node);
	if (!err && !(change->what & VFS_SET_SIZE) && record->has_body && !store->is_foreign)
		return broker_set_times(store->bodies.fd, body_of(record).text, change->times);
	err = err ?: node_body_open(node, O_PATH, &file);
	if (err)
		return err;
	AUTO_CLOSE int fd = file.fd;
	if (!(change->what & VFS_SET_SIZE))
		return broker_set_times(fd, NULL, change->times);
	struct broker_job job = broker_job_at(BROKER_CHANGE, fd, NULL);
	job.request.flags = BROKER_SET_SIZE;
	job.request.size = change->size;
	/* A foreign store may lie in a write-through mount. */
	err = or_errno(truncate(fd_path(fd).text, change->size));
	return err == -EACCES && store->is_foreign ? broker_ask(&job) : err;
}

static void set_time(struct timespec *time, struct timespec value)
{
	if (value.tv_nsec != UTIME_OMIT)
		*time = value.tv_nsec == UTIME_NOW ? file_time_now() : value;
}

/* What its body is like now tells a later write. */
static void set_loses_set_id(struct vfs_node *node, bool loses)
{
	node_body_refresh(node);
	node_record(node)->loses_set_id = loses && fragile_bits(node->attr->st_mode);
}

void overlay_mind_writes(struct vfs_node *node, bool clears_set_id)
{
	struct inode *record = node_record(node);
	if (!record || record->loses_set_id == clears_set_id || store_begin(node->mount->store, true))
		return;
	set_loses_set_id(node, clears_set_id);
	inode_changed(node->mount->store, record);
	TELL_CACHE(node->mount->vfs, update, node->inode);
	store_commit(node->mount->store);
}

static uint32_t event_of(const struct vfs_change *change)
{
	const bool sets_one_time = change->what == VFS_SET_TIMES && (change->times[0].tv_nsec == UTIME_OMIT ||
								     change->times[1].tv_nsec == UTIME_OMIT);
	return !sets_one_time ? IN_ATTRIB : change->times[0].tv_nsec == UTIME_OMIT ? IN_MODIFY : IN_ACCESS;
}

int overlay_change(struct vfs_node *node, const struct vfs_change *change)
{
	bool empties = (change->what & VFS_SET_SIZE) && !change->size;
	int err = copy_up(node, empties ? COPY_TO_EMPTY : COPY_TO_CHANGE)
			  ?: store_begin(node->mount->store, empties);
	if (err)
		return err;
	struct stat *attr = node->attr;
	const bool minds_writes = node_record(node)->loses_set_id;
	if (minds_writes)
		set_loses_set_id(node, false);
	/* A regular file's size and times are those of its body, and the host tells watchers. */
	bool in_store = S_ISREG(attr->st_mode) && (change->what & (VFS_SET_SIZE | VFS_SET_TIMES));
	err = in_store ? change_file(node, change) : 0;
	/* An old reader may be all that is left of a removed file, and then there is only the record. */
	if (err && !(err == -ENOENT && !attr->st_nlink)) {
		set_loses_set_id(node, minds_writes);
		return err;
	}
	if (change->what & VFS_SET_MODE)
		attr->st_mode = (attr->st_mode & S_IFMT) | change->mode;
	if (change->what & VFS_SET_OWNER) {
		attr->st_uid = change->uid;
		attr->st_gid = change->gid;
	}
	if (change->what & VFS_SET_TIMES) {
		set_time(&attr->st_atim, change->times[0]);
		set_time(&attr->st_mtim, change->times[1]);
	}
	if (minds_writes)
		set_loses_set_id(node, true);
	note_change(node, vfs_is_dir(node) && change->what == VFS_SET_TIMES);
	store_commit(node->mount->store);
	if (!in_store)
		watch_notify(node, event_of(change));
	return 0;
}

static size_t xattr_names_size(const struct inode *inode)
{
	size_t size = 0;
	const struct xattr *xattr;
	LL_FOREACH(inode->xattrs, xattr)
		size += strlen(xattr->name) + 1;
	return size;
}

int overlay_set_xattr(struct vfs_node *node, const char *name, const struct buffer *value, int flags)
{
	AUTO_BUFFER struct buffer old_value = {0};
	bool exists = node->mount->ops->get_xattr(node, name, &old_value) == 0;
	if (exists && (flags & XATTR_CREATE))
		return -EEXIST;
	if (!exists && (!value || (flags & XATTR_REPLACE)))
		return -ENODATA;
	int err = copy_up(node, COPY_TO_CHANGE) ?: store_begin(node->mount->store, !value);
	if (err)
		return err;
	if (!exists && xattr_names_size(node_record(node)) + strlen(name) >= XATTR_LIST_MAX)
		return -ENOSPC;
	xattr_set(node->mount->store, node_record(node), name, value);
	note_change(node, false);
	store_commit(node->mount->store);
	watch_notify(node, IN_ATTRIB);
	return 0;
}
