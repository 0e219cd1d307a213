/* inotify watches and their events. */
#include "case.h"

#include <sys/inotify.h>
#include <sys/xattr.h>

#define QUIET_MS 25
#define BARE_EVENT ((int)sizeof(struct inotify_event))
#define CHANGES (IN_ALL_EVENTS & ~(IN_ACCESS | IN_OPEN | IN_CLOSE_NOWRITE))

static char *mask_text(uint32_t mask)
{
	static const char *const names[] = {
		"ACCESS",     "MODIFY",   "ATTRIB",     "CLOSE_WRITE", "CLOSE_NOWRITE", "OPEN",
		"MOVED_FROM", "MOVED_TO", "CREATE",     "DELETE",      "DELETE_SELF",   "MOVE_SELF",
		"?",          "UNMOUNT",  "Q_OVERFLOW", "IGNORED"};
	char *text = "";
	for (size_t bit = 0; bit < COUNT_OF(names); bit++)
		if (mask & (1U << bit))
			text = format("%s %s", text, names[bit]);
	return format("%s%s", text, mask & IN_ISDIR ? " ISDIR" : "");
}

static void show_events_within(int fd, int first_ms, int next_ms)
{
	char *buffer = malloc(PAGE);
	uint32_t previous_cookie = 0;
	for (int timeout = first_ms; ready_events(fd, timeout); timeout = next_ms) {
		long size = MUST(read(fd, buffer, PAGE));
		for (long at = 0; at < size;) {
			struct inotify_event *event = (struct inotify_event *)(buffer + at);
			bool paired = event->cookie && event->cookie == previous_cookie;
			char *seen = format("watch %d:%s '%s'%s", event->wd, mask_text(event->mask),
					    event->len ? event->name : "", paired ? ", same cookie" : "");
			SHOW_TEXT(seen);
			previous_cookie = event->cookie;
			at += sizeof(*event) + event->len;
		}
	}
}

/* Waits long for the first event, then reads until the queue is quiet, however the reads split it. */
static void show_events(int fd)
{
	show_events_within(fd, PATIENCE_MS, QUIET_MS);
}

static int waiting_bytes(int fd)
{
	int bytes = -1;
	MUST(ioctl(fd, FIONREAD, &bytes));
	return bytes;
}

static void show_waiting_events(int fd)
{
	SHOW(waiting_bytes(fd));
	show_events_within(fd, 0, 0);
}

FILE_CASE(inotify_on_a_folder)
{
	int fd = TRY(inotify_init1(IN_CLOEXEC));
	MUST(mkdir("other", 0755));
	SHOW(inotify_add_watch(fd, ".", CHANGES));
	SHOW(inotify_add_watch(fd, "other", CHANGES));
	make_file("f", "text");
	MUST(chmod("f", 0600));
	MUST(rename("f", "g"));
	MUST(rename("g", "other/h"));
	MUST(unlink("other/h"));
	MUST(mkdir("d", 0755));
	MUST(symlink("d", "link"));
	MUST(rmdir("d"));
	show_events(fd);
}

FILE_CASE(inotify_on_a_file)
{
	int fd = TRY(OLD_CALL(inotify_init));
	make_file("f", "");
	SHOW(inotify_add_watch(fd, "f", CHANGES));
	int file = MUST(open("f", O_WRONLY));
	MUST(write(file, "text", 4));
	MUST(close(file));
	MUST(rename("f", "g"));
	MUST(truncate("g", 1));
	MUST(unlink("g"));
	show_events(fd);
}

FILE_CASE(inotify_sees_reads_but_not_stats)
{
	int fd = MUST(inotify_init1(0));
	make_file("f", "text");
	SHOW(inotify_add_watch(fd, "f", IN_ALL_EVENTS));
	SHOW_TEXT(describe("f"));
	SHOW_TEXT(file_text("f"));
	show_events(fd);
}

