#include "vfs/fs/host/host.h"

#include <ctype.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "base/clock.h"
#include "base/features.h"
#include "vfs/core/cache_ops.h"
#include "vfs/store/birth.h"

int host_adopt_top(struct vfs_mount *mount, int handle)
{
	AUTO_CLOSE int fd = handle;
	struct lower_entry top = {0};
	int err = host_tree_take_top(mount->host, fd, &top.st);
	if (err)
		return err;
	close_fd(&mount->root->fd);
	mount->root->fd = take_fd(&fd);
	lower_bind(mount->root, &top);
	return 0;
}

static int open_top(struct vfs_mount *mount)
{
	return host_adopt_top(mount, or_errno(open(mount->host->path, HANDLE_FLAGS)));
}

static int stat_path(UNUSED struct vfs *vfs, const char *path, struct stat *st)
{
	return or_errno(stat(path, st));
}

static int find_origin(struct vfs_mount *mount, const char *origin, struct lower_entry *found)
{
	*found = (struct lower_entry){0};
	AUTO_CLOSE int handle = host_tree_open(mount->host, mount->root->fd, origin, &found->st);
	return MIN(handle, 0);
}

static int open_origin(struct vfs_mount *mount, const char *origin, struct vfs_opened *opened)
{
	struct stat st;
	AUTO_CLOSE int handle = host_tree_open(mount->host, mount->root->fd, origin, &st);
	if (handle < 0 || !S_ISREG(st.st_mode))
		return handle < 0 ? handle : -ENXIO;
	return opened_from_fd(reopen_fd(handle, O_RDONLY | O_NONBLOCK), opened);
}

/* The parent's descriptor is at hand. */
static int open_entry_handle(struct vfs_node *node, int dir_fd)
{
	AUTO_CLOSE int fd = or_errno(openat(dir_fd, node->name, HANDLE_FLAGS));
	struct lower_entry found = {0};
	int err = fd < 0 ? fd : stat_with_birth(fd, "", &found.st);
	if (err)
		return err == -ENOENT ? lower_mark_stale(node) : err;
	/* A folder on the way to a mount is never looked up again, so it follows the host here. */
	if (node->leads_to_mount && S_ISDIR(found.st.st_mode) &&
	    !host_tree_is_off_limits(node->mount->host, dir_fd, node->name, &found.st))
		lower_bind(node, &found);
	return lower_is_bound_to(node, &found) ? take_fd(&fd) : lower_mark_stale(node);
}

static int open_folder_by_origin(struct vfs_node *dir)
{
	const char *origin = inode_lower_path(dir->inode->record);
	struct lower_entry found = {0};
	AUTO_CLOSE int fd =
		origin ? host_tree_open(dir->mount->host, dir->mount->root->fd, origin, &found.st) : -ENOENT;
	if (fd < 0 || !S_ISDIR(found.st.st_mode))
		return fd < 0 ? fd : -ENOENT;
	lower_bind(dir, &found);
	return take_fd(&fd);
}

/* These two are found by their paths, which the host may have given to other folders. */
static bool has_usable_fd(struct vfs_node *dir)
{
	if ((dir->inode || dir->leads_to_mount) && dir->fd_is_cached && !lower_is_fresh(dir))
		node_close_fd(dir);
	return dir->fd >= 0;
}

int host_folder_fd(struct vfs_node *dir)
{
	/* Down from the nearest folder that is open, without recursion: trees can be very deep. */
	AUTO_FREE struct vfs_node **closed = NULL;
	size_t count = 0;
	for (struct vfs_node *step = dir; !has_usable_fd(step); step = step->parent) {
		APPEND(closed, count) = step;
		if (step->inode)
			break;
	}
	while (count--) {
		struct vfs_node *step = closed[count];
		int fd =
			step->inode ? open_folder_by_origin(step) : open_entry_handle(step, step->parent->fd);
		if (fd < 0)
			return fd;
		node_cache_fd(step, fd);
	}
	node_touch_fd(dir);
	return dir->fd;
}

static int find_folder(struct vfs_node *dir)
{
	int fd = host_folder_fd(dir);
	return MIN(fd, 0);
}

int host_open_handle(struct vfs_node *node)
{
	if (vfs_is_dir(node)) {
		int fd = host_folder_fd(node);
		return fd < 0 ? fd : or_errno(fcntl(fd, F_DUPFD_CLOEXEC, 0));
	}
	if (node->fd >= 0)
		return or_errno(fcntl(node->fd, F_DUPFD_CLOEXEC, 0));
	int dir_fd = host_folder_fd(node->parent);
	return dir_fd < 0 ? dir_fd : open_entry_handle(node, dir_fd);
}

/*
 * One call less than opening a handle first. O_NONBLOCK keeps a FIFO swapped in by the host from stalling us.
 */
static int open_for_reading_at_once(struct vfs_node *node, int flags)
{
	int dir_fd = host_folder_fd(node->parent);
	if (dir_fd < 0)
		return dir_fd;
	struct open_how how = {
		.flags = flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
		.resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS,
	};
	int fd = or_errno(syscall(SYS_openat2, dir_fd, node->name, &how, sizeof(how)));
	return fd == -ENOENT || fd == -ELOOP || fd == -ENXIO ? lower_mark_stale(node) : fd;
}

