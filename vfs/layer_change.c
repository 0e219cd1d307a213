/*
 * The operations that change a layer. Each does all that can fail first, then changes the tree and journals
 * the result in one transaction. A file leaves the store only after the journal has stopped naming it.
 */
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/xattr.h>

#include "base/clock.h"
#include "vfs/journal.h"
#include "vfs/mirror.h"
#include "vfs/watch.h"

#define MAX_LINKS 65000
#define FOLDER_SIZE 4096

static struct store *store_of(const struct vfs_node *node)
{
	return layer_of(node->mount)->store;
}

static void note_change(struct vfs_inode *inode)
{
	inode->attr.st_ctim = file_time_now();
	journal_inode(inode);
	mirror_update_aliases(inode);
}

static void note_folder_change(struct vfs_node *dir, int subfolders)
{
	/* A count of 1 is how some file systems say that they do not count. */
	if (dir->attr->st_nlink >= 2)
		dir->attr->st_nlink = MAX(2, (long)dir->attr->st_nlink + subfolders);
	dir->attr->st_mtim = file_time_now();
	note_change(dir->inode);
}

static bool name_is_on_host(const struct vfs_node *node)
{
	return node && (node->stored ? node->covers_lower : vfs_type(node) != 0);
}

static void put_name(struct vfs_node *node, struct vfs_node *dir, const char *name)
{
	struct vfs_node *previous = node_child(dir, name);
	bool covers_lower = name_is_on_host(previous);
	if (previous)
		node_take_out(previous);
	node_attach(node, dir, name);
	node_set_stored(node, true, covers_lower);
	journal_name(dir, node->name);
}

static void vacate_name(struct vfs_node *node)
{
	bool needs_whiteout = name_is_on_host(node);
	node_take_out(node);
	if (needs_whiteout)
		node_set_stored(node_add(node->parent, node->name), true, true);
	journal_name(node->parent, node->name);
}

struct vfs_node *layer_new_node(struct vfs_node *dir, const char *name, const struct vfs_new *file)
{
	struct vfs_inode *inode = inode_new(layer_of(dir->mount), 0);
	struct stat *attr = &inode->attr;
	attr->st_mode = file->mode;
	attr->st_uid = file->uid;
	attr->st_gid = file->gid;
	attr->st_rdev = file->device;
	attr->st_nlink = !name ? 0 : S_ISDIR(file->mode) ? 2 : 1;
	if (S_ISDIR(file->mode))
		attr->st_size = FOLDER_SIZE;
	if (S_ISLNK(file->mode)) {
		inode->link_target = xstrdup(file->link_target);
		attr->st_size = (off_t)strlen(file->link_target);
	}
	inode_recharge(inode);
	struct vfs_node *node = node_new(dir->mount, dir, name ?: short_printf("#%lu", attr->st_ino).text);
	inode_bind(node, inode);
	return node;
}

int layer_create(struct vfs_node *dir, const char *name, const struct vfs_new *file, struct vfs_node **node,
		 struct vfs_opened *opened)
{
	int err = copy_up(dir, true) ?: store_begin(store_of(dir), file->leads_to_mount);
	if (err)
		return err;
	watch_catch_up(dir->mount->vfs);
	*node = layer_new_node(dir, name, file);
	struct vfs_inode *inode = (*node)->inode;
	if (S_ISREG(file->mode)) {
		struct vfs_opened created;
		err = inode_create_file(inode, file->open_flags, &created);
		if (err)
			return err;
		if (opened)
			*opened = created;
		else
			close(created.fd);
	}
	if (!name) {
		inode->linkable = !(file->open_flags & O_EXCL);
		if (!inode->linkable)
			inode_remove_file(inode);
		return 0;
	}
	journal_inode(inode);
	put_name(*node, dir, name);
	note_folder_change(dir, S_ISDIR(file->mode));
	store_commit(store_of(dir));
	watch_note_new_file(*node);
	return 0;
}

