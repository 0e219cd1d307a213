#include "vfs/hiding/host_tree.h"

#include <fnmatch.h>
#include <linux/magic.h>
#include <sys/statfs.h>

#include "base/message.h"
#include "vfs/hiding/secrets.h"
#include "vfs/store/birth.h"

void host_options_to_spec(const struct host_options *options, struct layer_spec *spec)
{
	spec->flags |= (options->public_only ? LAYER_PUBLIC_ONLY : 0) |
		       (options->hides_secrets ? LAYER_HIDES_SECRETS : 0) |
		       (options->skips_volumes ? LAYER_SKIPS_VOLUMES : 0) |
		       (options->is_cached_image ? LAYER_CACHED_IMAGE : 0);
	spec->owners = options->owners;
	spec->uid = options->guest_uid;
	spec->gid = options->guest_gid;
}

struct host_options host_options_of(const struct layer_spec *spec)
{
	return (struct host_options){.owners = spec->owners,
				     .guest_uid = spec->uid,
				     .guest_gid = spec->gid,
				     .public_only = spec->flags & LAYER_PUBLIC_ONLY,
				     .hides_secrets = spec->flags & LAYER_HIDES_SECRETS,
				     .skips_volumes = spec->flags & LAYER_SKIPS_VOLUMES,
				     .is_cached_image = layer_is_of_cached_image(spec)};
}

void host_options_present_owner(const struct host_options *options, uid_t *uid, gid_t *gid)
{
	if (options->owners == OWNERS_ARE_GUEST) {
		*uid = options->guest_uid;
		*gid = options->guest_gid;
	} else if (options->owners == OWNERS_OF_IMAGE) {
		/* Here guest_uid and guest_gid are those of whoever unpacked the image. */
		*uid = *uid == options->guest_uid ? 0 : *uid;
		*gid = *gid == options->guest_gid ? 0 : *gid;
	}
}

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

int host_tree_take_top(struct host_tree *tree, int fd, struct stat *st)
{
	int err = fd < 0 ? fd : stat_with_birth(fd, "", st);
	if (err)
		return err;
	tree->device = tree->last_safe_device = st->st_dev;
	return S_ISLNK(st->st_mode) ? -ELOOP : is_kernel_interface(fd) ? -EMEDIUMTYPE : 0;
}

int host_tree_report(int err, const char *path)
{
	if (err != -ENOENT && err != -ENOTDIR && err != -ESTALE)
		return report_errno(err, "%s", path);
	return report_error(
		"%s has been moved or removed; put it back, or if it is the workspace, name its new place "
		"with --workspace while the sandbox is stopped",
		path);
}

void host_tree_path(const struct host_tree *tree, struct buffer *out)
{
	buffer_add_text(out, streq(tree->path, "/") ? "" : tree->path);
}

static bool is_left_out(const struct host_tree *tree, const char *path)
{
	const char *const *pattern = tree->options.shown;
	const char *relative = pattern ? path_below(path, tree->path) : NULL;
	if (!relative || strchr(relative, '/') != strrchr(relative, '/'))
		return false;
	for (const size_t length = strlen(relative); *pattern; pattern++) {
		const bool is_on_the_way =
			strncmp(*pattern, relative, length) == 0 && (*pattern)[length] == '/';
		if (is_on_the_way ||
		    fnmatch(*pattern + (**pattern == '!'), relative, FNM_PATHNAME | FNM_LEADING_DIR) == 0)
			return **pattern == '!';
	}
	return true;
}

static bool is_records_file(const struct host_tree *tree, const char *name)
{
	return tree->records && streq(name, RECORDS_NAME);
}

bool host_tree_may_hide(const struct host_tree *tree, const char *name)
{
	const struct hide_rules *rules = tree->hidden;
	if (is_records_file(tree, name))
		return true;
	if (!rules || (!tree->options.hides_secrets && rules->rule_count == rules->default_count))
		return false;
	return (rules->secrets && rules->secrets->shows_a_folder) || hide_may_match(rules, name);
}

