#include "vfs/host.h"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/xattr.h>

#include "base/features.h"
#include "vfs/hide.h"
#include "vfs/layer.h"
#include "vfs/lent.h"

#define HANDLE_FLAGS (O_PATH | O_NOFOLLOW | O_CLOEXEC)

/* Files of these kinds are the host kernel's controls, and /proc/self in them would be the supervisor. */
static bool is_kernel_interface(int fd)
{
	static const long kinds[] = {
		PROC_SUPER_MAGIC, SYSFS_MAGIC,    DEVPTS_SUPER_MAGIC, CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC,
		DEBUGFS_MAGIC,    TRACEFS_MAGIC,  SECURITYFS_MAGIC,   SELINUX_MAGIC,      BPF_FS_MAGIC,
		NSFS_MAGIC,       EFIVARFS_MAGIC, PSTOREFS_MAGIC,     BINFMTFS_MAGIC,     MQUEUE_MAGIC,
		CONFIGFS_MAGIC,   FUSECTL_MAGIC,
	};
	struct statfs st;
	if (fstatfs(fd, &st))
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (st.f_type == kinds[i])
			return true;
	return false;
}

int host_tree_open(struct vfs_mount *mount, const char *path, const struct host_options *options)
{
	struct vfs_node *top;
	if (mount->vfs->lender)
		return lender_find(mount->vfs->lender, path, &top) ?: lent_tree_open(mount, top, options);
	return host_tree_adopt(mount, or_errno(open(path, HANDLE_FLAGS)), path, options);
}

int host_stat_path(struct vfs *vfs, const char *path, struct stat *st)
{
	struct vfs_node *node;
	return vfs->lender ? lender_find(vfs->lender, path, &node) ?: vfs_stat(node, st)
			   : or_errno(stat(path, st));
}

int host_tree_adopt(struct vfs_mount *mount, int handle, const char *path, const struct host_options *options)
{
	AUTO_CLOSE int fd = handle;
	struct stat st;
	int err = fd < 0 ? fd : or_errno(fstat(fd, &st));
	if (err)
		return err;
	if (S_ISLNK(st.st_mode))
		return -ELOOP;
	if (is_kernel_interface(fd))
		return -EMEDIUMTYPE;
	mount->host = NEW(struct host_tree);
	*mount->host = (struct host_tree){*options, xstrdup(path), st.st_dev, st.st_dev, false};
	mount->root->fd = take_fd(&fd);
	host_set_attributes(mount->root, &st);
	return 0;
}

void host_tree_free(struct host_tree *tree)
{
	if (tree)
		free(tree->path);
	free(tree);
}

