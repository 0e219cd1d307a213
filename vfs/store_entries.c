/*
 * The files in a store's folder. That is a host folder, or for a child sandbox one in its parent's view,
 * where the parent can change anything at any time. At worst it spoils its own child's files.
 */
#include <stdio.h>

#include "base/message.h"
#include "vfs/journal.h"
#include "vfs/lent.h"
#include "vfs/snapshot.h"

#define REOPEN_FLAGS(flags) ((flags) & ~(O_CREAT | O_EXCL | O_NOATIME | O_CLOEXEC))

struct store_folder store_top(const struct store *store)
{
	return (struct store_folder){store->folder_fd, store->lender, store->lent_top};
}

struct store_folder store_bodies(const struct store *store)
{
	return (struct store_folder){store->files_fd, store->lender, store->lent_files};
}

/* The names are ours, with at most one folder before the last. */
static int find_lent_parent(struct store_folder folder, const char *name, struct vfs_parent *parent)
{
	const char *slash = strchr(name, '/');
	AUTO_FREE char *first = slash ? xstrndup(name, slash - name) : NULL;
	int err = first ? lender_look_up(folder.lender, folder.lent, first, &folder.lent) : 0;
	if (err || !vfs_is_dir(folder.lent))
		return err ?: -ENOTDIR;
	*parent = lender_name(folder.lent, slash ? slash + 1 : name);
	return 0;
}

static int find_lent(struct store_folder folder, const char *name, struct vfs_node **node)
{
	struct vfs_parent parent;
	*node = folder.lent;
	if (streq(name, "."))
		return 0;
	return find_lent_parent(folder, name, &parent)
		       ?: lender_look_up(folder.lender, parent.dir, parent.name, node);
}

static int make_lent(struct store_folder folder, const char *name, struct vfs_new file,
		     struct vfs_opened *opened)
{
	struct vfs_parent parent;
	struct vfs_node *node;
	return find_lent_parent(folder, name, &parent)
		       ?: vfs_create(&parent, &folder.lender->user, file, &node, opened);
}

static int create_lent(struct store_folder folder, const char *name, int flags)
{
	struct vfs_new file = {.mode = S_IFREG | 0600, .open_flags = REOPEN_FLAGS(flags) & ~O_TRUNC};
	struct vfs_opened opened = {.fd = -1};
	return make_lent(folder, name, file, &opened) ?: opened.fd;
}

/* A body that forks share is read-only, but only by its mode, which its owner could change. */
static bool is_shared_body(const struct lender *lender, struct vfs_node *node)
{
	return vfs_type(node) == S_IFREG && (node->attr->st_mode & ALLPERMS) == SHARED_BODY_MODE &&
	       !node->mount->read_only && vfs_user_owns(&lender->user, node);
}

/* Whether a descriptor for reading would be of the very file that the parent's writes go to. */
static bool is_written_in_place(const struct vfs_node *node)
{
	if (!layer_of(node->mount))
		return !is_lent(node->mount);
	return node->inode && node->inode->has_file && !body_is_frozen(node->inode);
}

/*
 * A layer may later change a body through any descriptor of it. So the parent must be able to write the file,
 * and it has to be the parent's own copy, never the host's file below that.
 */
static int open_lent(struct lender *lender, struct vfs_node *node, int flags)
{
	struct vfs_opened opened = {.fd = -1};
	if (opens_for_writing(flags))
		return lender_open(lender, node, flags, &opened) ?: opened.fd;
	int err = is_shared_body(lender, node) ? 0 : vfs_may_open(node, &lender->user, O_RDWR);
	err = err ?: lender_open(lender, node, flags & ~O_PATH, &opened);
	if (!err && !is_written_in_place(node)) {
		close_fd(&opened.fd);
		err = vfs_open(node, O_RDWR, &opened);
	} else if (!err && !(flags & O_PATH)) {
		return opened.fd;
	}
	if (err)
		return err;
	AUTO_CLOSE int fd = opened.fd;
	return reopen_fd(fd, flags);
}

int store_entry_open(struct store_folder folder, const char *name, int flags)
{
	if (!folder.lender)
		return or_errno(openat(folder.fd, name, flags | O_CLOEXEC, 0600));
	struct vfs_node *node;
	int err = find_lent(folder, name, &node);
	if (err == -ENOENT && (flags & O_CREAT))
		return create_lent(folder, name, flags);
	return err
		       ?: (flags & O_CREAT) && (flags & O_EXCL)
			  ? -EEXIST
			  : open_lent(folder.lender, node, REOPEN_FLAGS(flags));
}