int layer_link(struct vfs_node *node, struct vfs_node *dir, const char *name)
{
	lower_link_consult(node);
	if (!node->attr->st_nlink && !(node->inode && node->inode->linkable))
		return -ENOENT;
	if (node->attr->st_nlink >= MAX_LINKS)
		return -EMLINK;
	int err = copy_up(node, true) ?: copy_up(dir, true) ?: store_begin(store_of(dir), false);
	if (err)
		return err;
	struct vfs_inode *inode = node->inode;
	struct vfs_node *alias = node_new(dir->mount, dir, name);
	inode_bind(alias, inode);
	inode->attr.st_nlink++;
	inode->attr.st_ctim = file_time_now();
	inode->linkable = false;
	mirror_update_aliases(inode);
	journal_whole_inode(inode);
	put_name(alias, dir, name);
	note_folder_change(dir, 0);
	store_commit(store_of(dir));
	watch_notify_self(alias, IN_ATTRIB);
	watch_notify_name(dir, name, alias, IN_CREATE, 0);
	return 0;
}

static int check_folder_is_empty(struct vfs_node *dir)
{
	FOR_EACH_CHILD(child, dir)
		if (child->stored && vfs_type(child))
			return -ENOTEMPTY;
	return host_list(dir, NULL);
}

/* Of a folder that is being removed. A restore brings back only the whiteouts that are on record as gone. */
static void drop_child(struct vfs_node *child)
{
	bool was_stored = child->stored;
	node_take_out(child);
	if (was_stored)
		journal_name(child->parent, child->name);
}

static void drop_link(struct vfs_node *node)
{
	baseline_note(node);
	if (vfs_is_dir(node)) {
		while (node->children)
			drop_child(node->children);
		node->removed = true;
	}
	if (!node->inode) {
		lower_link_note_removal(node);
		return;
	}
	if (vfs_is_dir(node) || node->attr->st_nlink == 1)
		journal_end_of_xattrs(node->inode);
	node->attr->st_nlink = vfs_is_dir(node) || !node->attr->st_nlink ? 0 : node->attr->st_nlink - 1;
	note_change(node->inode);
}

static void after_dropping_link(struct vfs_node *node)
{
	if (node->attr->st_nlink)
		return;
	if (node->inode)
		inode_remove_file(node->inode);
	watch_notify_self(node, IN_DELETE_SELF);
}

int layer_remove(struct vfs_node *node)
{
	struct vfs_node *dir = node->parent;
	int err = vfs_is_dir(node) ? check_folder_is_empty(node) : 0;
	err = err ?: copy_up(dir, true) ?: store_begin(store_of(dir), true);
	if (err)
		return err;
	watch_catch_up(dir->mount->vfs);
	drop_link(node);
	vacate_name(node);
	note_folder_change(dir, -vfs_is_dir(node));
	store_commit(store_of(dir));
	if (!vfs_is_dir(node))
		watch_notify_self(node, IN_ATTRIB);
	after_dropping_link(node);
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
	bool a_covered = a->covers_lower;
	a->covers_lower = b->covers_lower;
	b->covers_lower = a_covered;
	node_exchange(a, b);
	journal_name(a->parent, a->name);
	journal_name(b->parent, b->name);
	note_change(b->inode);
}

