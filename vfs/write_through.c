/*
 * A mount whose changes go straight to the host. Nothing in it is cached.
 *
 * Owners and set-id bits would be privileges on the host, so they are only remembered, for as long as the
 * sandbox runs. Device nodes are refused.
 */
#include <stdio.h>
#include <sys/xattr.h>

#include "vfs/lent.h"
#include "vfs/mount.h"

#define SET_ID_BITS (S_ISUID | S_ISGID)
#define MAX_RECORDED_FILES 1000000

struct recorded {
	struct file_id id;
	uid_t uid;
	gid_t gid;
	mode_t set_id_bits;
	UT_hash_handle hh;
};

struct write_through {
	struct recorded *records;
};

static struct recorded *find_record(const struct vfs_node *node)
{
	const struct write_through *state = node->mount->data;
	struct recorded *record;
	HASH_FIND(hh, state->records, &node->host, sizeof(node->host), record);
	return record;
}

static void drop_record(const struct vfs_node *node)
{
	struct write_through *state = node->mount->data;
	struct recorded *record = find_record(node);
	if (record)
		HASH_DEL(state->records, record);
	free(record);
}

static void apply_record(const struct vfs_node *node, struct stat *st)
{
	const struct recorded *record = find_record(node);
	if (!record)
		return;
	st->st_uid = record->uid;
	st->st_gid = record->gid;
	st->st_mode = (st->st_mode & ~SET_ID_BITS) | record->set_id_bits;
}

static int record(struct vfs_node *node, uid_t uid, gid_t gid, mode_t mode)
{
	struct write_through *state = node->mount->data;
	const struct host_options *options = &node->mount->host->options;
	if (uid == options->guest_uid && gid == options->guest_gid &&
	    !((mode ^ node->host_mode) & SET_ID_BITS)) {
		drop_record(node);
		return 0;
	}
	struct recorded *record = find_record(node);
	if (!record) {
		if (HASH_COUNT(state->records) >= MAX_RECORDED_FILES)
			return -ENOSPC;
		record = NEW(struct recorded);
		record->id = node->host;
		HASH_ADD(hh, state->records, id, sizeof(record->id), record);
	}
	record->uid = uid;
	record->gid = gid;
	record->set_id_bits = mode & SET_ID_BITS;
	apply_record(node, node->attr);
	return 0;
}

static int lookup(struct vfs_node *dir, const char *name, struct vfs_node **node)
{
	int err = host_lookup(dir, name, node);
	if (!err)
		apply_record(*node, (*node)->attr);
	return err;
}

static int stat_node(struct vfs_node *node, struct stat *st)
{
	host_refresh(node);
	apply_record(node, node->attr);
	*st = *node->attr;
	return 0;
}

static void look_again(struct vfs_node *node)
{
	struct stat st;
	node->checked_request = 0;
	stat_node(node, &st);
}

static void present(struct vfs_node *node, struct stat *st)
{
	host_present(node->mount, st);
	apply_record(node, st);
}

static int check_access(struct vfs_node *node, int mask)
{
	AUTO_CLOSE int handle = host_open_handle(node);
	if (handle < 0)
		return handle;
	/* Running a program needs only the right to read it, even on a noexec mount. */
	return or_errno(faccessat(AT_FDCWD, fd_path(handle).text, vfs_is_dir(node) ? mask : mask & ~X_OK,
				  AT_EACCESS));
}

/* The kernel drops set-id bits at a write, but not at a store through a shared mapping. */
static int disarm(struct vfs_node *node)
{
	if (!(node->host_mode & SET_ID_BITS))
		return 0;
	AUTO_CLOSE int handle = host_open_handle(node);
	if (handle < 0)
		return handle;
	return chmod(fd_path(handle).text, node->host_mode & ALLPERMS & ~SET_ID_BITS) ? -EACCES : 0;
}

static int open_node(struct vfs_node *node, int flags, struct vfs_opened *opened)
{
	return (opens_for_writing(flags) ? disarm(node) : 0) ?: host_open(node, flags, opened);
}

/* A hidden name cannot be taken: the host may have a file there, and ours would vanish at once. */
static int folder_for_new_name(struct vfs_node *dir, const char *name, bool is_folder)
{
	return name && host_name_is_hidden(dir, name, is_folder) ? -EACCES : host_folder_fd(dir);
}