bool host_tree_hides(const struct host_tree *tree, struct buffer *path, const char *name, bool is_folder)
{
	const bool may_hide = host_tree_may_hide(tree, name);
	if ((!may_hide && !tree->options.shown) || is_records_file(tree, name))
		return may_hide;
	size_t length = path->length;
	buffer_add_text(path, "/");
	buffer_add_text(path, name);
	const enum hide_verdict verdict = is_left_out(tree, path->data) ? HIDE_BY_USER
					  : may_hide ? secrets_judge_name(tree, path->data, is_folder)
						     : HIDE_NOTHING;
	const bool hidden = hide_is_secret(verdict) ? !secret_shows(tree, path->data, is_folder)
						    : verdict == HIDE_BY_USER;
	buffer_set_length(path, length);
	return hidden;
}

/* File systems may fold case. */
static bool starts_with_names(const char *path, const char *names)
{
	const size_t length = strlen(names);
	return strncasecmp(path, names, length) == 0 && (!path[length] || path[length] == '/');
}

/* A guarded path that the user has mounted by name is theirs to give. */
int host_tree_check_guarded(const struct host_tree *tree, const char *path, bool or_on_the_way)
{
	for (size_t i = 0; i < tree->hidden->guarded.count; i++) {
		const char *guarded = tree->hidden->guarded.items[i];
		if (starts_with_names(path, guarded) && !path_below(tree->path, guarded))
			return -EROFS;
		if (or_on_the_way && starts_with_names(guarded, path))
			return -EBUSY;
	}
	return 0;
}

bool host_tree_is_of_worktree(const struct host_tree *tree, const char *path)
{
	AUTO_FREE char *folder = path_parent(path), *above = path_parent(folder);
	return !streq(folder, tree->path) &&
	       (streq(path_last_name(path), ".git") || streq(path_last_name(above), "worktrees"));
}

bool host_tree_is_volume(int dir_fd, const char *name)
{
	struct statx st;
	if (statx(dir_fd, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, 0, &st))
		return true;
	return st.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

bool host_tree_is_off_limits(struct host_tree *tree, int dir_fd, const char *name, const struct stat *st)
{
	if (tree->hidden && hide_is_private_folder(tree->hidden, file_id_of(st)))
		return true;
	if (tree->options.skips_volumes && host_tree_is_volume(dir_fd, name))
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

int host_tree_enter(struct host_tree *tree, int dir_fd, struct buffer *path, const char *name,
		    struct stat *st)
{
	AUTO_CLOSE int fd = is_dot_or_dot_dot(name) ? -ENOENT : or_errno(openat(dir_fd, name, HANDLE_FLAGS));
	if (fd < 0)
		return fd == -ENOTDIR ? -ENOENT : fd;
	if (stat_with_birth(fd, "", st) || host_tree_is_off_limits(tree, dir_fd, name, st) ||
	    host_tree_hides(tree, path, name, S_ISDIR(st->st_mode)))
		return -ENOENT;
	buffer_printf(path, "/%s", name);
	return take_fd(&fd);
}

int host_tree_open(struct host_tree *tree, int top_fd, const char *relative_path, struct stat *st)
{
	AUTO_FREE char *names = xstrdup(relative_path);
	AUTO_BUFFER struct buffer path = {0};
	host_tree_path(tree, &path);
	char *rest, *name = strtok_r(names, "/", &rest);
	if (!name)
		return stat_with_birth(top_fd, "", st) ?: or_errno(fcntl(top_fd, F_DUPFD_CLOEXEC, 0));
	AUTO_CLOSE int fd = host_tree_enter(tree, top_fd, &path, name, st);
	while (fd >= 0 && (name = strtok_r(NULL, "/", &rest))) {
		if (tree->options.public_only && !(st->st_mode & S_IXOTH))
			return -ENOENT;
		AUTO_CLOSE int dir_fd = fd;
		fd = host_tree_enter(tree, dir_fd, &path, name, st);
	}
	return take_fd(&fd);
}
