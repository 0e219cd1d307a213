/* Writing the selected changes to the host. */
#include "vfs/apply.h"

#include <stdio.h>
#include <sys/xattr.h>

#include "base/message.h"
#include "vfs/journal.h"

#define HANDLE_FLAGS (O_PATH | O_NOFOLLOW | O_CLOEXEC)

/* A file of the sandbox with several names, and the first of them that the host has been given. */
struct written_file {
	const struct vfs_inode *inode;
	const struct change *change;
	UT_hash_handle hh;
};

struct writer {
	/* The host folder of the last change, which the next is likely to share. */
	const struct diff_tree *tree;
	char *folder;
	int fd;
	struct stat attr;
	bool widened; /* made writable for the while */

	struct short_text draft;
	struct written_file *written;
};

static void leave_folder(struct writer *writer)
{
	if (writer->widened)
		(void)chmod(fd_path(writer->fd).text, writer->attr.st_mode & ALLPERMS);
	writer->widened = false;
	close_fd(&writer->fd);
	free(TAKE(writer->folder));
}

static int open_folder_of(const struct diff_tree *tree, const char *path)
{
	const char *relative = path + tree->top_length;
	/* The mount is this one file, and its draft has to be beside it. */
	if (!*relative) {
		AUTO_FREE char *outside = path_parent(path);
		return or_errno(open(outside, HANDLE_FLAGS | O_DIRECTORY));
	}
	AUTO_FREE char *folder = path_parent(relative);
	return host_open_origin(tree->host, folder);
}

static int enter_folder_of(struct writer *writer, const struct change *change)
{
	AUTO_FREE char *folder = path_parent(change->path);
	if (writer->folder && writer->tree == change->tree && streq(writer->folder, folder))
		return 0;
	leave_folder(writer);
	writer->tree = change->tree;
	writer->fd = open_folder_of(change->tree, change->path);
	int err = writer->fd < 0 ? writer->fd : or_errno(fstat(writer->fd, &writer->attr));
	if (err)
		return err;
	writer->folder = TAKE(folder);
	if (!(writer->attr.st_mode & S_IWUSR) && *change_relative_path(change))
		writer->widened =
			chmod(fd_path(writer->fd).text, (writer->attr.st_mode & ALLPERMS) | S_IWUSR) == 0;
	return 0;
}

static bool is_removed_first(const struct change *change)
{
	return change->host && (!change->guest || vfs_is_dir(change->guest) != vfs_is_dir(change->host));
}

/* Narrows the time in which an edit on the host could be lost from the whole apply to two calls. */
static int check_host_is_as_seen(const struct writer *writer, const char *name, const struct vfs_node *seen)
{
	struct stat st;
	if (fstatat(writer->fd, name, &st, AT_SYMLINK_NOFOLLOW))
		return errno != ENOENT ? -errno : seen ? -ESTALE : 0;
	if (!seen)
		return -ESTALE;
	struct baseline then;
	baseline_set(&then, seen->attr);
	return baseline_matches(&then, &st) ? 0 : -ESTALE;
}

static int remove_from_host(struct writer *writer, const struct change *change)
{
	if (!is_removed_first(change))
		return 0;
	const char *name = path_last_name(change->path);
	int err = enter_folder_of(writer, change)
	    ?: check_host_is_as_seen(writer, name, change->host)
	    ?: or_errno(unlinkat(writer->fd, name, vfs_is_dir(change->host) ? AT_REMOVEDIR : 0));
	if (!err)
		apply_note_written(change, NULL);
	return err;
}

static void copy_xattrs(struct vfs_node *from, const char *path)
{
	AUTO_BUFFER struct buffer names = {0};
	vfs_list_xattrs(from, &names);
	for (size_t offset = 0; offset < names.length; offset += strlen(names.data + offset) + 1) {
		AUTO_BUFFER struct buffer value = {0};
		if (from->mount->ops->get_xattr(from, names.data + offset, &value) == 0)
			(void)setxattr(path, names.data + offset, buffer_text(&value), value.length, 0);
	}
}

/* The guest's owners mean nothing here. A file keeps the host's, and a new one takes its folder's. */
static void give_owner(const struct writer *writer, int fd, const struct stat *replaced)
{
	const struct stat *model = replaced ?: &writer->attr;
	if (geteuid() == 0 || replaced)
		(void)!fchownat(fd, "", geteuid() == 0 ? model->st_uid : (uid_t)-1, model->st_gid,
				AT_EMPTY_PATH);
}