static int create_regular(int dir_fd, const char *name, const struct vfs_new *file, struct stat *st,
			  struct vfs_opened *opened)
{
	int flags = file->open_flags | O_CLOEXEC | (name ? O_CREAT | O_EXCL : O_TMPFILE);
	AUTO_CLOSE int fd =
		or_errno(openat(dir_fd, name ?: ".", flags, file->mode & ALLPERMS & ~SET_ID_BITS));
	int err = fd < 0 ? fd : or_errno(fstat(fd, st));
	if (!err && opened)
		*opened = (struct vfs_opened){take_fd(&fd), file_id_of(st)};
	return err;
}

static int create_other(int dir_fd, const char *name, const struct vfs_new *file, struct stat *st)
{
	mode_t mode = file->mode & ~SET_ID_BITS;
	int err = -EPERM;
	if (S_ISDIR(mode))
		err = or_errno(mkdirat(dir_fd, name, mode & ALLPERMS));
	else if (S_ISLNK(mode))
		err = or_errno(symlinkat(file->link_target, dir_fd, name));
	else if (S_ISFIFO(mode) || S_ISSOCK(mode))
		err = or_errno(mknodat(dir_fd, name, mode, 0));
	return err ?: or_errno(fstatat(dir_fd, name, st, AT_SYMLINK_NOFOLLOW));
}

static int create(struct vfs_node *dir, const char *name, const struct vfs_new *file, struct vfs_node **node,
		  struct vfs_opened *opened)
{
	int dir_fd = folder_for_new_name(dir, name, S_ISDIR(file->mode));
	if (dir_fd < 0)
		return dir_fd;
	struct stat st;
	int err = S_ISREG(file->mode) ? create_regular(dir_fd, name, file, &st, opened)
				      : create_other(dir_fd, name, file, &st);
	if (err)
		return err;
	if (name) {
		/* What is there now is judged like anything else that the host shows. */
		*node = NULL;
		if (host_lookup(dir, name, node) || !same_file((*node)->host, file_id_of(&st)))
			*node = node_new(dir->mount, dir, name);
	} else {
		*node = node_new(dir->mount, dir, short_printf("#%lu", st.st_ino).text);
	}
	host_set_attributes(*node, &st);
	record(*node, file->uid, file->gid, file->mode | (st.st_mode & S_ISGID));
	return 0;
}

static int link_node(struct vfs_node *node, struct vfs_node *dir, const char *name)
{
	AUTO_CLOSE int handle = host_open_handle(node);
	int dir_fd = handle < 0 ? handle : folder_for_new_name(dir, name, false);
	if (dir_fd < 0)
		return dir_fd;
	/* This follows the link in /proc to the very file that we checked, and no further. */
	return or_errno(linkat(AT_FDCWD, fd_path(handle).text, dir_fd, name, AT_SYMLINK_FOLLOW));
}

static void name_is_gone(struct vfs_node *node)
{
	if (vfs_is_dir(node) || node->host_links == 1)
		drop_record(node);
	node_drop_cached_fd(node);
	node->removed = vfs_is_dir(node);
	node_detach(node);
}

static int remove_node(struct vfs_node *node)
{
	node_drop_cached_fd(node);
	int dir_fd = host_folder_fd(node->parent);
	int err = dir_fd < 0 ? dir_fd
			     : or_errno(unlinkat(dir_fd, node->name, vfs_is_dir(node) ? AT_REMOVEDIR : 0));
	if (!err)
		name_is_gone(node);
	return err;
}

static int rename_node(struct vfs_node *node, struct vfs_node *dir, const char *name, struct vfs_node *victim,
		       unsigned flags)
{
	bool exchange = flags & RENAME_EXCHANGE;
	int err = host_may_rename(node, dir, name, victim, flags);
	if (err)
		return err;
	/* A copy, since opening the second folder may push the first out of the cache. */
	AUTO_CLOSE int from_fd = host_open_handle(node->parent);
	int to_fd = from_fd < 0 ? from_fd : folder_for_new_name(dir, name, vfs_is_dir(node));
	if (to_fd < 0)
		return to_fd;
	/* If the guest sees nothing there but the host has something, it is hidden, and must survive. */
	struct stat st;
	if (!victim && fstatat(to_fd, name, &st, AT_SYMLINK_NOFOLLOW) == 0)
		return -EACCES;
	err = or_errno(renameat2(from_fd, node->name, to_fd, name, flags));
	if (err)
		return err;
	if (exchange) {
		node_exchange(node, victim);
		return 0;
	}
	if (victim)
		name_is_gone(victim);
	node_attach(node, dir, name);
	return 0;
}