FILE_CASE(inotify_watch_management)
{
	int fd = MUST(inotify_init1(IN_NONBLOCK));
	make_file("f", "");
	MUST(symlink("f", "link"));
	SHOW_TEXT(read_text(fd));
	int watch = SHOW(inotify_add_watch(fd, "f", IN_ATTRIB));
	SHOW(inotify_add_watch(fd, "link", IN_MODIFY | IN_MASK_ADD));
	SHOW(inotify_add_watch(fd, "f", IN_MODIFY | IN_MASK_CREATE));
	SHOW(inotify_add_watch(fd, "link", IN_ATTRIB | IN_DONT_FOLLOW));
	SHOW(inotify_add_watch(fd, ".", IN_CREATE | IN_ONESHOT));
	MUST(chmod("f", 0600));
	MUST(truncate("f", 1));
	make_file("first", "");
	make_file("second", "");
	SHOW(inotify_rm_watch(fd, watch));
	SHOW(inotify_rm_watch(fd, watch));
	show_events(fd);
}

CASE(inotify_errors)
{
	int fd = MUST(inotify_init1(0)), file = open_new_file("f", "");
	TRY(inotify_init1(1));
	SHOW(inotify_add_watch(fd, "missing", IN_MODIFY));
	SHOW(inotify_add_watch(fd, "f", 0));
	SHOW(inotify_add_watch(fd, "f", IN_MODIFY | IN_ONLYDIR));
	SHOW(inotify_add_watch(fd, bad_pointer, IN_MODIFY));
	SHOW(inotify_add_watch(file, "f", IN_MODIFY));
	SHOW(inotify_add_watch(CLOSED_FD, "f", IN_MODIFY));
	SHOW(inotify_add_watch(fd, "f", IN_MODIFY | IN_MASK_ADD | IN_MASK_CREATE));
	SHOW(inotify_add_watch(fd, "f/x", IN_MODIFY));
	SHOW(inotify_add_watch(fd, repeated("n", NAME_MAX + 1), IN_MODIFY));
	SHOW(inotify_rm_watch(fd, 1));
	SHOW(inotify_rm_watch(file, 1));
	SHOW(inotify_rm_watch(CLOSED_FD, 1));
	SHOW(write(fd, "x", 1));
	MUST(chmod("f", 0200));
	SHOW(inotify_add_watch(fd, "f", IN_MODIFY));
	MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3}));
	TRY(inotify_init1(0));
}

FILE_CASE(inotify_keeps_a_burst_in_order)
{
	int fd = MUST(inotify_init1(0)), count = 0, in_order = 0;
	MUST(inotify_add_watch(fd, ".", IN_CREATE));
	for (int i = 0; i < 500; i++)
		MUST(symlink("target", format("%0*d", 1 + i % 200, i)));
	_Alignas(struct inotify_event) char buffer[sizeof(struct inotify_event) + NAME_MAX + 1];
	while (count < 500 && ready_events(fd, PATIENCE_MS)) {
		long size = MUST(read(fd, buffer, sizeof(buffer)));
		for (long at = 0; at < size; count++) {
			struct inotify_event *event = (struct inotify_event *)(buffer + at);
			in_order += atoi(event->name) == count;
			at += sizeof(*event) + event->len;
		}
	}
	SHOW(in_order);
}

CASE(inotify_instances_are_freed_by_close)
{
	int made = 0;
	for (int i = 0; i < 300; i++) {
		int fd = inotify_init1(0);
		made += fd >= 0;
		close(fd);
	}
	SHOW(made);
	SHOW_TEXT(link_text(fd_path(inotify_init1(0))));
}

