/*
 * The files in a store's folder. That is a host folder, or for a child sandbox one in its parent's view,
 * where the parent can change anything at any time. At worst it spoils its own child's files.
 */
#include <stdio.h>

#include "base/message.h"
#include "vfs/journal.h"
#include "vfs/lent.h"

#define REOPEN_FLAGS(flags) ((flags) & ~(O_CREAT | O_EXCL | O_NOATIME | O_CLOEXEC))

struct store_folder store_top(const struct store *store)
{
	return (struct store_folder){store->folder_fd, store->lender, store->lent_top};
}

struct store_folder store_bodies(const struct store *store)
{
	return (struct store_folder){store->files_fd, store->lender, store->lent_files};
}

static int find_lent(struct store_folder folder, const char *name, struct vfs_node **node)
{
	const char *slash = strchr(name, '/');
	if (!slash)
		return lender_look_up(folder.lender, folder.lent, name, node);
	AUTO_FREE char *first = xstrndup(name, slash - name);
	return lender_look_up(folder.lender, folder.lent, first, &folder.lent)
		       ?: find_lent(folder, slash + 1, node);
}

static int create_lent(struct store_folder folder, const char *name, int flags)
{
	struct vfs_parent parent = lender_name(folder.lent, name);
	struct vfs_new file = {.mode = S_IFREG | 0600, .open_flags = REOPEN_FLAGS(flags) & ~O_TRUNC};
	struct vfs_node *node;
	struct vfs_opened opened;
	return vfs_create(&parent, &folder.lender->user, file, &node, &opened) ?: opened.fd;
}

/*
 * A layer may later write through any descriptor of a body. So the parent must be able to write the file, and
 * it has to be the parent's own copy, never the host's file below that.
 */
static int open_lent(struct store_folder folder, struct vfs_node *node, int flags)
{
	const bool is_own_copy = node->inode && node->inode->has_file && !body_is_frozen(node->inode);
	const bool as_asked = opens_for_writing(flags) || (is_own_copy && !(flags & O_PATH));
	struct vfs_opened opened;
	int err =
		vfs_may_open(node, &folder.lender->user, O_RDWR)
			?: lender_open(folder.lender, node, as_asked ? REOPEN_FLAGS(flags) : O_RDWR, &opened);
	if (err || as_asked)
		return err ?: opened.fd;
	AUTO_CLOSE int writable = opened.fd;
	return reopen_fd(writable, REOPEN_FLAGS(flags));
}

int store_entry_open(struct store_folder folder, const char *name, int flags)
{
	if (!folder.lender)
		return or_errno(openat(folder.fd, name, flags | O_CLOEXEC, 0600));
	struct vfs_node *node;
	int err = find_lent(folder, name, &node);
	if (err == -ENOENT && (flags & O_CREAT))
		return create_lent(folder, name, flags);
	return err ?: (flags & O_CREAT) && (flags & O_EXCL) ? -EEXIST : open_lent(folder, node, flags);
}

int store_entry_stat(struct store_folder folder, const char *name, struct stat *st)
{
	if (!folder.lender)
		return or_errno(fstatat(folder.fd, name, st, 0));
	struct vfs_node *node;
	return find_lent(folder, name, &node) ?: vfs_stat(node, st);
}

int store_entry_remove(struct store_folder folder, const char *name)
{
	if (!folder.lender)
		return or_errno(unlinkat(folder.fd, name, 0));
	struct vfs_parent parent = lender_name(folder.lent, name);
	return vfs_unlink(&parent, &folder.lender->user);
}

int store_entry_rename(struct store_folder folder, const char *name, const char *new_name)
{
	if (!folder.lender)
		return or_errno(renameat(folder.fd, name, folder.fd, new_name));
	struct vfs_parent from = lender_name(folder.lent, name), to = lender_name(folder.lent, new_name);
	return vfs_rename(&from, &to, &folder.lender->user, 0);
}

int store_entry_read(struct store_folder folder, const char *name, struct buffer *bytes)
{
	AUTO_CLOSE int fd = store_entry_open(folder, name, O_RDONLY);
	return fd < 0 ? fd
		      : read_to_end(fd, bytes, folder.lender ? LENT_JOURNAL_MAX_BYTES : JOURNAL_MAX_BYTES);
}

int store_folder_sync(struct store_folder folder)
{
	return folder.lender ? vfs_sync_folder(folder.lent) : sync_folder_at(folder.fd, ".");
}

int store_open_lent(struct store *store, struct vfs *vfs, const char *folder, bool is_durable)
{
	*store = (struct store){.folder_fd = -1,
				.files_fd = -1,
				.path = xstrdup(folder),
				.files_path = path_join(folder, "files"),
				.is_durable = is_durable,
				.lender = vfs->lender};
	struct vfs_node *top, *files;
	int err = lender_find(vfs->lender, folder, &top) ?: lender_look_up(vfs->lender, top, "files", &files);
	if (err || !vfs_is_dir(files))
		return report_errno(err ?: -ENOTDIR, "%s", store->files_path);
	store->lent_top = vfs_ref(top);
	store->lent_files = vfs_ref(files);
	return journal_open(store, vfs, folder);
}
