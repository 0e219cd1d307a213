#include "vfs/store/folder.h"
#include "base/features.h"

#include <linux/openat2.h>
#include <stdio.h>
#include <sys/file.h>

/* A supervisor that had been taken over may have left links. A guest would see O_NOFOLLOW in F_GETFL. */
static int open_entry(struct store_folder folder, const char *name, int flags)
{
	struct open_how how = {flags | O_CLOEXEC, flags & O_CREAT ? 0600 : 0, RESOLVE_NO_SYMLINKS};
	const int fd = (flags & O_EXCL) || !feature_allowed(FEATURE_OPENAT2)
			       ? -ENOSYS
			       : or_errno(syscall(SYS_openat2, folder.fd, name, &how, sizeof(how)));
	return fd != -ENOSYS && fd != -EPERM && fd != -EINVAL
		       ? fd
		       : or_errno(openat(folder.fd, name, flags | O_CLOEXEC, 0600));
}

static int stat_entry(struct store_folder folder, const char *name, struct stat *st)
{
	return or_errno(fstatat(folder.fd, name, st, AT_SYMLINK_NOFOLLOW));
}

static int remove_entry(struct store_folder folder, const char *name)
{
	return or_errno(unlinkat(folder.fd, name, 0));
}

static int rename_entry(struct store_folder folder, const char *name, const char *new_name)
{
	return or_errno(renameat(folder.fd, name, folder.fd, new_name));
}

static int link_entry(struct store_folder folder, const char *name, const char *new_name)
{
	return or_errno(linkat(folder.fd, name, folder.fd, new_name, 0));
}

static int make_folder(struct store_folder folder, const char *name)
{
	return or_errno(mkdirat(folder.fd, name, 0700));
}

static int make_link(struct store_folder folder, const char *name, const char *target)
{
	return or_errno(symlinkat(target, folder.fd, name));
}

static int read_link(struct store_folder folder, const char *name, char target[PATH_MAX])
{
	return read_link_at(folder.fd, name, target);
}

static int visit_entries(struct store_folder folder, const char *name, entry_visitor *visit, void *context)
{
	AUTO_CLOSE int fd = open_entry(folder, name, O_PATH);
	return fd < 0 ? fd : visit_folder(fd, visit, context);
}

static int sync_names(struct store_folder folder, const char *name)
{
	return sync_folder_at(folder.fd, name);
}

static int sync_all(struct store_folder folder)
{
	AUTO_CLOSE int fd = open_entry(folder, ".", O_RDONLY | O_DIRECTORY);
	return fd < 0 ? fd : or_errno(syncfs(fd));
}

static void close_folder(struct store_folder folder)
{
	close_fd(&folder.fd);
}

struct store_folder host_store_folder(int fd)
{
	static const struct folder_ops ops = {
		.open = open_entry,
		.stat = stat_entry,
		.remove = remove_entry,
		.rename = rename_entry,
		.link = link_entry,
		.make_folder = make_folder,
		.make_link = make_link,
		.read_link = read_link,
		.visit = visit_entries,
		.sync = sync_names,
		.sync_all = sync_all,
		.close = close_folder,
		.max_read_bytes = (size_t)4 << 30,
	};
	return (struct store_folder){.ops = &ops, .fd = fd};
}

int store_entry_read(struct store_folder folder, const char *name, struct buffer *bytes)
{
	AUTO_CLOSE int fd = store_entry_open(folder, name, O_RDONLY);
	return fd < 0 ? fd : read_to_end(fd, bytes, folder.ops->max_read_bytes);
}

int store_entry_replace(struct store_folder folder, const char *name, const struct buffer *bytes, bool syncs)
{
	AUTO_FREE char *draft = xprintf("%s.new", name);
	AUTO_CLOSE int fd = store_entry_open(folder, draft, O_WRONLY | O_CREAT | O_TRUNC);
	int err = fd < 0 ? fd : write_all(fd, bytes->data, bytes->length);
	err = err ?: syncs ? or_errno(fdatasync(fd)) : 0;
	err = err ?: store_entry_rename(folder, draft, name);
	if (err)
		store_entry_remove(folder, draft);
	return err;
}

static int stop_at_first(UNUSED const struct dirent64 *entry, UNUSED void *context)
{
	return -ENOTEMPTY;
}

bool store_folder_is_empty(struct store_folder folder, const char *name)
{
	int err = folder.ops->visit(folder, name, stop_at_first, NULL);
	return !err || err == -ENOENT;
}

int snapshots_lock(int folder_fd, int operation)
{
	AUTO_CLOSE int fd = or_errno(openat(folder_fd, SNAPSHOTS_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	return fd < 0 ? fd : or_errno(flock(fd, operation)) ?: take_fd(&fd);
}