static int change_on_host(struct vfs_node *node, const char *path, const struct vfs_change *change)
{
	int err = 0;
	if (change->what & VFS_SET_SIZE)
		err = disarm(node) ?: or_errno(truncate(path, change->size));
	if (!err && (change->what & VFS_SET_MODE)) {
		mode_t inherited = vfs_is_dir(node) ? change->mode & node->host_mode & S_ISGID : 0;
		err = or_errno(chmod(path, (change->mode & ~SET_ID_BITS) | inherited));
	}
	if (!err && (change->what & VFS_SET_TIMES))
		err = or_errno(utimensat(AT_FDCWD, path, change->times, 0));
	return err;
}

static int change_node(struct vfs_node *node, const struct vfs_change *change)
{
	AUTO_CLOSE int handle = host_open_handle(node);
	if (handle < 0)
		return handle;
	struct stat before = *node->attr;
	int err = change_on_host(node, fd_path(handle).text, change);
	if (err)
		return err;
	/* Changes nothing, but sets the change time and tells watchers, as a real chown would. */
	if (change->what == VFS_SET_OWNER && vfs_type(node) != S_IFLNK && !(node->host_mode & SET_ID_BITS))
		(void)chmod(fd_path(handle).text, node->host_mode & ALLPERMS);
	look_again(node);
	bool new_owner = change->what & VFS_SET_OWNER;
	return record(node, new_owner ? change->uid : before.st_uid, new_owner ? change->gid : before.st_gid,
		      change->what & VFS_SET_MODE ? change->mode : before.st_mode);
}

static int set_xattr(struct vfs_node *node, const char *name, const struct buffer *value, int flags)
{
	AUTO_CLOSE int handle = host_open_handle(node);
	if (handle < 0)
		return handle;
	if (!value)
		return or_errno(removexattr(fd_path(handle).text, name));
	return or_errno(setxattr(fd_path(handle).text, name, buffer_text(value), value->length, flags));
}

static int statfs_node(struct vfs_node *node, struct statfs *st)
{
	return or_errno(fstatfs(node->mount->root->fd, st));
}

static int sync_folder(struct vfs_node *dir)
{
	int handle = host_folder_fd(dir);
	AUTO_CLOSE int fd = handle < 0 ? handle : reopen_fd(handle, O_RDONLY | O_DIRECTORY);
	return fd < 0 ? fd : or_errno(fsync(fd));
}

static int lasting_fd(const struct vfs_mount *mount)
{
	return mount->root->fd;
}

static int hold(struct vfs_node *node)
{
	if (node->fd >= 0)
		return 0;
	int fd = vfs_is_dir(node) ? host_folder_fd(node) : host_open_handle(node);
	if (fd >= 0)
		node->fd = fd;
	return MIN(fd, 0);
}

static void borrow(struct vfs_node *node, int fd, UNUSED struct file_id id)
{
	node->fd = fd;
}

static void destroy(struct vfs_mount *mount)
{
	struct write_through *state = mount->data;
	HASH_FREE_ALL(state->records, free);
	free(state);
}

static const struct vfs_ops write_through_ops = {
	.lookup = lookup,
	.stat = stat_node,
	.present = present,
	.access = check_access,
	.read_link = host_read_link,
	.open = open_node,
	.list = host_list,
	.create = create,
	.link = link_node,
	.remove = remove_node,
	.rename = rename_node,
	.change = change_node,
	.get_xattr = host_get_xattr,
	.list_xattrs = host_list_xattrs,
	.set_xattr = set_xattr,
	.statfs = statfs_node,
	.sync_folder = sync_folder,
	.lasting_fd = lasting_fd,
	.hold = hold,
	.borrow = borrow,
	.destroy = destroy,
};

int write_through_mount(struct vfs *vfs, const char *host_path, const struct host_options *options,
			struct vfs_mount **mount)
{
	if (vfs->lender)
		return lent_write_through_mount(vfs, host_path, options, mount);
	struct host_options uncached = *options;
	uncached.uncached = true;
	*mount = mount_new(vfs, &write_through_ops, "hostfs", 0);
	(*mount)->data = NEW(struct write_through);
	return host_tree_open(*mount, host_path, &uncached);
}