int store_entry_stat(struct store_folder folder, const char *name, struct stat *st)
{
	if (!folder.lender)
		return or_errno(fstatat(folder.fd, name, st, AT_SYMLINK_NOFOLLOW));
	struct vfs_node *node;
	return find_lent(folder, name, &node) ?: vfs_stat(node, st);
}

int store_entry_remove(struct store_folder folder, const char *name)
{
	if (!folder.lender)
		return or_errno(unlinkat(folder.fd, name, 0));
	struct vfs_parent parent;
	return find_lent_parent(folder, name, &parent) ?: vfs_unlink(&parent, &folder.lender->user);
}

int store_entry_rename(struct store_folder folder, const char *name, const char *new_name)
{
	if (!folder.lender)
		return or_errno(renameat(folder.fd, name, folder.fd, new_name));
	struct vfs_parent from = lender_name(folder.lent, name), to = lender_name(folder.lent, new_name);
	return vfs_rename(&from, &to, &folder.lender->user, 0);
}

int store_entry_link(struct store_folder folder, const char *name, const char *new_name)
{
	if (!folder.lender)
		return or_errno(linkat(folder.fd, name, folder.fd, new_name, 0));
	struct vfs_node *node;
	struct vfs_parent parent;
	return find_lent(folder, name, &node) ?: find_lent_parent(folder, new_name, &parent) ?: vfs_link(node, &parent, &folder.lender->user);
}

int store_entry_make_folder(struct store_folder folder, const char *name)
{
	if (!folder.lender)
		return or_errno(mkdirat(folder.fd, name, 0700));
	return make_lent(folder, name, (struct vfs_new){.mode = S_IFDIR | 0700},
			 &(struct vfs_opened){.fd = -1});
}

int store_entry_make_link(struct store_folder folder, const char *name, const char *target)
{
	if (!folder.lender)
		return or_errno(symlinkat(target, folder.fd, name));
	const struct vfs_new link = {.mode = S_IFLNK | 0777, .link_target = target};
	return make_lent(folder, name, link, &(struct vfs_opened){.fd = -1});
}

int store_entry_read_link(struct store_folder folder, const char *name, char target[PATH_MAX])
{
	if (!folder.lender)
		return read_link_at(folder.fd, name, target);
	struct vfs_node *node;
	return find_lent(folder, name, &node) ?: vfs_read_link(node, &folder.lender->user, target);
}

int store_entry_read(struct store_folder folder, const char *name, struct buffer *bytes)
{
	AUTO_CLOSE int fd = store_entry_open(folder, name, O_RDONLY);
	return fd < 0 ? fd
		      : read_to_end(fd, bytes, folder.lender ? LENT_HISTORY_MAX_BYTES : JOURNAL_MAX_BYTES);
}

int store_folder_visit(struct store_folder folder, const char *name, entry_visitor *visit, void *context)
{
	struct vfs_node *dir;
	if (folder.lender)
		return find_lent(folder, name, &dir) ?: lender_visit(folder.lender, dir, visit, context);
	AUTO_CLOSE int fd = or_errno(openat(folder.fd, name, O_PATH | O_CLOEXEC));
	return fd < 0 ? fd : visit_folder(fd, visit, context);
}

int store_folder_sync(struct store_folder folder, const char *name)
{
	struct vfs_node *dir;
	if (!folder.lender)
		return sync_folder_at(folder.fd, name);
	return find_lent(folder, name, &dir) ?: vfs_is_dir(dir) ? vfs_sync_folder(dir) : -ENOTDIR;
}

int store_open_lent(struct store *store, struct vfs *vfs, const char *folder, bool is_durable)
{
	*store = (struct store){.folder_fd = -1,
				.files_fd = -1,
				.path = xstrdup(folder),
				.files_path = path_join(folder, "files"),
				.is_durable = is_durable,
				.lender = vfs->lender};
	store_join_pool(store, vfs);
	struct vfs_node *top, *files;
	int err = lender_find(vfs->lender, folder, &top) ?: lender_look_up(vfs->lender, top, "files", &files);
	if (err || !vfs_is_dir(files))
		return report_errno(err ?: -ENOTDIR, "%s", store->files_path);
	store->lent_top = vfs_ref(top);
	store->lent_files = vfs_ref(files);
	return journal_open(store, vfs, folder);
}
