/* Removing many files. Freeing one's blocks mostly waits for the disk, so several processes share the work.
 */
#include <sys/wait.h>

#include "base/files.h"

#define MAX_SHARES 24
#define MIN_NAMES_IN_SHARE 256

static void unlink_share(int dir_fd, const struct strings *names, size_t share, size_t shares)
{
	for (size_t i = names->count * share / shares; i < names->count * (share + 1) / shares; i++)
		unlinkat(dir_fd, names->items[i], 0);
}

void unlink_all(int dir_fd, const struct strings *names)
{
	const size_t shares = MAX(1, MIN(MAX_SHARES, names->count / MIN_NAMES_IN_SHARE));
	pid_t helpers[MAX_SHARES];
	for (size_t share = 1; share < shares; share++) {
		helpers[share] = fork();
		if (helpers[share])
			continue;
		/* If we are killed, it must not keep our locks. */
		close_all_but(&dir_fd, 1);
		unlink_share(dir_fd, names, share, shares);
		_exit(0);
	}
	unlink_share(dir_fd, names, 0, shares);
	for (size_t share = 1; share < shares; share++) {
		int status = -1;
		if (helpers[share] > 0)
			TEMP_FAILURE_RETRY(waitpid(helpers[share], &status, 0));
		if (status)
			unlink_share(dir_fd, names, share, shares);
	}
}

static int remove_entry(const struct dirent64 *entry, void *dir_fd)
{
	return remove_tree(*(int *)dir_fd, entry->d_name);
}

int empty_folder(int fd)
{
	AUTO_STRINGS struct strings names = {0};
	list_folder(fd, &names);
	unlink_all(fd, &names);
	return visit_folder(fd, remove_entry, &fd);
}

int remove_tree(int dir_fd, const char *name)
{
	int err = or_errno(unlinkat(dir_fd, name, AT_REMOVEDIR));
	if (err == -ENOTDIR)
		return or_errno(unlinkat(dir_fd, name, 0));
	if (err != -ENOTEMPTY && err != -EEXIST)
		return err == -ENOENT ? 0 : err;
	AUTO_CLOSE int fd = or_errno(openat(dir_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
	return fd < 0 ? fd : empty_folder(fd) ?: or_errno(unlinkat(dir_fd, name, AT_REMOVEDIR));
}
