#include "tests/fuzz/cell/root.h"

#include <sys/mount.h>

#define CANARY "canary"

/* The guest may read these but not change them, and may not even see the last. */
static const char *const guarded[] = {"/image", "/ro", "/cow", "/outside"};

static void put_file(const char *path, const void *data, size_t size)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0755);
	REQUIRE(write_all(fd, data, size) == 0);
}

static void put_text(const char *path, const char *text)
{
	put_file(path, text, strlen(text));
}

static void map_user(uid_t uid, gid_t gid)
{
	put_text("/proc/self/setgroups", "deny");
	put_text("/proc/self/uid_map", short_printf("1000 %u 1", uid).text);
	put_text("/proc/self/gid_map", short_printf("1000 %u 1", gid).text);
}

static bool enter_empty_root(void)
{
	static const char *const devices[] = {"/dev/null", "/dev/zero", "/dev/full", "/dev/urandom"};
	REQUIRE(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
	REQUIRE(mount("root", "/tmp", "tmpfs", 0, "size=96m,nr_inodes=32k,mode=755") == 0 &&
		chdir("/tmp") == 0);
	REQUIRE(mkdir("proc", 0755) == 0 && mkdir("dev", 0755) == 0 && mkdir("dev/pts", 0755) == 0);
	if (mount("proc", "proc", "proc", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL))
		return false;
	REQUIRE(mount("pts", "dev/pts", "devpts", 0, "ptmxmode=666,max=16") == 0);
	REQUIRE(symlink("pts/ptmx", "dev/ptmx") == 0);
	for (size_t i = 0; i < ARRAY_SIZE(devices); i++) {
		put_text(devices[i] + 1, "");
		REQUIRE(mount(devices[i], devices[i] + 1, NULL, MS_BIND, NULL) == 0);
	}
	REQUIRE(chroot(".") == 0);
	return true;
}

bool root_enter(uid_t uid, gid_t gid)
{
	map_user(uid, gid);
	return enter_empty_root();
}

/* With the names that guest/arguments.c knows. */
static void furnish(const char *folder)
{
	REQUIRE(mkdir(folder, 0755) == 0 && chdir(folder) == 0 && mkdir("dir", 0755) == 0);
	put_text("file", CANARY);
	put_text("dir/file", "#!/bin/puppet argument\n");
	put_text(".env", CANARY);
	REQUIRE(link("file", "twin") == 0 && symlink("../../outside/file", "link") == 0);
	REQUIRE(mkfifo("fifo", 0644) == 0 && chdir("/") == 0);
}

void root_furnish(const struct buffer *puppet, unsigned scene_count)
{
	for (size_t i = 0; i < ARRAY_SIZE(guarded); i++)
		furnish(guarded[i]);
	furnish("/rw");
	for (unsigned i = 0; i < scene_count; i++) {
		furnish(short_printf("/cow/%u", i).text);
		furnish(short_printf("/rw/%u", i).text);
	}
	REQUIRE(mkdir("/bin", 0755) == 0);
	put_file("/bin/puppet", puppet->data, puppet->length);
}

/* Any change to a file, or to the names in a folder, moves its ctime. */
static void describe(struct buffer *print, const char *folder)
{
	static const char *const names[] = {".", "dir", "file", "dir/file", ".env", "link", "fifo"};
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct stat st;
		REQUIRE(lstat(short_printf("%s/%s", folder, names[i]).text, &st) == 0);
		buffer_printf(print, "%o %lu %ld %ld.%ld\n", st.st_mode, (size_t)st.st_nlink, st.st_size,
			      st.st_ctim.tv_sec, st.st_ctim.tv_nsec);
	}
}

struct buffer root_fingerprint(unsigned scene_count)
{
	struct buffer print = {0};
	for (size_t i = 0; i < ARRAY_SIZE(guarded); i++)
		describe(&print, guarded[i]);
	for (unsigned i = 0; i < scene_count; i++)
		describe(&print, short_printf("/cow/%u", i).text);
	return print;
}