/* What stat says must agree with what has been read. */
static void take_attributes(struct vfs_node *node, const struct lower_entry *found)
{
	if (!time_equal(node->own_attr.st_ctim, found->st.st_ctim) ||
	    node->own_attr.st_size != found->st.st_size)
		TELL_CACHE(node->mount->vfs, forget, node);
	lower_bind(node, found);
}

static int open_node(struct vfs_node *node, int flags, struct vfs_opened *opened)
{
	bool at_once =
		node->fd < 0 && !node->mount->host->options.uncached && feature_allowed(FEATURE_OPENAT2);
	const bool writes = opens_for_writing(flags);
	AUTO_CLOSE int fd = writes    ? host_open_to_write(node, flags | O_NONBLOCK)
			    : at_once ? open_for_reading_at_once(node, flags)
				      : -ENOSYS;
	if (!writes && (fd == -ENOSYS || fd == -EPERM)) {
		if (at_once && fd == -ENOSYS)
			feature_disable(FEATURE_OPENAT2);
		AUTO_CLOSE int handle = host_open_handle(node);
		/* O_NONBLOCK: never wait for a host process to give up a lease. */
		fd = handle < 0 ? handle : reopen_fd(handle, flags | O_NONBLOCK);
	}
	struct lower_entry found = {0};
	int err = fd < 0 ? fd : stat_with_birth(fd, "", &found.st);
	if (err)
		return err;
	bool became_private = node->mount->host->options.public_only && !(found.st.st_mode & S_IROTH);
	if (!lower_is_bound_to(node, &found) || became_private)
		return lower_mark_stale(node);
	if (node->mount->store && !node->detached)
		take_attributes(node, &found);
	if (!(flags & O_NONBLOCK))
		set_nonblocking(fd, false);
	*opened = (struct vfs_opened){take_fd(&fd), node->host};
	return 0;
}

/* A copy-up has to know through which of two mounts a reader came. */
static bool is_also_shown_elsewhere(const struct vfs_mount *mount)
{
	const struct vfs_mount *other;
	DL_FOREACH(mount->vfs->mounts, other) {
		if (other == mount || !other->host || !other->path || (mount->read_only && other->read_only))
			continue;
		const bool is_inside = path_below(mount->host->path, other->host->path);
		const struct vfs_mount *inner = is_inside ? mount : other, *outer = is_inside ? other : mount;
		const char *on_host = path_below(inner->host->path, outer->host->path),
			   *shown = path_below(inner->path, outer->path);
		if (on_host && (!shown || !streq(shown, on_host)))
			return true;
	}
	return false;
}

/* The mount follows its top if the host moves that, and the path may then lead to anything. */
static void check_top(const struct vfs_mount *mount)
{
	struct host_tree *tree = mount->host;
	struct stat st;
	struct statfs about = {0};
	if (tree->top_checked_in == mount->vfs->believed_since)
		return;
	tree->top_checked_in = mount->vfs->believed_since;
	tree->is_reached_by_path = mount->path && lstat(tree->path, &st) == 0 &&
				   same_file(file_id_of(&st), mount->root->host) &&
				   fstatfs(mount->root->fd, &about) == 0 && !is_also_shown_elsewhere(mount);
	tree->is_noexec = about.f_flags & ST_NOEXEC;
	tree->is_on_disk = about.f_type == EXT4_SUPER_MAGIC || about.f_type == XFS_SUPER_MAGIC ||
			   about.f_type == BTRFS_SUPER_MAGIC || about.f_type == TMPFS_MAGIC ||
			   about.f_type == OVERLAYFS_SUPER_MAGIC;
}

static bool host_path(struct vfs_node *node, struct buffer *out)
{
	const struct host_tree *tree = node->mount->host;
	check_top(node->mount);
	/* The user is told why a library there does not load. */
	return tree->is_reached_by_path && !(tree->is_noexec && is_name_of_library(node->name)) &&
	       lower_path_of(node, out);
}

static int find(struct vfs_node *dir, const char *name, struct lower_entry *found)
{
	int dir_fd = host_folder_fd(dir);
	int err = dir_fd < 0 ? dir_fd : stat_with_birth(dir_fd, name, &found->st);
	found->is_off_limits = !err && host_tree_is_off_limits(dir->mount->host, dir_fd, name, &found->st);
	return err;
}

/* Others can have names that are not listed. Even these can ignore case, so one name is tried in another. */
static bool is_exact(struct vfs_node *dir, const struct vfs_listing *listing)
{
	const struct host_tree *tree = dir->mount->host;
	check_top(dir->mount);
	if (!tree->is_on_disk || tree->options.skips_volumes || dir->host.device != tree->device)
		return false;
	FOR_EACH_LISTED(entry, listing) {
		char other[NAME_MAX + 1], *letter = strcpy(other, entry->d_name);
		while (*letter && !isalpha((unsigned char)*letter))
			letter++;
		if (!*letter || node_dentry(dir, other))
			continue;
		*letter ^= 'a' ^ 'A';
		return find(dir, other, &(struct lower_entry){0}) == -ENOENT;
	}
	return false;
}

