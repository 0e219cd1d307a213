/* openat2: strict argument checks and the RESOLVE flags. */
#include "case.h"

#include <linux/openat2.h>

static int open_how(int folder, const char *path, uint64_t flags, uint64_t mode, uint64_t resolve)
{
	struct open_how how = {.flags = flags, .mode = mode, .resolve = resolve};
	return syscall(SYS_openat2, folder, path, &how, sizeof(how));
}

static char *text_at(int folder, const char *path, uint64_t resolve)
{
	int fd = open_how(folder, path, O_RDONLY, 0, resolve);
	return fd < 0 ? NULL : read_text(fd);
}

static int make_tree(void)
{
	make_file("f", "outside");
	MUST(mkdir("top", 0755));
	MUST(mkdir("top/d", 0755));
	make_file("top/f", "inside");
	MUST(symlink("f", "top/relative"));
	MUST(symlink("/f", "top/absolute"));
	MUST(symlink("../f", "top/up"));
	MUST(symlink("d", "top/to-d"));
	return MUST(open("top", O_RDONLY));
}

CASE(openat2_checks_its_arguments)
{
	struct {
		struct open_how how;
		uint64_t extension;
	} larger = {0};
	make_file("f", "");
	TRY(syscall(SYS_openat2, AT_FDCWD, "f", &larger, 8));
	TRY(syscall(SYS_openat2, AT_FDCWD, "f", &larger, sizeof(larger)));
	larger.extension = 1;
	TRY(syscall(SYS_openat2, AT_FDCWD, "f", &larger, sizeof(larger)));
	TRY(syscall(SYS_openat2, AT_FDCWD, "f", bad_pointer, sizeof(larger.how)));
	TRY(open_how(AT_FDCWD, "f", 1UL << 60, 0, 0));
	TRY(open_how(AT_FDCWD, "f", O_RDONLY, 0600, 0));
	TRY(open_how(AT_FDCWD, "f", O_CREAT, S_IFREG | 0600, 0));
	TRY(open_how(AT_FDCWD, "f", O_PATH | O_RDWR, 0, 0));
	TRY(open_how(AT_FDCWD, "f", O_RDONLY, 0, 1UL << 40));
	TRY(open_how(AT_FDCWD, "f", O_RDONLY, 0, RESOLVE_BENEATH | RESOLVE_IN_ROOT));
	TRY(open_how(AT_FDCWD, "new", O_CREAT, 0666, RESOLVE_CACHED));
	TRY(open_how(AT_FDCWD, "new", O_CREAT, 0666, 0));
	SHOW_TEXT(describe("new"));
}

FILE_CASE(openat2_beneath)
{
	int top = make_tree();
	SHOW_TEXT(text_at(top, "d/../f", RESOLVE_BENEATH));
	SHOW_TEXT(text_at(top, "relative", RESOLVE_BENEATH));
	SHOW_TEXT(text_at(top, "../f", RESOLVE_BENEATH));
	SHOW_TEXT(text_at(top, "../top/f", RESOLVE_BENEATH));
	SHOW_TEXT(text_at(top, "absolute", RESOLVE_BENEATH));
	SHOW_TEXT(text_at(top, "up", RESOLVE_BENEATH));
	SHOW_TEXT(text_at(top, format("%s/top/f", start_folder), RESOLVE_BENEATH));
}

FILE_CASE(openat2_in_root)
{
	int top = make_tree();
	SHOW_TEXT(text_at(top, "/f", RESOLVE_IN_ROOT));
	SHOW_TEXT(text_at(top, "d/../../../f", RESOLVE_IN_ROOT));
	SHOW_TEXT(text_at(top, "absolute", RESOLVE_IN_ROOT));
	SHOW_TEXT(text_at(top, "up", RESOLVE_IN_ROOT));
	SHOW_TEXT(text_at(CLOSED_FD, "/f", RESOLVE_IN_ROOT));
	TRY(open_how(top, "/../new", O_CREAT, 0600, RESOLVE_IN_ROOT));
	SHOW_TEXT(describe("top/new"));
}

FILE_CASE(openat2_refuses_links_and_mounts)
{
	int top = make_tree();
	char *magic = fd_path(MUST(open("f", O_RDONLY)));
	SHOW_TEXT(text_at(top, "f", RESOLVE_NO_SYMLINKS));
	SHOW_TEXT(text_at(top, "relative", RESOLVE_NO_SYMLINKS));
	SHOW_TEXT(text_at(top, "to-d/../f", RESOLVE_NO_SYMLINKS));
	SHOW_TEXT(describe_fd(open_how(top, "relative", O_PATH | O_NOFOLLOW, 0, RESOLVE_NO_SYMLINKS)));
	SHOW_TEXT(text_at(top, "relative", RESOLVE_NO_MAGICLINKS));
	SHOW_TEXT(text_at(top, magic, 0));
	SHOW_TEXT(text_at(top, magic, RESOLVE_NO_MAGICLINKS));
	TRY(open_how(top, "/proc/self/status", O_RDONLY, 0, RESOLVE_NO_MAGICLINKS));
	SHOW_TEXT(text_at(open("/proc/self", O_RDONLY), "cwd/f", RESOLVE_BENEATH));
	SHOW_TEXT(text_at(top, "d/../f", RESOLVE_NO_XDEV));
	SHOW_TEXT(text_at(top, "/proc/self/status", RESOLVE_NO_XDEV));
}
