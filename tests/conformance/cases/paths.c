/* Path resolution, as every call that takes a path sees it. */
#include "case.h"

#include <sys/statfs.h>
#include <sys/xattr.h>

static void make_tree(void)
{
	MUST(mkdir("d", 0755));
	make_file("f", "text");
	MUST(symlink("d", "to-d"));
	MUST(symlink("f", "to-f"));
	MUST(symlink("nowhere", "dangling"));
}

/* For paths on which no call that changes the tree succeeds. */
static void try_every_call(const char *label, const char *path)
{
	struct stat st;
	char buffer[64];
	heading(label);
	SHOW(OLD_CALL(stat, path, &st));
	SHOW(OLD_CALL(lstat, path, &st));
	SHOW(OLD_CALL(access, path, F_OK));
	SHOW(OLD_CALL(readlink, path, buffer, sizeof(buffer)));
	TRY(OLD_CALL(open, path, O_RDONLY));
	TRY(OLD_CALL(open, path, O_WRONLY | O_CREAT, 0600));
	TRY(OLD_CALL(open, path, O_WRONLY | O_CREAT | O_EXCL, 0600));
	SHOW(syscall(SYS_truncate, path, 0));
	SHOW(OLD_CALL(mknod, path, S_IFIFO | 0600, 0));
	SHOW(OLD_CALL(symlink, "target", path));
	SHOW(OLD_CALL(link, "f", path));
	SHOW(OLD_CALL(link, path, "new"));
	SHOW(OLD_CALL(rename, "f", path));
	SHOW(OLD_CALL(rename, path, "new"));
	SHOW(OLD_CALL(unlink, path));
	SHOW(OLD_CALL(rmdir, path));
	SHOW(OLD_CALL(mkdir, path, 0755));
}

FILE_CASE(path_with_a_trailing_slash)
{
	make_tree();
	try_every_call("file", "f/");
	try_every_call("symlink to a file", "to-f/");
	try_every_call("symlink to a folder", "to-d/");
	try_every_call("dangling symlink", "dangling/");
	try_every_call("missing", "missing//");
	SHOW_TEXT(describe("to-d/"));
	SHOW(unlink("d/"));
	SHOW(rename("d/", "e/"));
	SHOW(rmdir("e//"));
	SHOW_TEXT(listing("."));
}

FILE_CASE(path_ending_in_dots)
{
	make_tree();
	MUST(mkdir("d/e", 0755));
	try_every_call("dot", "d/e/.");
	try_every_call("dot-dot", "d/e/..");
	try_every_call("dot after a file", "f/.");
	try_every_call("dot-dot after a file", "f/..");
	try_every_call("dot-dot after nothing", "missing/..");
	try_every_call("empty", "");
	SHOW_TEXT(listing("."));
}

FILE_CASE(path_dot_dot_is_the_real_parent)
{
	MUST(mkdir("a", 0755));
	MUST(mkdir("a/b", 0755));
	make_file("a/f", "in a");
	make_file("f", "at the top");
	MUST(symlink("a/b", "shortcut"));
	MUST(symlink("../f", "a/b/up"));
	MUST(symlink(format("%s/a", start_folder), "absolute"));
	SHOW_TEXT(file_text("shortcut/../f"));
	SHOW_TEXT(file_text("shortcut/up"));
	SHOW_TEXT(file_text("absolute/b/../../f"));
	SHOW_TEXT(file_text(".//a/./b/..///f"));
	SHOW_TEXT(file_text(format("..%s/f", strrchr(start_folder, '/'))));
	SHOW_TEXT(file_text(format("/../..%s/f", start_folder)));
	SHOW_TEXT(from_start(realpath("shortcut/up", NULL)));
	CHECK(same_inode(stat_of("/.."), stat_of("/")));
	CHECK(same_inode(stat_of("/proc/.."), stat_of("/")));
}

FILE_CASE(path_length_limits)
{
	make_tree();
	char *longest_name = repeated("n", NAME_MAX), *overlong_name = repeated("n", NAME_MAX + 1);
	char *longest_path = format("%sf", repeated("./", PATH_MAX / 2 - 1));
	SHOW(mkdir(longest_name, 0755));
	SHOW(rmdir(longest_name));
	SHOW_TEXT(file_text(longest_path));
	try_every_call("overlong name", overlong_name);
	try_every_call("overlong name in a missing folder", format("missing/%s", overlong_name));
	try_every_call("overlong path", format("%sf", repeated("./", PATH_MAX / 2)));
	SHOW(symlink(longest_path, "longest"));
	SHOW(strlen(link_text("longest")));
	SHOW_TEXT(file_text("longest"));
	SHOW(symlink(repeated("t", PATH_MAX), "overlong"));
}

