#include "vfs/review/files.h"

#include "base/broker.h"
#include "base/message.h"
#include "vfs/store/body.h"

int host_files_open(struct host_files *host, const struct layer_spec *spec, const struct hide_rules *hidden)
{
	*host = (struct host_files){.tree = {host_options_of(spec), hidden, .path = xstrdup(spec->host_path),
					     .is_reviewed = true},
				    .fd = or_errno(open(spec->host_path, HANDLE_FLAGS))};
	struct stat st;
	char real_path[PATH_MAX];
	int err = host_tree_take_top(&host->tree, host->fd, &st)
			  ?: read_link_at(AT_FDCWD, fd_path(host->fd).text, real_path);
	if (err)
		return host_tree_report(err, spec->host_path);
	if (!streq(real_path, spec->host_path))
		return report_error("%s now leads through a symbolic link, to %s", spec->host_path,
				    real_path);
	if (host->tree.options.is_cached_image &&
	    (err = records_open(
		     or_errno(openat(host->fd, RECORDS_NAME, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)),
		     false, &host->tree.records)))
		return report_errno(err, "%s/" RECORDS_NAME, spec->host_path);
	if (host->tree.records)
		records_present(host->tree.records, "", &st);
	host->top = version_of(&st);
	return 0;
}

static void close_folder(struct open_folder *folder)
{
	if (folder->path)
		close_fd(&folder->fd);
	free(TAKE(folder->path));
}

void host_files_forget_folders(struct host_files *host)
{
	for (size_t i = 0; i < OPEN_FOLDERS; i++)
		close_folder(&host->folders[i]);
}

void host_files_close(struct host_files *host)
{
	host_files_forget_folders(host);
	close_fd(&host->fd);
	free(TAKE(host->tree.path));
	records_close(&host->tree.records);
}

static int put_first(struct host_files *host, size_t index, struct open_folder folder)
{
	memmove(host->folders + 1, host->folders, index * sizeof(folder));
	host->folders[0] = folder;
	return folder.fd;
}

/* Takes over `path`. */
static int remember(struct host_files *host, char *path, int fd)
{
	close_folder(&host->folders[OPEN_FOLDERS - 1]);
	return put_first(host, OPEN_FOLDERS - 1, (struct open_folder){path, fd});
}

static int enter(struct host_files *host, int dir_fd, struct buffer *path, const char *name)
{
	struct stat st;
	/* No rule is meant for our own drafts. */
	if (starts_with(name, DRAFT_PREFIX)) {
		buffer_add_text(path, "/");
		buffer_add_text(path, name);
		return or_errno(openat(dir_fd, name, HANDLE_FLAGS | O_DIRECTORY));
	}
	AUTO_CLOSE int fd = host_tree_enter(&host->tree, dir_fd, path, name, &st);
	return fd < 0 ? fd : S_ISDIR(st.st_mode) ? take_fd(&fd) : -ENOENT;
}

int host_files_folder(struct host_files *host, const char *path)
{
	int start = S_ISDIR(host->top.mode) ? host->fd : -ENOENT;
	size_t known = 0, nearest = 0;
	for (size_t i = 0; i < OPEN_FOLDERS && host->folders[i].path; i++) {
		const size_t length = strlen(host->folders[i].path);
		if (length > known && strncmp(path, host->folders[i].path, length) == 0 &&
		    (!path[length] || path[length] == '/')) {
			known = length;
			nearest = i;
		}
	}
	if (known)
		start = put_first(host, nearest, host->folders[nearest]);
	if (start < 0 || !path[known])
		return start;
	AUTO_BUFFER struct buffer on_host = {0};
	host_tree_path(&host->tree, &on_host);
	buffer_add(&on_host, path, known);
	AUTO_FREE char *names = xstrdup(path + known);
	AUTO_CLOSE int fd = -1;
	char *rest;
	for (char *name = strtok_r(names, "/", &rest); name && start >= 0;
	     name = strtok_r(NULL, "/", &rest)) {
		AUTO_CLOSE int passed = fd;
		start = fd = enter(host, start, &on_host, name);
	}
	return start < 0 && start != -ENOENT
		       ? start
		       : remember(host, xstrdup(path), start < 0 ? start : take_fd(&fd));
}

int host_files_parent(struct host_files *host, const char *path, const char **name)
{
	*name = path_last_name(*path ? path : host->tree.path);
	AUTO_FREE char *above = *path ? xstrndup(path, *name - path - 1) : path_parent(host->tree.path);
	if (*path)
		return host_files_folder(host, above);
	return remember(host, xstrdup(".."), or_errno(open(above, O_PATH | O_DIRECTORY | O_CLOEXEC)));
}

int host_files_handle(struct host_files *host, const char *path)
{
	if (!*path)
		return or_errno(fcntl(host->fd, F_DUPFD_CLOEXEC, 0));
	const char *name;
	int dir_fd = host_files_parent(host, path, &name);
	return dir_fd < 0 ? dir_fd : or_errno(openat(dir_fd, name, HANDLE_FLAGS));
}

void file_free(struct file *file)
{
	free(TAKE(file->source));
}

static void show_inode(const struct file_view *view, struct inode *inode, struct file *file)
{
	file->inode = inode;
	file->is_damaged = body_refresh(view->store, inode) != 0;
	file->version = version_of(&inode->attr);
	if (inode_is_folder(inode) && inode_lower_path(inode))
		file->source = xstrdup(inode->origin);
}

void view_top(const struct file_view *view, struct file *top)
{
	*top = (struct file){.version = view->host->top};
	if (view->layer)
		show_inode(view, view->layer->top, top);
	else
		top->source = xstrdup("");
}

