/* Times and extended attributes. */
#include "case.h"

#include <sys/time.h>
#include <sys/xattr.h>

static const struct timespec long_ago[2] = {{1000, 111}, {2000, 222}};

/* Also sets the time back, ready for the next step. */
static bool was_modified(const char *path)
{
	bool modified = stat_of(path).st_mtime != long_ago[1].tv_sec;
	MUST(utimensat(AT_FDCWD, path, long_ago, 0));
	return modified;
}

static char *xattr_text(const char *path, const char *name)
{
	char *value = calloc(PAGE, 1);
	return getxattr(path, name, value, PAGE - 1) < 0 ? NULL : value;
}

/* Leaves out other namespaces, where a security module may keep a label. */
static char *user_xattrs(const char *path)
{
	char *list = malloc(PAGE), *names[16];
	size_t count = 0;
	long size = MUST(listxattr(path, list, PAGE));
	for (char *name = list; name < list + size && count < COUNT_OF(names); name += strlen(name) + 1)
		if (strncmp(name, "security.", strlen("security.")) != 0)
			names[count++] = name;
	return sorted_and_joined(names, count);
}

FILE_CASE(utimensat_sets_times)
{
	make_file("f", "");
	MUST(symlink("f", "link"));
	MUST(mkdir("d", 0755));
	SHOW_TEXT(times_of("f"));
	SHOW(utimensat(AT_FDCWD, "link", long_ago, 0));
	SHOW_TEXT(times_of("f"));
	SHOW(utimensat(AT_FDCWD, "f", (struct timespec[]){{5, UTIME_OMIT}, {5, UTIME_NOW}}, 0));
	SHOW_TEXT(times_of("f"));
	SHOW(futimens(open("f", O_RDONLY), (struct timespec[]){{-3, 0}, {4, 999999999}}));
	SHOW_TEXT(times_of("f"));
	SHOW(utimensat(AT_FDCWD, "link", long_ago, AT_SYMLINK_NOFOLLOW));
	SHOW_TEXT(times_of("link"));
	SHOW(utimensat(AT_FDCWD, "f", NULL, 0));
	SHOW_TEXT(times_of("f"));
	SHOW(futimens(open("d", O_RDONLY), long_ago));
	SHOW_TEXT(times_of("d"));
}

