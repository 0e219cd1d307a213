/* flock, and fcntl's process and open-file locks. */
#include "case.h"

#include <sys/file.h>
#include <sys/sysmacros.h>

static int lock_range(int fd, int command, short type, off_t start, off_t length)
{
	return fcntl(fd, command, &(struct flock){.l_type = type, .l_start = start, .l_len = length});
}

static void try_flock_conflicts(const char *path)
{
	int first = MUST(open(path, O_RDONLY)), second = MUST(open(path, O_RDONLY));
	SHOW(flock(first, LOCK_SH));
	SHOW(flock(second, LOCK_SH | LOCK_NB));
	SHOW(flock(second, LOCK_UN));
	SHOW(flock(second, LOCK_EX | LOCK_NB));
	SHOW(flock(first, LOCK_EX | LOCK_NB));
	SHOW(flock(second, LOCK_SH | LOCK_NB));
	int copy = MUST(dup(first));
	MUST(close(first));
	SHOW(flock(second, LOCK_SH | LOCK_NB));
	MUST(close(copy));
	SHOW(flock(second, LOCK_EX | LOCK_NB));
	SHOW(flock(second, 0));
	SHOW(flock(open(path, O_PATH), LOCK_SH));
	SHOW(flock(CLOSED_FD, LOCK_SH));
}

static void try_flock_waits(const char *path)
{
	struct gate locked = new_gate(), may_exit = new_gate();
	pid_t holder = start_child();
	if (holder == 0) {
		MUST(flock(open(path, O_RDONLY), LOCK_EX));
		open_gate(locked);
		await_gate(may_exit);
		sleep_ms(10);
		finish();
	}
	await_gate(locked);
	int fd = MUST(open(path, O_RDONLY));
	handle_signal(SIGALRM, count_signal, 0);
	repeat_alarm(5000);
	SHOW(flock(fd, LOCK_EX));
	repeat_alarm(0);
	open_gate(may_exit);
	SHOW(flock(fd, LOCK_EX));
	SHOW_TEXT(wait_for(holder));
}

FILE_CASE(flock_conflicts_on_a_file)
{
	make_file("f", "");
	try_flock_conflicts("f");
}

FILE_CASE(flock_conflicts_on_a_folder)
{
	MUST(mkdir("d", 0755));
	try_flock_conflicts("d");
}

FILE_CASE(flock_waits_on_a_file)
{
	make_file("f", "");
	try_flock_waits("f");
}

FILE_CASE(flock_waits_on_a_folder)
{
	try_flock_waits(".");
}

FILE_CASE(fcntl_locks_between_processes)
{
	int fd = open_new_file("f", "");
	struct gate about_to_wait = new_gate();
	SHOW(lock_range(fd, F_SETLK, F_WRLCK, 10, 10));
	SHOW(lock_range(fd, F_SETLK, F_RDLCK, 30, 0));
	/* Closing any descriptor of the file would drop the locks, so these must not do so behind the scenes.
	 */
	SHOW_TEXT(describe("f"));
	SHOW(chmod("f", 0600));
	pid_t child = start_child();
	if (child == 0) {
		struct flock found = {.l_type = F_RDLCK};
		SHOW(fcntl(fd, F_GETLK, &found));
		SHOW_TEXT(format("type %d at %ld+%ld", found.l_type, found.l_start, found.l_len));
		CHECK(found.l_pid == getppid());
		SHOW(lock_range(fd, F_SETLK, F_WRLCK, 0, 10));
		SHOW(lock_range(fd, F_SETLK, F_RDLCK, 19, 1));
		SHOW(lock_range(fd, F_SETLK, F_RDLCK, 40, 1));
		SHOW(lock_range(fd, F_SETLK, F_WRLCK, 40, 1));
		open_gate(about_to_wait);
		SHOW(lock_range(fd, F_SETLKW, F_WRLCK, 0, 0));
		finish();
	}
	await_gate(about_to_wait);
	MUST(close(open("f", O_RDONLY)));
	SHOW_TEXT(wait_for(child));
}