FILE_CASE(path_deeper_than_path_max)
{
	char *name = repeated("d", 200);
	const int depth = 25;
	for (int i = 0; i < depth; i++) {
		MUST(mkdir(name, 0755));
		MUST(chdir(name));
	}
	make_file("f", "deep");
	SHOW_TEXT(file_text("f"));
	SHOW_TEXT(working_folder());
	SHOW(unlink("f"));
	for (int i = 0; i < depth; i++) {
		MUST(chdir(".."));
		MUST(rmdir(name));
	}
	SHOW_TEXT(working_folder());
}

FILE_CASE(path_with_unusual_names)
{
	static const char *const names[] = {" ", "a\nb", "\xff\xfe", "...",
					    "-", "a\\b", ".wh.f",    "f (deleted)"};
	make_file("f", "plain");
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		make_file(names[i], names[i]);
		SHOW_TEXT(file_text(names[i]));
	}
	SHOW_TEXT(listing("."));
	for (size_t i = 0; i < COUNT_OF(names); i++)
		SHOW(unlink(names[i]));
	SHOW_TEXT(listing("."));
}

FILE_CASE(path_symlink_loops)
{
	make_file("f", "end");
	MUST(symlink("self", "self"));
	MUST(symlink("pong", "ping"));
	MUST(symlink("ping", "pong"));
	SHOW_TEXT(file_text("self"));
	SHOW_TEXT(describe("self"));
	try_every_call("through a loop", "ping/x");

	MUST(symlink("f", "chain1"));
	for (int i = 2; i <= 41; i++)
		MUST(symlink(format("chain%d", i - 1), format("chain%d", i)));
	MUST(symlink(".", "here"));
	/* Linux counts links twice when it retries a lockless walk, so of its 40 only 20 are dependable. */
	SHOW_TEXT(file_text("chain20"));
	SHOW_TEXT(file_text("chain41"));
	SHOW_TEXT(file_text(format("%sf", repeated("here/", 20))));
	SHOW_TEXT(file_text(format("%sf", repeated("here/", 41))));
}

CASE(path_at_a_bad_address)
{
	make_tree();
	try_every_call("unmapped", bad_pointer);
	try_every_call("null", NULL);
	SHOW(syscall(SYS_chdir, bad_pointer));
	SHOW(OLD_CALL(chmod, bad_pointer, 0600));
	SHOW(OLD_CALL(symlink, bad_pointer, "new"));

	char *pages =
		(char *)MUST(mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0));
	char *end = pages + PAGE;
	MUST(mprotect(end, PAGE, PROT_NONE));
	memcpy(end - 2, "f", 2);
	SHOW(access(end - 2, F_OK));
	end[-1] = 'f';
	SHOW(access(end - 2, F_OK));
}

CASE(results_to_a_bad_address)
{
	make_tree();
	char *read_only = (char *)MUST(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANON, -1, 0));
	int folder = MUST(open(".", O_RDONLY));
	SHOW(OLD_CALL(stat, "f", bad_pointer));
	SHOW(OLD_CALL(stat, "f", read_only));
	SHOW(OLD_CALL(stat, "missing", bad_pointer));
	SHOW(syscall(SYS_fstat, folder, bad_pointer));
	SHOW(syscall(SYS_fstat, CLOSED_FD, bad_pointer));
	SHOW(syscall(SYS_statx, AT_FDCWD, "f", 0, STATX_BASIC_STATS, bad_pointer));
	SHOW(syscall(SYS_statfs, ".", bad_pointer));
	SHOW(OLD_CALL(readlink, "to-f", bad_pointer, 16));
	SHOW(syscall(SYS_getcwd, bad_pointer, PATH_MAX));
	SHOW(syscall(SYS_getdents64, folder, bad_pointer, PAGE));
	CHECK(syscall(SYS_getdents64, folder, malloc(PAGE), PAGE) > 0);
	SHOW(syscall(SYS_utimensat, AT_FDCWD, "f", bad_pointer, 0));
	SHOW(syscall(SYS_setxattr, "f", "user.a", bad_pointer, 4, 0));
	SHOW(syscall(SYS_getxattr, "f", bad_pointer, NULL, 0));
	SHOW(syscall(SYS_uname, bad_pointer));
}