static bool is_volume(int dir_fd, const char *name)
{
	struct statx st;
	if (statx(dir_fd, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, 0, &st))
		return true;
	return st.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

static bool is_off_limits(const struct vfs_mount *mount, int dir_fd, const char *name, const struct stat *st)
{
	struct host_tree *tree = mount->host;
	if (mount->vfs->hidden && hide_is_private_folder(mount->vfs->hidden, file_id_of(st)))
		return true;
	if (tree->options.skips_volumes && is_volume(dir_fd, name))
		return true;
	if (st->st_dev == tree->device || st->st_dev == tree->last_safe_device)
		return false;
	AUTO_CLOSE int fd = openat(dir_fd, name, HANDLE_FLAGS);
	struct stat opened;
	if (fd < 0 || fstat(fd, &opened) || opened.st_dev != st->st_dev || is_kernel_interface(fd))
		return true;
	tree->last_safe_device = st->st_dev;
	return false;
}

int host_open_origin(struct vfs_mount *mount, const char *relative_path)
{
	if (is_lent(mount))
		return -EXDEV;
	AUTO_FREE char *names = xstrdup(relative_path);
	AUTO_BUFFER struct buffer path = {0};
	host_tree_path(mount->host, &path);
	AUTO_CLOSE int fd = or_errno(fcntl(mount->root->fd, F_DUPFD_CLOEXEC, 0));
	char *rest;
	for (char *name = strtok_r(names, "/", &rest); name && fd >= 0; name = strtok_r(NULL, "/", &rest)) {
		AUTO_CLOSE int dir_fd = fd;
		fd = is_dot_or_dot_dot(name) ? -ENOENT : or_errno(openat(dir_fd, name, HANDLE_FLAGS));
		if (fd < 0)
			return fd == -ENOTDIR ? -ENOENT : fd;
		struct stat st;
		if (fstat(fd, &st) || S_ISLNK(st.st_mode) || is_off_limits(mount, dir_fd, name, &st) ||
		    host_is_hidden_in(mount, &path, name, S_ISDIR(st.st_mode)))
			return -ENOENT;
		if (mount->host->options.public_only && S_ISDIR(st.st_mode) && !(st.st_mode & S_IXOTH) &&
		    *rest)
			return -ENOENT;
		buffer_printf(&path, "/%s", name);
	}
	return take_fd(&fd);
}

static bool is_fresh(const struct vfs_node *node)
{
	const struct vfs *vfs = node->mount->vfs;
	if (node->checked_request == vfs->request)
		return true;
	return !node->mount->host->options.uncached && node->checked_ms &&
	       node->checked_ms >= vfs->believed_since_ms && vfs->now_ms - node->checked_ms < VFS_CACHE_MS;
}

bool host_is_known(const struct vfs_node *node)
{
	return is_fresh(node);
}

static void mark_fresh(struct vfs_node *node)
{
	node->checked_ms = node->mount->vfs->now_ms;
	node->checked_request = node->mount->vfs->request;
}

static int stale(struct vfs_node *node)
{
	node->checked_ms = node->checked_request = 0;
	return -ESTALE;
}

void host_present(const struct vfs_mount *mount, struct stat *st)
{
	const struct host_options *options = &mount->host->options;
	if (options->owners == OWNERS_ARE_GUEST) {
		st->st_uid = options->guest_uid;
		st->st_gid = options->guest_gid;
	} else if (options->owners == OWNERS_OF_IMAGE) {
		/* Here guest_uid and guest_gid are those of whoever unpacked the image. */
		st->st_uid = st->st_uid == options->guest_uid ? 0 : st->st_uid;
		st->st_gid = st->st_gid == options->guest_gid ? 0 : st->st_gid;
	}
	if (!mount->device)
		return;
	/*
	 * The mount is one device to the guest. The result stays below 2^53, which JavaScript can count to.
	 */
	if (st->st_dev != mount->host->device)
		st->st_ino ^= (st->st_dev % 251 + 1) << 44;
	st->st_dev = mount->device;
}

void host_present_file(struct vfs_node *node, struct stat *st)
{
	if (node->lent)
		vfs_present(node->lent, st);
	host_present(node->mount, st);
}

void host_set_attributes(struct vfs_node *node, const struct stat *st)
{
	node->host = file_id_of(st);
	node->host_links = st->st_nlink;
	node->host_mode = st->st_mode;
	node->own_attr = *st;
	host_present(node->mount, &node->own_attr);
	mark_fresh(node);
}

static bool is_same_entry(const struct vfs_node *node, const struct stat *st)
{
	return same_file(node->host, file_id_of(st)) && (node->host_mode & S_IFMT) == (st->st_mode & S_IFMT);
}

/* The parent's descriptor is at hand. */
static int open_entry_handle(struct vfs_node *node, int dir_fd)
{
	AUTO_CLOSE int fd = or_errno(openat(dir_fd, node->name, HANDLE_FLAGS));
	struct stat st;
	int err = fd < 0 ? fd : or_errno(fstat(fd, &st));
	if (err)
		return err == -ENOENT ? stale(node) : err;
	/* A folder on the way to a mount is never looked up again, so it follows the host here. */
	if (node->leads_to_mount && S_ISDIR(st.st_mode) &&
	    !is_off_limits(node->mount, dir_fd, node->name, &st))
		host_set_attributes(node, &st);
	return is_same_entry(node, &st) ? take_fd(&fd) : stale(node);
}

static int open_folder_by_origin(struct vfs_node *dir)
{
	if (!dir->inode->origin)
		return -ENOENT;
	AUTO_CLOSE int fd = host_open_origin(dir->mount, dir->inode->origin);
	struct stat st;
	int err = fd < 0 ? fd : or_errno(fstat(fd, &st));
	if (err || !S_ISDIR(st.st_mode))
		return err ?: -ENOENT;
	host_set_attributes(dir, &st);
	return take_fd(&fd);
}

static bool has_usable_fd(struct vfs_node *dir)
{
	if (dir->inode && dir->fd_is_cached && !is_fresh(dir))
		node_close_fd(dir);
	return dir->fd >= 0;
}

int host_folder_fd(struct vfs_node *dir)
{
	if (!dir->mount->host || is_lent(dir->mount))
		return dir->mount->host ? -EXDEV : -ENOENT;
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

int host_open_handle(struct vfs_node *node)
{
	if (is_lent(node->mount))
		return -EXDEV;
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
	return fd == -ENOENT || fd == -ELOOP || fd == -ENXIO ? stale(node) : fd;
}

int host_open(struct vfs_node *node, int flags, struct vfs_opened *opened)
{
	if (is_lent(node->mount))
		return lent_open(node, flags, opened);
	bool at_once =
		node->fd < 0 && !node->mount->host->options.uncached && feature_allowed(FEATURE_OPENAT2);
	AUTO_CLOSE int fd = at_once ? open_for_reading_at_once(node, flags) : -ENOSYS;
	if (fd == -ENOSYS || fd == -EPERM) {
		if (at_once && fd == -ENOSYS)
			feature_disable(FEATURE_OPENAT2);
		AUTO_CLOSE int handle = host_open_handle(node);
		/* O_NONBLOCK: never wait for a host process to give up a lease. */
		fd = handle < 0 ? handle : reopen_fd(handle, flags | O_NONBLOCK);
	}
	struct stat st;
	int err = fd < 0 ? fd : or_errno(fstat(fd, &st));
	if (err)
		return err;
	bool became_private = node->mount->host->options.public_only && !(st.st_mode & S_IROTH);
	if (!is_same_entry(node, &st) || became_private)
		return stale(node);
	if (!(flags & O_NONBLOCK))
		set_nonblocking(fd, false);
	*opened = (struct vfs_opened){take_fd(&fd), file_id_of(&st)};
	return 0;
}

static int stat_entry(struct vfs_node *dir, const char *name, struct stat *st)
{
	int dir_fd = host_folder_fd(dir);
	int err = dir_fd < 0 ? dir_fd : or_errno(fstatat(dir_fd, name, st, AT_SYMLINK_NOFOLLOW));
	if (err)
		return err;
	bool hidden = host_name_is_hidden(dir, name, S_ISDIR(st->st_mode)) ||
		      is_off_limits(dir->mount, dir_fd, name, st);
	if (hidden)
		dir->mount->vfs->hidden_request = dir->mount->vfs->request;
	return hidden ? -ENOENT : 0;
}

void host_note_absence(struct vfs_node *dir, const char *name, struct vfs_node **node)
{
	const struct vfs *vfs = dir->mount->vfs;
	if (dir->mount->host->options.uncached) {
		if (*node)
			node_detach(*node);
		return;
	}
	if (!*node || vfs_type(*node))
		*node = node_add(dir, name);
	(*node)->is_hidden = vfs->hidden_request == vfs->request;
	mark_fresh(*node);
}

int host_lookup(struct vfs_node *dir, const char *name, struct vfs_node **node)
{
	struct vfs *vfs = dir->mount->vfs;
	if (*node && is_fresh(*node)) {
		if ((*node)->is_hidden)
			vfs->hidden_request = vfs->request;
		return 0;
	}
	if (is_lent(dir->mount))
		return lent_lookup(dir, name, node);
	struct stat st;
	int err = stat_entry(dir, name, &st);
	if (err == -ENOENT)
		host_note_absence(dir, name, node);
	if (err)
		return err;
	if (!*node || !is_same_entry(*node, &st))
		*node = node_add(dir, name);
	free(TAKE((*node)->link_target));
	host_set_attributes(*node, &st);
	return 0;
}

int host_stat_afresh(struct vfs_node *node, struct stat *st)
{
	struct vfs_node *lent;
	if (is_lent(node->mount)) {
		int err = lent_node(node, &lent);
		if (err || lent->inode || !lent->mount->host)
			return err ?: vfs_stat(lent, st);
		lent->checked_ms = lent->checked_request = 0;
		return vfs_stat(lent, st);
	}
	AUTO_CLOSE int handle = host_open_handle(node);
	return handle < 0 ? handle : or_errno(fstat(handle, st));
}

void host_refresh(struct vfs_node *node)
{
	if (is_fresh(node))
		return;
	if (is_lent(node->mount)) {
		lent_refresh(node);
		return;
	}
	struct stat st;
	bool found = node->fd >= 0 ? fstat(node->fd, &st) == 0
				   : !node->detached && stat_entry(node->parent, node->name, &st) == 0;
	if (found && is_same_entry(node, &st)) {
		free(TAKE(node->link_target));
		host_set_attributes(node, &st);
	}
}

bool host_has_folder(struct vfs_node *dir)
{
	struct vfs_node *lent;
	return (is_lent(dir->mount) ? lent_node(dir, &lent) : host_folder_fd(dir)) >= 0;
}

int host_permit(struct vfs_node *node, int mask)
{
	if (!node->mount->host || !node->mount->host->options.public_only)
		return 0;
	/* Judged by the host's mode: neither a virtual root nor a chmod in the sandbox widens it. */
	bool is_folder = vfs_is_dir(node);
	if (node->inode &&
	    (!is_folder || !node->inode->origin || (!node->host_mode && !host_has_folder(node))))
		return 0;
	mode_t needed =
		is_folder ? (mask & R_OK ? S_IROTH : 0) | (mask & X_OK ? S_IXOTH : 0) : (mask ? S_IROTH : 0);
	return (node->host_mode & needed) == needed ? 0 : -EACCES;
}

int host_read_link(struct vfs_node *node, UNUSED const struct vfs_user *user, char target[PATH_MAX])
{
	if (is_lent(node->mount))
		return lent_read_link(node, target);
	if (!node->link_target) {
		int dir_fd = node->fd >= 0 ? node->fd : host_folder_fd(node->parent);
		int err = dir_fd < 0 ? dir_fd : read_link_at(dir_fd, node->fd >= 0 ? "" : node->name, target);
		if (err)
			return err == -EINVAL || err == -ENOENT ? stale(node) : err;
		node->link_target = xstrdup(target);
	}
	memcpy(target, node->link_target, strlen(node->link_target) + 1);
	return 0;
}

struct folder_scan {
	struct vfs_node *dir;
	int fd;
	bool judges_names;
	struct buffer path;
	struct vfs_listing *listing;
};

static int list_entry(const struct dirent64 *entry, void *context)
{
	struct folder_scan *scan = context;
	const struct vfs_mount *mount = scan->dir->mount;
	const struct vfs_node *known = node_child(scan->dir, entry->d_name);
	if (known && (known->stored || known->mounted))
		return 0;
	struct stat st = {
		.st_dev = scan->dir->host.device, .st_ino = entry->d_ino, .st_mode = DTTOIF(entry->d_type)};
	if (entry->d_type == DT_UNKNOWN && fstatat(scan->fd, entry->d_name, &st, AT_SYMLINK_NOFOLLOW))
		return 0;
	if (scan->judges_names && host_is_hidden_in(mount, &scan->path, entry->d_name, S_ISDIR(st.st_mode)))
		return 0;
	if (mount->vfs->hidden && hide_is_private_folder(mount->vfs->hidden, file_id_of(&st)))
		return 0;
	if (mount->host->options.skips_volumes && is_volume(scan->fd, entry->d_name))
		return 0;
	host_present(mount, &st);
	return scan->listing ? listing_add(scan->listing, entry->d_name, st.st_ino, st.st_mode) : -ENOTEMPTY;
}

int host_list(struct vfs_node *dir, struct vfs_listing *listing)
{
	if (is_lent(dir->mount))
		return lent_list(dir, listing);
	struct folder_scan scan = {.dir = dir, .fd = host_folder_fd(dir), .listing = listing};
	if (scan.fd < 0)
		return scan.fd == -ENOENT && dir->inode ? 0 : scan.fd;
	int err = host_permit(dir, R_OK);
	if (err)
		return err;
	scan.judges_names = host_has_hide_rules(dir->mount) && host_path(dir, &scan.path);
	err = visit_folder(scan.fd, list_entry, &scan);
	buffer_free(&scan.path);
	return err;
}

int host_get_xattr(struct vfs_node *node, const char *name, struct buffer *value)
{
	if (is_lent(node->mount))
		return lent_get_xattr(node, name, value);
	AUTO_CLOSE int handle = host_open_handle(node);
	if (handle < 0)
		return handle;
	int size = or_errno(
		getxattr(fd_path(handle).text, name, buffer_reserve(value, XATTR_SIZE_MAX), XATTR_SIZE_MAX));
	buffer_set_length(value, MAX(size, 0));
	return MIN(size, 0);
}

int host_list_xattrs(struct vfs_node *node, struct buffer *names)
{
	if (is_lent(node->mount))
		return lent_list_xattrs(node, names);
	AUTO_CLOSE int handle = host_open_handle(node);
	if (handle < 0)
		return handle;
	char all[XATTR_LIST_MAX];
	int size = or_errno(listxattr(fd_path(handle).text, all, sizeof(all)));
	for (int offset = 0; offset < size; offset += (int)strlen(all + offset) + 1)
		if (starts_with(all + offset, "user."))
			buffer_add(names, all + offset, strlen(all + offset) + 1);
	return size == -EOPNOTSUPP ? 0 : MIN(size, 0);
}