static void change_something(unsigned *seed)
{
	static const char *const names[] = {"a", "b", "c", "d/a", "d/b"};
	const char *name = names[rand_r(seed) % COUNT_OF(names)],
		   *other = names[rand_r(seed) % COUNT_OF(names)];
	int choice = rand_r(seed) % 12, fd;
	heading(format("change %d of %s, %s", choice, name, other));
	if (choice < 3) {
		fd = TRY(open(name, O_WRONLY | O_CREAT | (choice ? O_APPEND : O_TRUNC), 0644));
		TRY(write(fd, "text", choice == 1 ? 4 : 0));
		close(fd);
	} else if (choice < 5) {
		TRY(remove(name));
	} else if (choice == 5) {
		TRY(mkdir(name, 0755));
	} else if (choice < 8) {
		TRY(renameat2(AT_FDCWD, name, AT_FDCWD, other, choice == 6 ? 0 : RENAME_EXCHANGE));
	} else if (choice == 8) {
		TRY(chmod(name, 0750));
	} else if (choice == 9) {
		TRY(truncate(name, 2));
	} else if (choice == 10) {
		TRY(utimensat(AT_FDCWD, name, NULL, 0));
	} else {
		TRY(chown(name, getuid(), getgid()));
	}
}

FILE_CASE(inotify_follows_random_changes)
{
	unsigned seed = 1;
	int fd = MUST(inotify_init1(IN_NONBLOCK));
	MUST(mkdir("d", 0755));
	MUST(inotify_add_watch(fd, ".", CHANGES));
	MUST(inotify_add_watch(fd, "d", CHANGES));
	for (int step = 0; step < 400; step++) {
		if (step % 5 == 0)
			SHOW(inotify_add_watch(fd, "a", CHANGES));
		change_something(&seed);
		show_waiting_events(fd);
	}
}

CASE(inotify_read_gives_as_many_as_fit)
{
	char *buffer = malloc(PAGE);
	const int fd = MUST(inotify_init1(IN_NONBLOCK)), file = open_new_file("f", "");
	MUST(inotify_add_watch(fd, ".", IN_CREATE | IN_MODIFY));
	SHOW(read(fd, buffer, 1));
	for (int i = 0; i < 100; i++)
		MUST(symlink("target", format("%d", i)));
	SHOW(waiting_bytes(fd));
	SHOW(read(fd, buffer, 0));
	SHOW(read(fd, buffer, 2 * BARE_EVENT - 1));
	SHOW(read(fd, buffer, 5 * BARE_EVENT));
	SHOW(read(fd, bad_pointer, PAGE));
	SHOW(read(fd, buffer, PAGE));
	SHOW_TEXT(((struct inotify_event *)buffer)->name);
	SHOW(ready_events(fd, 0));
	heading("an event is there when its call returns, and merges with its like");
	for (int i = 0; i < 3; i++)
		MUST(write(file, "x", 1));
	SHOW(read(fd, buffer, PAGE));
	heading("a read waits");
	MUST(fcntl(fd, F_SETFL, 0));
	for (int size = BARE_EVENT; size <= PAGE; size *= 16) {
		const pid_t child = start_child();
		if (child == 0) {
			sleep_ms(10);
			_exit(write(file, "x", 1));
		}
		SHOW(read(fd, buffer, size));
		SHOW_TEXT(wait_for(child));
		show_waiting_events(fd);
	}
	handle_signal(SIGALRM, count_signal, 0);
	repeat_alarm(5000);
	SHOW(read(fd, buffer, BARE_EVENT));
	SHOW(read(fd, buffer, PAGE));
	repeat_alarm(0);
}

LONG_CASE(inotify_overflows)
{
	const int most = atoi(file_text("/proc/sys/fs/inotify/max_queued_events")),
		  fd = MUST(inotify_init1(0));
	const int files[] = {open_new_file("a", ""), open_new_file("b", "")};
	MUST(inotify_add_watch(fd, "a", IN_ATTRIB));
	MUST(inotify_add_watch(fd, "b", IN_ATTRIB));
	for (int i = 0; i < most + 10; i++)
		MUST(fchmod(files[i % 2], 0600));
	CHECK(waiting_bytes(fd) == (most + 1) * BARE_EVENT);
	CHECK(read(fd, calloc(most, BARE_EVENT), (size_t)most * BARE_EVENT) == most * BARE_EVENT);
	MUST(fchmod(files[0], 0600));
	show_waiting_events(fd);
}

