#include "supervisor/state/directory.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/statfs.h>
#include <time.h>

#include "base/message.h"
#include "vfs/store/store.h"

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
/* So that starting costs the same beside a thousand live runs as beside none. */
#define MAX_RUNS_PROBED 16
#define RESERVE_NAME "reserve"
#define RESERVE_BYTES ((uint64_t)128 << 10)
#define MAX_NAME_ATTEMPTS 16
#define LOCK_RETRIES 10
#define LOCK_RETRY_MICROSECONDS 10000

static uint64_t random_number(void)
{
	uint64_t number;
	if (getrandom(&number, sizeof(number), GRND_INSECURE) == sizeof(number))
		return number;
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_nsec * 1000003 + getpid();
}

/* Someone else who could write in it could swap what a guest runs, or what apply takes to the host. */
static int open_private_folder(int dir_fd, const char *name)
{
	AUTO_CLOSE int fd = or_errno(openat(dir_fd, name, FOLDER_FLAGS));
	if (fd == -ENOENT) {
		if (mkdirat(dir_fd, name, 0700) && errno != EEXIST)
			return or_errno(-1);
		fd = or_errno(openat(dir_fd, name, FOLDER_FLAGS));
	}
	struct stat st;
	int err = fd < 0 ? fd : or_errno(fstat(fd, &st));
	if (err)
		return err;
	return st.st_uid != geteuid() || (st.st_mode & (S_IWGRP | S_IWOTH)) ? -EPERM : take_fd(&fd);
}