static int draft_contents(const struct writer *writer, struct vfs_node *guest)
{
	const char *draft = writer->draft.text;
	if (vfs_type(guest) != S_IFREG) {
		char target[PATH_MAX];
		int err = vfs_type(guest) == S_IFIFO
				  ? or_errno(mkfifoat(writer->fd, draft, 0600))
				  : vfs_read_link(guest, NULL, target) ?: or_errno(symlinkat(target, writer->fd, draft));
		return err ?: or_errno(openat(writer->fd, draft, HANDLE_FLAGS));
	}
	struct vfs_opened source;
	int err = vfs_open(guest, O_RDONLY, &source);
	if (err)
		return err;
	AUTO_CLOSE int from = source.fd;
	AUTO_CLOSE int to =
		or_errno(openat(writer->fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
	return to < 0 ? to : copy_contents(from, to) ?: take_fd(&to);
}

static int draft_copy(const struct writer *writer, const struct change *change)
{
	AUTO_CLOSE int fd = draft_contents(writer, change->guest);
	struct stat st;
	int err = fd < 0 ? fd : or_errno(fstat(fd, &st));
	if (err || (st.st_mode & S_IFMT) != vfs_type(change->guest))
		return err ?: -ESTALE;
	struct stat replaced;
	bool replaces =
		fstatat(writer->fd, path_last_name(change->path), &replaced, AT_SYMLINK_NOFOLLOW) == 0;
	give_owner(writer, fd, replaces ? &replaced : NULL);
	const struct stat *attr = change->guest->attr;
	copy_xattrs(change->guest, fd_path(fd).text);
	if (vfs_type(change->guest) != S_IFLNK)
		err = or_errno(chmod(fd_path(fd).text, attr->st_mode & CARRIED_MODE_BITS));
	const struct timespec times[2] = {attr->st_atim, attr->st_mtim};
	return err ?: or_errno(utimensat(writer->fd, writer->draft.text, times, AT_SYMLINK_NOFOLLOW));
}

static int draft_link_to(const struct writer *writer, const struct diff_tree *tree, const char *path)
{
	AUTO_CLOSE int folder = open_folder_of(tree, path);
	return folder < 0 ? folder
			  : or_errno(linkat(folder, path_last_name(path), writer->fd, writer->draft.text, 0));
}

/* A name that the guest added to a file of the host, and left it as it was. */
static int draft_link_to_origin(const struct writer *writer, const struct change *change)
{
	const struct vfs_inode *inode = change->guest->inode;
	const struct vfs_node *alias;
	DL_FOREACH2(inode->aliases, alias, next_alias) {
		AUTO_BUFFER struct buffer path = {0};
		buffer_add(&path, change->path, change->tree->top_length);
		node_path_from(alias->mount->root, alias, &path);
		if (!alias->stored || alias == change->guest ||
		    !is_in_place(alias, path.data + change->tree->top_length))
			continue;
		/* A second, harmless name would be a way to edit a hook unnoticed. */
		struct change origin = {.tree = change->tree, .path = path.data, .guest = change->guest};
		if (strcasestr(path.data, "/.git/") || risk_of(&origin, NULL))
			break;
		struct vfs_node *host = diff_find(change->tree->host->root, inode->origin);
		if (host && !(host->attr->st_mode & (S_ISUID | S_ISGID)) &&
		    diff_nodes_are_alike(change->guest, host))
			return draft_link_to(writer, change->tree, path.data);
	}
	return -ENOENT;
}

static int make_draft(struct writer *writer, const struct change *change)
{
	const struct vfs_inode *inode = change->guest->inode;
	if (!inode || inode->attr.st_nlink < 2)
		return draft_copy(writer, change);
	struct written_file *first;
	HASH_FIND_PTR(writer->written, &inode, first);
	if (first)
		return draft_link_to(writer, change->tree, first->change->path) ? draft_copy(writer, change)
										: 0;
	first = NEW(struct written_file);
	*first = (struct written_file){.inode = inode, .change = change};
	HASH_ADD_PTR(writer->written, inode, first);
	return draft_link_to_origin(writer, change) ? draft_copy(writer, change) : 0;
}

static int write_file(struct writer *writer, const struct change *change)
{
	const char *name = path_last_name(change->path), *draft = writer->draft.text;
	unlinkat(writer->fd, draft, 0); /* of an apply that was cut short */
	int err = make_draft(writer, change)
	    ?: check_host_is_as_seen(writer, name, is_removed_first(change) ? NULL : change->host)
	    ?: or_errno(renameat(writer->fd, draft, writer->fd, name));
	/* A rename between two names of one file also leaves the first. */
	if (err || change->guest->attr->st_nlink > 1)
		unlinkat(writer->fd, draft, 0);
	struct stat st;
	if (!err && fstatat(writer->fd, name, &st, AT_SYMLINK_NOFOLLOW) == 0)
		apply_note_written(change, &st);
	return err;
}

static int add_to_host(struct writer *writer, const struct change *change)
{
	if (!change->guest || (vfs_is_dir(change->guest) && is_folder(change->host)))
		return 0;
	int err = enter_folder_of(writer, change);
	if (err || !vfs_is_dir(change->guest))
		return err ?: write_file(writer, change);
	const char *name = path_last_name(change->path);
	if (mkdirat(writer->fd, name, (change->guest->attr->st_mode & CARRIED_MODE_BITS) | S_IRWXU))
		return or_errno(-1);
	AUTO_CLOSE int fd = openat(writer->fd, name, HANDLE_FLAGS | O_DIRECTORY);
	give_owner(writer, fd, NULL);
	return 0;
}

static void remove_xattrs(struct vfs_node *host, const char *path)
{
	AUTO_BUFFER struct buffer names = {0};
	vfs_list_xattrs(host, &names);
	for (size_t offset = 0; offset < names.length; offset += strlen(names.data + offset) + 1)
		(void)removexattr(path, names.data + offset);
}

/* Last, since the mode may shut us out. */
static int finish_folder(UNUSED struct writer *writer, const struct change *change)
{
	if (!is_folder(change->guest))
		return 0;
	AUTO_CLOSE int fd = host_open_origin(change->tree->host, change_relative_path(change));
	struct stat st;
	int err = fd < 0 ? fd : or_errno(fstat(fd, &st));
	if (err || !S_ISDIR(st.st_mode))
		return err ?: -ESTALE;
	if (!(st.st_mode & S_IWUSR))
		(void)chmod(fd_path(fd).text, (st.st_mode & ALLPERMS) | S_IWUSR);
	if (is_folder(change->host))
		remove_xattrs(change->host, fd_path(fd).text);
	copy_xattrs(change->guest, fd_path(fd).text);
	/* On a folder the host's set-group-id bit is how a team shares it, so that stays. */
	st.st_mode = S_IFDIR | (change->guest->attr->st_mode & CARRIED_MODE_BITS) | (st.st_mode & S_ISGID);
	err = or_errno(chmod(fd_path(fd).text, st.st_mode & ALLPERMS));
	if (!err)
		apply_note_written(change, &st);
	return err;
}

typedef int apply_step(struct writer *writer, const struct change *change);

static int run_pass(struct writer *writer, const struct diff *diff, apply_step *step, bool backward)
{
	int err = 0;
	for (size_t i = 0; !err && i < diff->count; i++) {
		const struct change *change = &diff->changes[backward ? diff->count - 1 - i : i];
		err = change->selected ? step(writer, change) : 0;
		if (err == -ESTALE)
			report_error("%s: changed on the host during the apply", change->path);
		else if (err)
			report_errno(err, "%s", change->path);
	}
	leave_folder(writer);
	return err;
}

/* The sandbox is about to forget its own copies. */
static int sync_host(const struct diff *diff)
{
	const struct diff_tree *tree;
	LL_FOREACH(diff->trees, tree) {
		AUTO_CLOSE int fd = reopen_fd(tree->host->root->fd, O_RDONLY | O_NONBLOCK);
		if (fd >= 0 && syncfs(fd))
			return report_errno(errno, "%s", tree->layer->host_path);
	}
	return 0;
}

int apply_to_host(struct diff *diff)
{
	if (!diff->trees)
		return 0;
	/* The same at each try, and different for each sandbox. */
	const char *store_path = diff->trees->layer->store->files_path;
	struct writer writer = {
		.fd = -1,
		.draft = short_printf(DRAFT_PREFIX "-%08x", journal_checksum(store_path, strlen(store_path))),
	};
	int err = run_pass(&writer, diff, remove_from_host, true)
	    ?: run_pass(&writer, diff, add_to_host, false)
	    ?: run_pass(&writer, diff, finish_folder, true);
	HASH_FREE_ALL(writer.written, free);
	return err ?: sync_host(diff);
}