int layer_rename(struct vfs_node *node, struct vfs_node *dir, const char *name, struct vfs_node *victim,
		 unsigned flags)
{
	bool exchange = victim && (flags & RENAME_EXCHANGE);
	int err = victim && !exchange && vfs_is_dir(victim) ? check_folder_is_empty(victim) : 0;
	err = err ?: copy_up(node, true) ?: copy_up(dir, true) ?: (exchange ? copy_up(victim, true) : 0);
	err = err ?: store_begin(store_of(dir), false);
	if (err)
		return err;
	watch_catch_up(dir->mount->vfs);
	struct vfs_node *old_dir = node->parent;
	AUTO_FREE char *old_name = xstrdup(node->name);
	int folders_in = vfs_is_dir(node), folders_out = victim && vfs_is_dir(victim);
	if (exchange) {
		exchange_names(node, victim);
	} else {
		if (victim)
			drop_link(victim);
		vacate_name(node);
		put_name(node, dir, name);
	}
	note_change(node->inode);
	note_folder_change(dir, folders_in - folders_out);
	note_folder_change(old_dir, (exchange ? folders_out : 0) - folders_in);
	store_commit(store_of(dir));

	notify_move(node, old_dir, old_name);
	if (victim && !exchange)
		watch_notify_self(victim, IN_ATTRIB);
	watch_notify_self(node, IN_MOVE_SELF);
	if (victim && !exchange)
		after_dropping_link(victim);
	if (exchange) {
		notify_move(victim, dir, name);
		watch_notify_self(victim, IN_MOVE_SELF);
	}
	return 0;
}

static int change_file(struct vfs_inode *inode, const struct vfs_change *change)
{
	struct vfs_opened file;
	bool empties = (change->what & VFS_SET_SIZE) && !change->size;
	int err = body_thaw(inode, !empties) ?: inode_open_file(inode, O_PATH, &file);
	if (err)
		return err;
	AUTO_CLOSE int fd = file.fd;
	if (change->what & VFS_SET_SIZE)
		return or_errno(truncate(fd_path(fd).text, change->size));
	return or_errno(utimensat(AT_FDCWD, fd_path(fd).text, change->times, 0));
}

static void set_time(struct timespec *time, struct timespec value)
{
	if (value.tv_nsec != UTIME_OMIT)
		*time = value.tv_nsec == UTIME_NOW ? file_time_now() : value;
}

int layer_change(struct vfs_node *node, const struct vfs_change *change)
{
	bool empties = (change->what & VFS_SET_SIZE) && !change->size;
	int err = copy_up(node, !empties) ?: store_begin(store_of(node), empties);
	if (err)
		return err;
	struct stat *attr = node->attr;
	/* A regular file's size and times are those of its file in the store, and the host tells watchers. */
	bool in_store = S_ISREG(attr->st_mode) && (change->what & (VFS_SET_SIZE | VFS_SET_TIMES));
	err = in_store ? change_file(node->inode, change) : 0;
	/* An old reader may be all that is left of a removed file, and then there is only the record. */
	if (err && !(err == -ENOENT && !attr->st_nlink))
		return err;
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
	note_change(node->inode);
	store_commit(store_of(node));
	if (!in_store)
		watch_notify(node, IN_ATTRIB);
	return 0;
}

static size_t xattr_names_size(const struct vfs_inode *inode)
{
	size_t size = 0;
	const struct xattr *xattr;
	LL_FOREACH(inode->xattrs, xattr)
		size += strlen(xattr->name) + 1;
	return size;
}

int layer_set_xattr(struct vfs_node *node, const char *name, const struct buffer *value, int flags)
{
	AUTO_BUFFER struct buffer old_value = {0};
	bool exists = node->mount->ops->get_xattr(node, name, &old_value) == 0;
	if (exists && (flags & XATTR_CREATE))
		return -EEXIST;
	if (!exists && (!value || (flags & XATTR_REPLACE)))
		return -ENODATA;
	int err = copy_up(node, true) ?: store_begin(store_of(node), !value);
	if (err)
		return err;
	if (!exists && xattr_names_size(node->inode) + strlen(name) >= XATTR_LIST_MAX)
		return -ENOSPC;
	inode_put_xattr(node->inode, name, value);
	inode_recharge(node->inode);
	journal_xattr(node->inode, name, value);
	note_change(node->inode);
	store_commit(store_of(node));
	watch_notify(node, IN_ATTRIB);
	return 0;
}