FILE_CASE(fcntl_locks_of_open_files)
{
	int first = open_new_file("f", ""), second = MUST(open("f", O_RDWR));
	struct flock found = {.l_type = F_WRLCK};
	SHOW(lock_range(first, F_OFD_SETLK, F_WRLCK, 0, 0));
	SHOW(lock_range(second, F_OFD_SETLK, F_RDLCK, 0, 1));
	SHOW(lock_range(second, F_SETLK, F_RDLCK, 0, 1));
	SHOW(fcntl(second, F_OFD_GETLK, &found));
	CHECK(found.l_pid == -1);
	MUST(close(first));
	SHOW(lock_range(second, F_OFD_SETLK, F_WRLCK, 0, 0));
	SHOW(lock_range(open("f", O_RDONLY), F_SETLK, F_WRLCK, 0, 0));
	SHOW(lock_range(open("f", O_WRONLY), F_SETLK, F_RDLCK, 0, 0));
	SHOW(lock_range(second, F_SETLK, F_RDLCK, -1, 0));
	SHOW(lock_range(second, F_SETLK, F_RDLCK, 2, INT64_MAX));
	SHOW(lock_range(second, F_SETLK, 9, 0, 0));
	SHOW(lock_range(second, F_GETLK, F_UNLCK, 0, 0));
	SHOW(lock_range(CLOSED_FD, F_SETLK, F_RDLCK, 0, 0));
	SHOW(fcntl(second, F_SETLK, &(struct flock){.l_whence = 9}));
	SHOW(fcntl(second, F_OFD_SETLK, &(struct flock){.l_pid = 1}));
	SHOW(fcntl(second, F_SETLK, bad_pointer));
}

CASE(no_lease_or_notification_is_held)
{
	SHOW(fcntl(open_new_file("f", ""), F_GETLEASE));
	SHOW(fcntl(CLOSED_FD, F_GETLEASE));
	SHOW(fcntl(MUST(open(".", O_RDONLY)), F_NOTIFY, 0));
	SHOW(fcntl(MUST(open(".", O_RDONLY)), F_NOTIFY, DN_MULTISHOT));
}

FILE_CASE(lock_from_the_offset_leaves_its_description_alone)
{
	static const struct flock next_two = {.l_type = F_WRLCK, .l_whence = SEEK_CUR, .l_len = 2};
	struct flock reused = next_two;
	const int fd = open_new_file("f", "0123456789"), other = MUST(open("f", O_RDWR));
	MUST(lseek(fd, 1, SEEK_SET));
	SHOW(fcntl(fd, F_SETLK, &reused));
	MUST(lseek(fd, 4, SEEK_SET));
	SHOW(fcntl(fd, F_SETLKW, &reused));
	MUST(lseek(fd, 7, SEEK_SET));
	SHOW(fcntl(fd, F_OFD_SETLK, &next_two));
	for (off_t start = 0; start < 10; start++) {
		struct flock probe = {.l_type = F_WRLCK, .l_start = start, .l_len = 1};
		MUST(fcntl(other, F_OFD_GETLK, &probe));
		SHOW(probe.l_type == F_WRLCK);
	}
}

/* The lines about that file, with our own pid as 1 and without their numbers. */
static char *locks_in(const char *table, const char *path)
{
	const struct stat st = stat_of(path);
	const char *wanted = format("%02x:%02x:%lu", major(st.st_dev), minor(st.st_dev), st.st_ino);
	char *found[16], kind[16], access[16], file[64], range[64];
	size_t count = 0;
	int pid;
	for (char *line = strtok(file_text(table), "\n"); line && count < COUNT_OF(found);
	     line = strtok(NULL, "\n"))
		if (sscanf(line, "%*[^A-Z]%15s ADVISORY %15s %d %63s %63[^\n]", kind, access, &pid, file,
			   range) == 5 &&
		    strcmp(file, wanted) == 0)
			found[count++] =
				format("(%s %s %d %s)", kind, access, pid == getpid() ? 1 : pid, range);
	return sorted_and_joined(found, count);
}

FILE_CASE(proc_shows_locks)
{
	const int fd = open_new_file("f", ""), other = MUST(open("f", O_RDWR)),
		  folder = MUST(open(".", O_RDONLY));
	SHOW_TEXT(locks_in("/proc/locks", "."));
	MUST(lock_range(fd, F_SETLK, F_WRLCK, 10, 5));
	MUST(lock_range(other, F_OFD_SETLK, F_RDLCK, 20, 0));
	MUST(flock(fd, LOCK_SH));
	MUST(flock(MUST(dup(folder)), LOCK_EX));
	SHOW_TEXT(locks_in("/proc/locks", "f"));
	SHOW_TEXT(locks_in("/proc/locks", "."));
	SHOW_TEXT(locks_in(format("/proc/self/fdinfo/%d", fd), "f"));
	SHOW_TEXT(locks_in(format("/proc/self/fdinfo/%d", folder), "."));
	MUST(close(other));
	SHOW_TEXT(locks_in("/proc/locks", "f"));
}
