/* inotify watches and their events. */
#include "case.h"

#include <sys/inotify.h>

#define QUIET_MS 25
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

/* Waits long for the first event, then reads until the queue is quiet, however the reads split it. */
static void show_events(int fd)
{
	char *buffer = malloc(PAGE);
	uint32_t previous_cookie = 0;
	for (int timeout = PATIENCE_MS; ready_events(fd, timeout); timeout = QUIET_MS) {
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
	int fd = TRY(syscall(SYS_inotify_init));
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
	MUST(chmod("f", 0200));
	SHOW(inotify_add_watch(fd, "f", IN_MODIFY));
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