static int stat_on_host(struct host_files *host, const char *path, struct stat *st)
{
	const char *name;
	int dir_fd = host_files_parent(host, path, &name);
	int err = dir_fd < 0 ? dir_fd : or_errno(fstatat(dir_fd, name, st, AT_SYMLINK_NOFOLLOW));
	if (err || starts_with(name, DRAFT_PREFIX) || host_tree_is_off_limits(&host->tree, dir_fd, name, st))
		return err ?: -ENOENT;
	if (host->tree.records)
		records_present(host->tree.records, path, st);
	if (!host_tree_may_hide(&host->tree, name))
		return 0;
	AUTO_BUFFER struct buffer folder = {0};
	host_tree_path(&host->tree, &folder);
	buffer_add(&folder, path, name - path - 1);
	return host_tree_hides(&host->tree, &folder, name, S_ISDIR(st->st_mode)) ? -ENOENT : 0;
}

/* Where the host has, for now, what will be at `path`. */
static char *source_of(const struct file_view *view, const struct file *folder, const char *path)
{
	struct rename *rename = NULL;
	if (view->renames)
		HASH_FIND(by_to, view->renames->by_to, path, strlen(path), rename);
	if (rename || !file_is_folder(folder) || !folder->source)
		return rename ? xstrdup(rename->from) : NULL;
	AUTO_FREE char *source = xprintf("%s/%s", folder->source, path_last_name(path));
	if (view->renames)
		HASH_FIND(by_from, view->renames->by_from, source, strlen(source), rename);
	return rename ? NULL : TAKE(source);
}

static struct inode *copy_by_another_name(const struct file_view *view, const struct stat *st)
{
	if (!view->layer || !view->layer->links || S_ISDIR(st->st_mode))
		return NULL;
	const struct host_link *link = host_link_find(
		view->layer,
		host_link_key(inode_number_in_mount(st, view->host->tree.device), st->st_mtim).text);
	return link && link->inode && !((link->inode->attr.st_mode ^ st->st_mode) & S_IFMT) ? link->inode
											    : NULL;
}

int view_look_up(const struct file_view *view, const struct file *folder, const char *path,
		 struct file *found)
{
	*found = (struct file){0};
	const struct dentry *dentry = folder->inode ? dentry_find(folder->inode, path_last_name(path)) : NULL;
	if (dentry && !(dentry->inode && dentry->inode->is_transient)) {
		if (dentry->inode)
			show_inode(view, dentry->inode, found);
		return 0;
	}
	AUTO_FREE char *source = source_of(view, folder, path);
	struct stat st;
	int err = source ? stat_on_host(view->host, source, &st) : -ENOENT;
	if (err)
		return err == -ENOENT ? 0 : err;
	*found = (struct file){version_of(&st), .source = TAKE(source)};
	struct inode *copy = copy_by_another_name(view, &st);
	if (copy)
		show_inode(view, copy, found);
	return 0;
}

struct stat view_owner(const struct file_view *view, const struct file *file)
{
	struct stat st = file->inode ? file->inode->attr : (struct stat){.st_mode = S_IFIFO};
	if (!file->inode)
		records_present(view->host->tree.records, file->source, &st);
	return st;
}

int view_open_real(const struct file_view *view, const struct file *file)
{
	/* A handle first, since the host may have put a device there. */
	AUTO_CLOSE int handle = host_files_handle(view->host, file->source);
	struct stat st;
	int err = handle < 0 ? handle : or_errno(fstat(handle, &st));
	if (!err && view->host->tree.records)
		records_present(view->host->tree.records, file->source, &st);
	if (err || !S_ISREG(st.st_mode) || st.st_ino != file->version.number)
		return err ?: -ESTALE;
	return reopen_fd(handle, O_RDONLY | O_NONBLOCK);
}

enum substitute_kind host_files_kind(const struct host_files *host, const char *path,
				     struct buffer *host_path)
{
	host_tree_path(&host->tree, host_path);
	buffer_add_text(host_path, path);
	return substitute_kind_of(&host->tree, buffer_text(host_path));
}

int view_open(const struct file_view *view, const struct file *file)
{
	if (file->inode)
		return body_open(view->store, file->inode, O_RDONLY);
	AUTO_CLOSE int real = view_open_real(view, file);
	AUTO_BUFFER struct buffer path = {0}, contents = {0};
	const enum substitute_kind kind = host_files_kind(view->host, file->source, &path);
	if (real < 0 || !kind)
		return take_fd(&real);
	const struct conversion conversion = {&view->host->tree, path.data, .kind = kind};
	const int differs = substitute_for_guest(&conversion, real, &contents);
	if (differs <= 0)
		return differs ?: or_errno(lseek(real, 0, SEEK_SET)) ?: take_fd(&real);
	const int fd = open_text_file(path_last_name(path.data), contents.data, contents.length);
	broker_set_times(fd, NULL, (struct timespec[]){file->version.modified, file->version.modified});
	return fd;
}

bool view_may_substitute(const struct file_view *view, const struct file *file)
{
	AUTO_BUFFER struct buffer path = {0};
	return !file->inode && S_ISREG(file->version.mode) &&
	       host_files_kind(view->host, file->source, &path);
}

int view_read_link(const struct file_view *view, const struct file *file, char target[PATH_MAX])
{
	if (file->inode) {
		memcpy(target, file->inode->link_target, strlen(file->inode->link_target) + 1);
		return 0;
	}
	const char *name;
	int dir_fd = host_files_parent(view->host, file->source, &name);
	return dir_fd < 0 ? dir_fd : read_link_at(dir_fd, name, target);
}