static int find_again(struct vfs_node *node, bool by_name)
{
	struct lower_entry found = {0};
	int err = by_name ? lower_find(node->parent, node->name, &found)
			  : stat_with_birth(node->fd, "", &found.st);
	if (err || !lower_is_bound_to(node, &found))
		return err && err != -ENOENT ? err : lower_mark_stale(node);
	lower_bind(node, &found);
	return 0;
}

/* A descriptor does not tell whether the name still leads there, so only the name makes a node fresh. */
static int stat_afresh(struct vfs_node *node)
{
	if (node->fd < 0)
		return node->detached ? lower_mark_stale(node) : find_again(node, true);
	if (node->detached || node->leads_to_mount || vfs_is_mount_root(node) || lower_is_fresh(node))
		return find_again(node, false);
	if (find_again(node, true) == 0)
		return 0;
	const int err = find_again(node, false);
	lower_mark_stale(node);
	return err;
}

static void refresh(struct vfs_node *node)
{
	if (node->leads_to_mount && node->fd_is_cached)
		host_folder_fd(node);
	stat_afresh(node);
}

static int read_link(struct vfs_node *node, char target[PATH_MAX])
{
	int dir_fd = node->fd >= 0 ? node->fd : host_folder_fd(node->parent);
	int err = dir_fd < 0 ? dir_fd : read_link_at(dir_fd, node->fd >= 0 ? "" : node->name, target);
	return err == -EINVAL || err == -ENOENT ? lower_mark_stale(node) : err;
}

struct folder_scan {
	const struct vfs_node *dir;
	int fd;
	lower_visitor *visit;
	void *context;
};

/* A mount point or a Btrfs subvolume is listed with a number that is not its inode's, and may be another's.
 */
static bool may_be_private_folder(const struct hide_rules *hidden, const char *name,
				  const struct stat *listed)
{
	return hidden && S_ISDIR(listed->st_mode) &&
	       (hide_is_private_folder(hidden, file_id_of(listed)) ||
		(hidden->state_path && streq(name, path_last_name(hidden->state_path))));
}

static int visit_entry(const struct dirent64 *entry, void *context)
{
	const struct folder_scan *scan = context;
	struct stat st = {
		.st_dev = scan->dir->host.device, .st_ino = entry->d_ino, .st_mode = DTTOIF(entry->d_type)};
	const bool needs_stat = entry->d_type == DT_UNKNOWN ||
				may_be_private_folder(scan->dir->mount->host->hidden, entry->d_name, &st);
	if (needs_stat && fstatat(scan->fd, entry->d_name, &st, AT_SYMLINK_NOFOLLOW))
		return 0;
	if (scan->dir->mount->host->options.skips_volumes && host_tree_is_volume(scan->fd, entry->d_name))
		return 0;
	return scan->visit(entry->d_name, &st, scan->context);
}

static int visit_entries(struct vfs_node *dir, lower_visitor *visit, void *context)
{
	struct folder_scan scan = {dir, host_folder_fd(dir), visit, context};
	return scan.fd < 0 ? scan.fd : visit_folder(scan.fd, visit_entry, &scan);
}

static int get_xattr(struct vfs_node *node, const char *name, struct buffer *value)
{
	AUTO_CLOSE int handle = host_open_handle(node);
	if (handle < 0)
		return handle;
	int size = or_errno(
		getxattr(fd_path(handle).text, name, buffer_reserve(value, XATTR_SIZE_MAX), XATTR_SIZE_MAX));
	buffer_set_length(value, MAX(size, 0));
	return MIN(size, 0);
}

static int list_xattrs(struct vfs_node *node, struct buffer *names)
{
	AUTO_CLOSE int handle = host_open_handle(node);
	if (handle < 0)
		return handle;
	NOT_ZEROED char all[XATTR_LIST_MAX];
	int size = or_errno(listxattr(fd_path(handle).text, all, sizeof(all)));
	for (int offset = 0; offset < size; offset += (int)strlen(all + offset) + 1)
		if (starts_with(all + offset, "user."))
			buffer_add(names, all + offset, strlen(all + offset) + 1);
	return size == -EOPNOTSUPP ? 0 : MIN(size, 0);
}

static int statfs_node(struct vfs_node *node, struct statfs *st)
{
	return or_errno(fstatfs(node->mount->root->fd, st));
}

const struct lower_ops host_lower = {
	.open_top = open_top,
	.stat_path = stat_path,
	.find = find,
	.find_origin = find_origin,
	.open_origin = open_origin,
	.find_folder = find_folder,
	.refresh = refresh,
	.stat_afresh = stat_afresh,
	.open = open_node,
	.is_exact = is_exact,
	.host_path = host_path,
	.open_to_measure = host_open_handle,
	.read_link = read_link,
	.visit = visit_entries,
	.get_xattr = get_xattr,
	.list_xattrs = list_xattrs,
	.statfs = statfs_node,
	.open_handle = host_open_handle,
	.changes = &host_changes,
};
