#include "helpers/broker/places.h"

#define DELETED " (deleted)"
/* So many names fill at most half of PATH_MAX. */
#define SEVERAL_LEVELS_UP "../../../../../../../.."

/* The last folder that was too deep, so that a walk down a long chain does not climb it at each step. */
static struct {
	int fd;
	char path[PATH_MAX];
} deep = {.fd = -1};

void host_paths_forget(void)
{
	close_fd(&deep.fd);
}

static bool leads_to(int from, const char *name, int to)
{
	struct stat reached, st;
	return fstatat(from, name, &reached, 0) == 0 && fstat(to, &st) == 0 &&
	       same_file(file_id_of(&reached), file_id_of(&st));
}

static int read_path(int fd, char path[PATH_MAX])
{
	struct stat st;
	const int err = read_link_at(AT_FDCWD, fd_path(fd).text, path);
	const size_t length = err ? 0 : strlen(path);
	if (length > strlen(DELETED) && streq(path + length - strlen(DELETED), DELETED) &&
	    fstat(fd, &st) == 0 && !st.st_nlink)
		path[length - strlen(DELETED)] = '\0';
	return err;
}

static int find_deep_folder(int fd)
{
	const bool is_near =
		leads_to(fd, ".", deep.fd) || leads_to(fd, "..", deep.fd) || leads_to(deep.fd, "..", fd);
	int err = is_near ? 0 : -ENAMETOOLONG;
	for (AUTO_CLOSE int above = -1; err == -ENAMETOOLONG;) {
		AUTO_CLOSE int below = above;
		above = or_errno(openat(below >= 0 ? below : fd, SEVERAL_LEVELS_UP, O_PATH | O_CLOEXEC));
		err = above < 0 ? above : read_path(above, deep.path);
	}
	close_fd(&deep.fd);
	deep.fd = err ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return err;
}

int host_path_at(int fd, const char *name, struct buffer *path)
{
	char text[PATH_MAX];
	const int err = read_path(fd, text), deep_err = err == -ENAMETOOLONG ? find_deep_folder(fd) : err;
	if (deep_err)
		return deep_err;
	const char *folder = err ? deep.path : text;
	buffer_printf(path, "%s%s%s", folder, *name && !streq(folder, "/") ? "/" : "", name);
	return 0;
}

const char *path_in_mount(const struct writable_mount *mount, const char *path)
{
	char top[PATH_MAX];
	return path_below(path, mount->tree->path)
		       ?: read_path(mount->top, top) ? NULL
						     : path_below(path, top);
}
