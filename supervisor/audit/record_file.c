#include "supervisor/audit/record_file.h"

#include "base/message.h"
#include "supervisor/stdio/user_stream.h"

static const struct view_entry *mount_showing(const struct view *view, const char *host_path)
{
	for (const struct view_entry *entry = view->entries; entry < view->entries + view->entry_count;
	     entry++)
		if (entry->host && entry->kind != VIEW_LINK && path_below(host_path, entry->host))
			return entry;
	return NULL;
}

/* An earlier guest, or a checkout, may have left a link there that leads to one of the user's own files. */
static bool passes_link_in_mount(const struct view *view, const char *path)
{
	for (AUTO_FREE char *step = xstrdup(path); strrchr(step, '/'); *strrchr(step, '/') = '\0') {
		struct stat st;
		if (lstat(step, &st) || !S_ISLNK(st.st_mode))
			continue;
		AUTO_FREE char *parent = path_parent(step), *real_parent = realpath(parent, NULL);
		const struct view_entry *entry = real_parent ? mount_showing(view, real_parent) : NULL;
		if (entry && entry->origin >= FROM_WORKSPACE)
			return true;
	}
	return false;
}

static int stdio_stream_of(const struct stat *file)
{
	struct stat st;
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
		if (fstat(fd, &st) == 0 && same_file(file_id_of(&st), file_id_of(file)))
			return fd;
	return -1;
}

static int hide(struct view *view, const char *option, int fd)
{
	char real[PATH_MAX];
	struct stat st;
	if (fstat(fd, &st) || read_link_at(AT_FDCWD, fd_path(fd).text, real) || *real != '/')
		return 0;
	for (size_t i = 0; i < view->entry_count; i++)
		if (view->entries[i].host && streq(view->entries[i].host, real))
			return report_error("%s %s: the guest must not reach it, and it is mounted", option,
					    real);
	/* The first covers every hard link to it. The second keeps its name, and its folders, from being
	 * taken. */
	hide_add_private_folder(&view->hidden, file_id_of(&st));
	AUTO_FREE char *pattern = glob_quote(real);
	int err = mount_showing(view, real) ? hide_add(&view->hidden, pattern, false) : 0;
	return err ? report_errno(err, "%s %s: cannot hide it from the guest", option, real) : 0;
}

int record_file_open(struct view *view, const char *option, const char *path)
{
	if (passes_link_in_mount(view, path))
		return report_error(
			"%s %s: the path goes through a link in a mounted folder; name the real file", option,
			path);
	/*
	 * A new description of stderr would have a position of its own, and overwrite the command's output.
	 */
	struct stat st;
	int stream = stat(path, &st) == 0 ? stdio_stream_of(&st) : -1;
	int flags = O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_NONBLOCK | O_CLOEXEC;
	AUTO_CLOSE int fd = stream >= 0 ? copy_above_stdio(stream) : or_errno(open(path, flags, 0600));
	if (fd == -ENXIO)
		return report_error("%s %s: nothing is reading from it", option, path);
	if (fd < 0)
		return report_errno(fd, "%s %s", option, path);
	return hide(view, option, fd) ?: take_fd(&fd);
}

int record_file_clear(int fd)
{
	struct stat st;
	if (fstat(fd, &st) || !S_ISREG(st.st_mode) || stdio_stream_of(&st) >= 0)
		return 0;
	return or_errno(ftruncate(fd, 0));
}