static int open_or_make(const char *path)
{
	int fd = or_errno(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
	if (fd != -ENOENT)
		return fd;
	return make_folders(path, 0700) ?: or_errno(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
}

/* Takes over `fd`, which may be an error. */
static int use_folder(struct state_directory *directory, int fd)
{
	state_directory_close(directory);
	directory->fd = fd;
	directory->runs_fd = fd < 0 ? fd : open_private_folder(fd, "runs");
	directory->sandboxes_fd =
		directory->runs_fd < 0 ? directory->runs_fd : open_private_folder(fd, "sandboxes");
	if (directory->sandboxes_fd < 0)
		return directory->sandboxes_fd;
	char path[PATH_MAX];
	int err = or_errno(faccessat(directory->runs_fd, ".", W_OK, 0))
			  ?: read_link_at(AT_FDCWD, fd_path(fd).text, path);
	if (!err)
		directory->path = xstrdup(path);
	return err;
}

static const char *absolute_variable(const char *name)
{
	const char *value = getenv(name);
	return value && *value == '/' ? value : NULL;
}

/* Under sudo, HOME may be another user's, where what we made would be in their way. */
static bool is_own_folder(const char *path)
{
	struct stat st;
	return stat(path, &st) == 0 && st.st_uid == geteuid();
}

static char *path_in_home(void)
{
	const char *state_home = absolute_variable("XDG_STATE_HOME"), *home = absolute_variable("HOME");
	if (state_home)
		return path_join(state_home, "trapbox");
	return home && is_own_folder(home) ? path_join(home, ".local/state/trapbox") : NULL;
}

static const char *cause_of(int err)
{
	return err == -EPERM ? "it belongs to another user, or others may write in it" : strerror(-err);
}

int state_directory_open(struct state_directory *directory)
{
	*directory = (struct state_directory){.fd = -1, .runs_fd = -1, .sandboxes_fd = -1};
	const char *chosen = getenv("TRAPBOX_STATE");
	if (chosen && *chosen) {
		int err = use_folder(directory, open_or_make(chosen));
		return err ? report_error("TRAPBOX_STATE=%s: %s", chosen, cause_of(err)) : 0;
	}
	AUTO_FREE char *in_home = path_in_home();
	if (in_home && use_folder(directory, open_or_make(in_home)) == 0)
		return 0;
	AUTO_FREE char *in_tmp = xprintf("%s/trapbox-%u", absolute_variable("TMPDIR") ?: "/tmp", geteuid());
	int err = use_folder(directory, open_private_folder(AT_FDCWD, in_tmp));
	if (err)
		return report_error(
			"nowhere to keep state (%s: %s); set TRAPBOX_STATE to a folder that you can "
			"write",
			in_tmp, cause_of(err));
	return 0;
}

void state_directory_close(struct state_directory *directory)
{
	free(TAKE(directory->path));
	close_fd(&directory->fd);
	close_fd(&directory->runs_fd);
	close_fd(&directory->sandboxes_fd);
}

int state_directory_hide(const struct state_directory *directory, struct hide_rules *hidden)
{
	struct stat st;
	if (fstat(directory->fd, &st))
		return report_errno(errno, "%s", directory->path);
	hide_add_private_folder(hidden, file_id_of(&st));
	hidden->state_path = xstrdup(directory->path);
	return 0;
}

static int lock_folder(int dir_fd, const char *name)
{
	AUTO_CLOSE int fd = or_errno(openat(dir_fd, name, FOLDER_FLAGS));
	int err = fd < 0 ? fd : or_errno(flock(fd, LOCK_EX | LOCK_NB));
	if (err)
		return err;
	/* Its last owner may have removed it between our opening and our locking it. */
	struct stat locked, named;
	if (fstat(fd, &locked) || fstatat(dir_fd, name, &named, AT_SYMLINK_NOFOLLOW))
		return or_errno(-1);
	return same_file(file_id_of(&locked), file_id_of(&named)) ? take_fd(&fd) : -ENOENT;
}

static struct short_text new_run_name(void)
{
	return short_printf("%016lx", random_number());
}

int run_folder_make(const struct state_directory *directory, char **name)
{
	int fd = -EEXIST;
	/* Another run's sweep may take the folder before we have locked it. */
	for (int i = 0; i < MAX_NAME_ATTEMPTS && (fd == -EEXIST || fd == -EWOULDBLOCK || fd == -ENOENT);
	     i++) {
		struct short_text candidate = new_run_name();
		fd = or_errno(mkdirat(directory->runs_fd, candidate.text, 0700))
			     ?: lock_folder(directory->runs_fd, candidate.text);
		if (fd >= 0)
			*name = xstrdup(candidate.text);
	}
	if (fd < 0)
		return report_error("cannot make a folder in %s/runs: %s; make room, or set TRAPBOX_STATE",
				    directory->path, strerror(-fd));
	return fd;
}

static void sweep(const struct state_directory *directory, size_t most_live)
{
	AUTO_STRINGS struct strings names = {0};
	if (list_folder(directory->runs_fd, &names) || !names.count)
		return;
	size_t first = random_number() % names.count, live = 0;
	for (size_t i = 0; i < names.count && live < most_live; i++) {
		const char *name = names.items[(first + i) % names.count];
		AUTO_CLOSE int fd = lock_folder(directory->runs_fd, name);
		if (fd >= 0)
			remove_tree(directory->runs_fd, name);
		else
			live++;
	}
}

void run_folders_sweep(const struct state_directory *directory)
{
	sweep(directory, MAX_RUNS_PROBED);
}

void run_folders_sweep_all(const struct state_directory *directory)
{
	sweep(directory, SIZE_MAX);
}

bool state_name_is_valid(const char *name)
{
	static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
	size_t length = strspn(name, allowed);
	return length && length <= SANDBOX_NAME_MAX && !name[length] && *name != '.' && *name != '-';
}

int state_name_check(const char *name, const char *kind)
{
	if (state_name_is_valid(name))
		return 0;
	return report_error("'%s' cannot name a %s: use up to %d letters, digits, '_', '.' and '-', and "
			    "start with none of the last two",
			    name, kind, SANDBOX_NAME_MAX);
}

int sandbox_name_check(const char *name)
{
	return state_name_check(name, "sandbox");
}

char *run_folder_path(const struct state_directory *directory, const char *name)
{
	return xprintf("%s/runs/%s", directory->path, name);
}

char *sandbox_folder_path(const struct state_directory *directory, const char *name)
{
	return xprintf("%s/sandboxes/%s", directory->path, name);
}

int apply_lock(int sandbox_fd, int operation)
{
	AUTO_CLOSE int fd = or_errno(openat(sandbox_fd, BODIES_FOLDER, FOLDER_FLAGS));
	return fd < 0 ? fd : or_errno(TEMP_FAILURE_RETRY(flock(fd, operation))) ?: take_fd(&fd);
}

int sandbox_folder_lock(const struct state_directory *directory, const char *name)
{
	/* `ls` holds the lock for an instant, and a run that was just killed may hold it a little longer. */
	int fd = lock_folder(directory->sandboxes_fd, name);
	for (int i = 0; fd == -EWOULDBLOCK && i < LOCK_RETRIES; i++) {
		usleep(LOCK_RETRY_MICROSECONDS);
		fd = lock_folder(directory->sandboxes_fd, name);
	}
	AUTO_CLOSE int no_apply = fd < 0 ? fd : apply_lock(fd, LOCK_EX);
	return fd;
}

bool sandbox_folder_is_in_use(int sandbox_fd)
{
	if (flock(sandbox_fd, LOCK_SH | LOCK_NB))
		return errno == EWOULDBLOCK;
	flock(sandbox_fd, LOCK_UN);
	return false;
}

int sandbox_folder_report(int err, const char *name)
{
	if (err == -ENOENT)
		return report_error("no sandbox is named %s; trapbox ls lists them", name);
	if (err == -EWOULDBLOCK)
		return report_error("sandbox %s is in use by another trapbox; if you have started it, "
				    "trapbox stop ends that",
				    name);
	return report_errno(err, "sandbox %s", name);
}

void sandbox_folder_tend_reserve(int sandbox_fd)
{
	struct statfs st;
	if (fstatfs(sandbox_fd, &st) || !st.f_blocks)
		return;
	const uint64_t available = (geteuid() ? st.f_bavail : st.f_bfree) * st.f_bsize;
	if (available < RESERVE_BYTES)
		unlinkat(sandbox_fd, RESERVE_NAME, 0);
	if (available < 8 * RESERVE_BYTES)
		return;
	AUTO_CLOSE int fd = openat(sandbox_fd, RESERVE_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd >= 0)
		fallocate(fd, 0, 0, RESERVE_BYTES);
}

int charters_folder_open(const struct state_directory *directory, bool makes_it)
{
	int err = makes_it ? 0 : or_errno(faccessat(directory->fd, CHARTERS_FOLDER, F_OK, 0));
	return err ?: open_private_folder(directory->fd, CHARTERS_FOLDER);
}

/* With an ending, so that the draft of one is never the charter of another. */
char *charter_file_name(const char *name)
{
	return xprintf("%s.charter", name);
}

void charter_remove(const struct state_directory *directory, const char *name)
{
	AUTO_FREE char *file = charter_file_name(name), *path = path_join(CHARTERS_FOLDER, file);
	unlinkat(directory->fd, path, 0);
}

int sandbox_folder_remove(const struct state_directory *directory, const char *name)
{
	charter_remove(directory, name);
	struct short_text doomed = new_run_name();
	int err = or_errno(renameat(directory->sandboxes_fd, name, directory->runs_fd, doomed.text));
	if (err == -ENOSPC || err == -EDQUOT)
		return remove_tree(directory->sandboxes_fd, name);
	return err ?: remove_tree(directory->runs_fd, doomed.text);
}