CASE(inotify_sees_folders_read_and_files_outlive_their_names)
{
	const int fd = MUST(inotify_init1(IN_NONBLOCK));
	MUST(mkdir("d", 0755));
	make_file("d/f", "text");
	MUST(inotify_add_watch(fd, ".", IN_ALL_EVENTS | IN_EXCL_UNLINK));
	MUST(inotify_add_watch(fd, "d", IN_ALL_EVENTS));
	MUST(inotify_add_watch(fd, "d/f", IN_ALL_EVENTS));
	const int folder = MUST(open("d", O_RDONLY));
	MUST(syscall(SYS_getdents64, folder, malloc(PAGE), PAGE));
	MUST(close(folder));
	MUST(close(MUST(open(".", O_PATH))));
	show_waiting_events(fd);
	heading("attributes");
	MUST(utimensat(AT_FDCWD, "d/f", (struct timespec[]){{0, UTIME_OMIT}, {1, 0}}, 0));
	MUST(utimensat(AT_FDCWD, "d/f", (struct timespec[]){{1, 0}, {0, UTIME_OMIT}}, 0));
	MUST(setxattr("d/f", "user.a", "", 0, 0));
	MUST(link("d/f", "twin"));
	MUST(unlink("twin"));
	show_waiting_events(fd);
	for (int i = 0; i < 2; i++) {
		const char *name = i ? "excluded" : "d/f";
		heading(name);
		const int file = MUST(open(name, O_RDWR | O_CREAT, 0600));
		MUST(unlink(name));
		show_waiting_events(fd);
		MUST(write(file, "x", 1));
		show_waiting_events(fd);
		MUST(close(file));
		/* In the sandbox, the file ends a moment after its last close. */
		for (int tries = 0; tries < PATIENCE_MS && !i && waiting_bytes(fd) < 5 * BARE_EVENT; tries++)
			sleep_ms(1);
		show_waiting_events(fd);
	}
	heading("the folder goes");
	MUST(rmdir("d"));
	show_waiting_events(fd);
}

CASE(inotify_fdinfo)
{
	const int fd = MUST(inotify_init1(0));
	make_file("f", "");
	MUST(inotify_add_watch(fd, "f", IN_MODIFY | IN_ONESHOT | IN_DONT_FOLLOW));
	MUST(inotify_add_watch(fd, ".", IN_CREATE | IN_ONLYDIR | IN_EXCL_UNLINK));
	for (int round = 0; round < 2; round++) {
		const char *line = file_text(format("/proc/self/fdinfo/%d", fd));
		while ((line = strstr(line + 1, "inotify "))) {
			unsigned long watch = 0, inode = 0, mask = 0;
			SHOW(sscanf(line, "inotify wd:%lx ino:%lx sdev:%*x mask:%lx", &watch, &inode, &mask));
			SHOW(watch);
			SHOW_HEX(mask);
			CHECK(inode == stat_of(watch == 1 ? "f" : ".").st_ino);
		}
		make_file("f", "ends the first watch");
	}
}

FILE_CASE(inotify_tells_of_the_name_that_was_used)
{
	MUST(mkdir("d", 0755));
	const int fd = MUST(inotify_init1(IN_NONBLOCK)), early = open_new_file("f", "");
	MUST(link("f", "g") | link("f", "d/h") | mkfifo("fifo", 0600));
	MUST(inotify_add_watch(fd, ".", CHANGES | IN_OPEN));
	MUST(open("g", O_RDONLY));
	MUST(write(early, "x", 1));
	MUST(truncate("g", 0));
	MUST(truncate("d/h", 1));
	MUST(utimensat(AT_FDCWD, "f", NULL, 0));
	const int reader = MUST(open("fifo", O_RDONLY | O_NONBLOCK));
	MUST(close(MUST(open("fifo", O_WRONLY))) | close(reader));
	show_waiting_events(fd);
}