FILE_CASE(times_set_after_a_store_through_a_mapping_stay)
{
	make_file("f", "old");
	MUST(link("f", "twin"));
	int fd = MUST(open("f", O_RDWR));
	char *mapped = mmap(NULL, 3, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	memcpy(mapped, "new", 3); // NOLINT(bugprone-not-null-terminated-result)
	MUST(munmap(mapped, 3));
	SHOW(utimensat(AT_FDCWD, "twin", long_ago, 0));
	MUST(fsync(fd));
	struct stat st;
	MUST(stat("f", &st));
	SHOW(st.st_mtime);
}

CASE(utimensat_errors)
{
	const struct timespec invalid[2] = {{0, 1000000000}}, omitted[2] = {{0, UTIME_OMIT}, {0, UTIME_OMIT}};
	int fd = open_new_file("f", "");
	SHOW(utimensat(AT_FDCWD, "f", invalid, 0));
	SHOW(utimensat(AT_FDCWD, "missing", invalid, 0));
	SHOW(utimensat(AT_FDCWD, "missing", omitted, 0));
	SHOW(utimensat(AT_FDCWD, "f", NULL, 1));
	SHOW(syscall(SYS_utimensat, AT_FDCWD, NULL, NULL, 0));
	SHOW(syscall(SYS_utimensat, fd, NULL, NULL, AT_SYMLINK_NOFOLLOW));
	SHOW(syscall(SYS_utimensat, CLOSED_FD, NULL, NULL, 0));
}

FILE_CASE(changes_update_modification_times)
{
	MUST(mkdir("d", 0755));
	int fd = open_new_file("d/f", "");
	CHECK(was_modified("d") && was_modified("d/f"));
	MUST(write(fd, "text", 4));
	CHECK(!was_modified("d") && was_modified("d/f"));
	MUST(chmod("d/f", 0600));
	MUST(open("d/f", O_RDWR | O_CREAT, 0600));
	CHECK(!was_modified("d") && !was_modified("d/f"));
	MUST(open("d/f", O_RDWR | O_TRUNC));
	CHECK(was_modified("d/f"));
	MUST(rename("d/f", "d/g"));
	CHECK(was_modified("d") && !was_modified("d/g"));
	MUST(unlink("d/g"));
	CHECK(was_modified("d"));
}

FILE_CASE(xattr_set_get_list_remove)
{
	char small[2];
	make_file("f", "");
	SHOW_TEXT(xattr_text("f", "user.a"));
	SHOW(setxattr("f", "user.a", "one", 3, XATTR_REPLACE));
	SHOW(setxattr("f", "user.a", "one", 3, XATTR_CREATE));
	SHOW(setxattr("f", "user.a", "two", 3, XATTR_CREATE));
	SHOW(setxattr("f", "user.a", "three", 5, XATTR_REPLACE));
	SHOW(setxattr("f", "user.empty", NULL, 0, 0));
	SHOW(getxattr("f", "user.a", NULL, 0));
	SHOW(getxattr("f", "user.a", small, sizeof(small)));
	SHOW(listxattr("f", small, sizeof(small)));
	CHECK(listxattr("f", NULL, 0) == listxattr("f", malloc(PAGE), PAGE));
	MUST(rename("f", "g"));
	SHOW_TEXT(xattr_text("g", "user.a"));
	SHOW_TEXT(xattr_text("g", "user.empty"));
	SHOW_TEXT(user_xattrs("g"));
	SHOW(removexattr("g", "user.a"));
	SHOW(removexattr("g", "user.a"));
	SHOW_TEXT(user_xattrs("g"));
}

FILE_CASE(xattr_on_descriptors_folders_and_links)
{
	MUST(mkdir("d", 0755));
	MUST(symlink("d", "link"));
	make_file("f", "");
	int file = MUST(open("f", O_RDONLY)), folder = MUST(open("d", O_RDONLY));
	SHOW(fsetxattr(file, "user.a", "file", 4, 0));
	SHOW(fsetxattr(folder, "user.a", "folder", 6, 0));
	SHOW(fgetxattr(file, "user.a", NULL, 0));
	SHOW_TEXT(xattr_text("link", "user.a"));
	SHOW_TEXT(user_xattrs("d"));
	SHOW(lgetxattr("link", "user.a", NULL, 0));
	SHOW(lsetxattr("link", "user.a", "", 0, 0));
	SHOW(lremovexattr("link", "user.a"));
	SHOW(fremovexattr(folder, "user.a"));
	SHOW(flistxattr(CLOSED_FD, NULL, 0));
}

FILE_CASE(xattr_errors)
{
	make_file("f", "");
	SHOW(setxattr("missing", "user.a", "", 0, 0));
	SHOW(setxattr("f", "", "", 0, 0));
	SHOW(setxattr("f", "user.", "", 0, 0));
	SHOW(setxattr("f", "unknown.a", "", 0, 0));
	SHOW(setxattr("f", "trusted.a", "", 0, 0));
	SHOW(getxattr("f", "trusted.a", NULL, 0));
	SHOW(setxattr("f", "user.a", "", 0, 4));
	SHOW(setxattr("f", format("user.%s", repeated("n", XATTR_NAME_MAX)), "", 0, 0));
	SHOW(setxattr("f", "user.a", repeated("v", XATTR_SIZE_MAX), XATTR_SIZE_MAX + 1, 0));
	MUST(chmod("f", 0400));
	SHOW(setxattr("f", "user.a", "", 0, 0));
	MUST(chmod("f", 0200));
	SHOW(getxattr("f", "user.a", NULL, 0));
}

static long changed_ns(const char *path)
{
	const struct timespec changed = stat_of(path).st_ctim;
	return changed.tv_sec * 1000000000 + changed.tv_nsec;
}

FILE_CASE(change_time_never_goes_back)
{
	int earlier = 0, unsteady = 0;
	for (int i = 0; i < 50; i++) {
		const int fd = MUST(open("draft", O_WRONLY | O_CREAT, 0644));
		changed_ns("draft");
		MUST(write(fd, "x", 1));
		close(fd);
		const long written = changed_ns("draft");
		MUST(rename("draft", "f"));
		const long renamed = changed_ns("f");
		earlier += renamed < written;
		close(MUST(open("f", O_RDONLY)));
		unsteady += changed_ns("f") != renamed;
	}
	SHOW(earlier);
	SHOW(unsteady);
}

static long birth_ns(int folder, const char *path)
{
	struct statx found;
	MUST(statx(folder, path, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, STATX_BTIME, &found));
	return found.stx_mask & STATX_BTIME ? found.stx_btime.tv_sec * 1000000000 + found.stx_btime.tv_nsec
					    : 0;
}

/* Longer than a tick of the clock that stamps files. */
#define TICK_MS 12

FILE_CASE(a_rename_moves_the_change_time_and_not_the_birth)
{
	static const char *const names[] = {"file", "folder", "fifo", "replaced-twin", "exchanged"};
	long born[COUNT_OF(names)], changed[COUNT_OF(names)];
	const int fd = open_new_file("file", "text");
	MUST(mkdir("folder", 0755));
	MUST(mkfifo("fifo", 0644));
	make_file("replaced", "");
	make_file("exchanged", "");
	make_file("other", "");
	MUST(link("replaced", "replaced-twin"));
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		born[i] = birth_ns(AT_FDCWD, names[i]);
		changed[i] = changed_ns(names[i]);
	}
	sleep_ms(TICK_MS);
	for (size_t i = 0; i < 3; i++)
		MUST(rename(names[i], "away") | rename("away", names[i]));
	MUST(renameat2(AT_FDCWD, "other", AT_FDCWD, "exchanged", RENAME_EXCHANGE));
	MUST(rename("exchanged", "replaced") | rename("other", "exchanged"));
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		heading(names[i]);
		CHECK(changed_ns(names[i]) > changed[i]);
		SHOW(born[i] && labs(born[i] - changed[i]) < 60 * 1000000000L);
		CHECK(birth_ns(AT_FDCWD, names[i]) == born[i]);
	}
	MUST(write(fd, "more", 4));
	MUST(futimens(fd, long_ago));
	int unsteady = 0;
	for (int i = 0; i < 20; i++)
		unsteady += birth_ns(fd, "") != born[0] || birth_ns(AT_FDCWD, "file") != born[0];
	SHOW(unsteady);
	SHOW(birth_ns(AT_FDCWD, "/usr/bin/env"));
	SHOW(birth_ns(AT_FDCWD, "/proc/self"));
}
