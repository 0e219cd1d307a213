/* Hard links, symlinks, unlink, mknod and rename. */
#include "case.h"

#include <sys/sysmacros.h>

static int rename_with(const char *from, const char *to, unsigned flags)
{
	return syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, flags);
}

FILE_CASE(hard_links_share_an_inode)
{
	make_file("f", "one");
	MUST(mkdir("d", 0755));
	SHOW(link("f", "d/g"));
	CHECK(same_inode(stat_of("f"), stat_of("d/g")));
	make_file("d/g", "changed");
	SHOW(chmod("d/g", 0600));
	SHOW_TEXT(describe("f"));
	SHOW(unlink("f"));
	SHOW_TEXT(describe("d/g"));
	SHOW_TEXT(file_text("d/g"));
}

FILE_CASE(hard_link_errors_and_flags)
{
	make_file("f", "");
	MUST(mkdir("d", 0755));
	MUST(symlink("f", "link"));
	MUST(symlink("nowhere", "dangling"));
	SHOW(link("f", "f"));
	SHOW(link("f", "dangling"));
	SHOW(link("d", "new"));
	SHOW(link("d", "f"));
	SHOW(link("missing", "f"));
	SHOW(link("f", "missing/new"));
	SHOW(link("/dev/null", "new"));
	SHOW(linkat(AT_FDCWD, "f", AT_FDCWD, "new", 1));
	SHOW(linkat(AT_FDCWD, "dangling", AT_FDCWD, "new", AT_SYMLINK_FOLLOW));
	SHOW(link("link", "not-followed"));
	SHOW(linkat(AT_FDCWD, "link", AT_FDCWD, "followed", AT_SYMLINK_FOLLOW));
	SHOW_TEXT(describe("not-followed"));
	SHOW_TEXT(describe("followed"));
}

FILE_CASE(symlink_and_readlink)
{
	char buffer[8] = "#######";
	make_file("f", "");
	SHOW(symlink("a//b/../c/", "link"));
	SHOW_TEXT(link_text("link"));
	SHOW(symlink("/outside/every/mount", "absolute"));
	SHOW_TEXT(link_text("absolute"));
	SHOW(symlink("x", "link"));
	SHOW(symlink("", "empty"));
	SHOW(readlink("link", buffer, 3));
	SHOW_TEXT(buffer);
	SHOW(OLD_CALL(readlink, "link", buffer, 0));
	SHOW(OLD_CALL(readlink, "missing", buffer, -1));
	SHOW_TEXT(link_text("f"));
	SHOW_TEXT(link_text("."));
	SHOW_TEXT(link_text("missing"));
	MUST(symlink("f", "to-f"));
	SHOW(unlink("to-f"));
	SHOW_TEXT(listing("."));
}

FILE_CASE(unlinked_file_stays_open)
{
	int fd = open_new_file("f", "text");
	SHOW(unlink("f"));
	SHOW(unlink("f"));
	make_file("f", "a successor");
	SHOW(pwrite(fd, "!", 1, 4));
	SHOW(fchmod(fd, 0600));
	SHOW(futimens(fd, (struct timespec[]){{1, 0}, {2, 0}}));
	SHOW(stat_of_fd(fd).st_mtime);
	SHOW_TEXT(describe_fd(fd));
	SHOW_TEXT(describe("f"));
	SHOW_TEXT(read_text(fd));
	SHOW_TEXT(from_start(link_text(fd_path(fd))));
	SHOW_TEXT(file_text(fd_path(fd)));
	SHOW(linkat(AT_FDCWD, fd_path(fd), AT_FDCWD, "back", AT_SYMLINK_FOLLOW));
}

FILE_CASE(mknod_types)
{
	SHOW(OLD_CALL(mknod, "regular", S_IFREG | 0666, 0));
	SHOW(mknod("untyped", 0600, 0));
	SHOW(mknod("fifo", S_IFIFO | 0666, 0));
	SHOW(mknod("socket", S_IFSOCK | 0666, 0));
	SHOW(mknod("device", S_IFCHR | 0666, makedev(1, 3)));
	SHOW(mknod("folder", S_IFDIR | 0777, 0));
	SHOW(mknod("link", S_IFLNK | 0777, 0));
	SHOW(mknod("fifo", S_IFREG | 0666, 0));
	SHOW_TEXT(describe("regular"));
	SHOW_TEXT(describe("untyped"));
	SHOW_TEXT(describe("fifo"));
	SHOW_TEXT(describe("socket"));
	TRY(open("socket", O_RDONLY));
}

FILE_CASE(rename_files)
{
	int moved = open_new_file("a", "first"), replaced = open_new_file("b", "second");
	SHOW(OLD_CALL(rename, "a", "b"));
	SHOW_TEXT(file_text("b"));
	CHECK(same_inode(stat_of_fd(moved), stat_of("b")));
	SHOW_TEXT(describe_fd(replaced));
	SHOW(rename("a", "c"));
	SHOW(rename("b", "b"));
	MUST(link("b", "same"));
	SHOW(rename("b", "same"));
	MUST(symlink("b", "link"));
	SHOW(rename("link", "moved-link"));
	SHOW_TEXT(link_text("moved-link"));
	SHOW(rename("same", "moved-link"));
	SHOW_TEXT(describe("moved-link"));
	SHOW(rename("b", "/dev/shm/missing/b"));
	SHOW(rename("b", "/proc/b"));
	SHOW_TEXT(listing("."));
}

FILE_CASE(rename_folders)
{
	MUST(mkdir("a", 0755));
	MUST(mkdir("a/inner", 0755));
	MUST(mkdir("empty", 0700));
	MUST(mkdir("full", 0755));
	make_file("a/inner/f", "text");
	make_file("full/f", "");
	make_file("f", "");
	SHOW(rename("a", "f"));
	SHOW(rename("f", "empty"));
	SHOW(rename("a", "full"));
	SHOW(rename("a", "a/inner/a"));
	SHOW(rename("a", "a/inner"));
	SHOW(rename("a/inner", "a"));
	SHOW(rename("a/inner/f", "a"));
	SHOW(rename("a", "a"));
	struct stat before = stat_of("a");
	SHOW(rename("a", "empty"));
	CHECK(same_inode(before, stat_of("empty")));
	SHOW_TEXT(file_text("empty/inner/f"));
	SHOW_TEXT(file_text("a/inner/f"));
	SHOW(renameat(open("empty", O_RDONLY), "inner", open("full", O_PATH), "moved"));
	SHOW_TEXT(listing("full/moved/.."));
}

FILE_CASE(rename_flags)
{
	make_file("a", "first");
	make_file("b", "second");
	MUST(mkdir("d", 0755));
	make_file("d/f", "inner");
	SHOW(rename_with("a", "b", RENAME_NOREPLACE));
	SHOW(rename_with("a", "a", RENAME_NOREPLACE));
	SHOW(rename_with("a", "d/.", RENAME_NOREPLACE));
	SHOW(rename_with("missing", "b", RENAME_NOREPLACE));
	SHOW(rename_with("a", "c", RENAME_NOREPLACE));
	SHOW(rename_with("b", "missing", RENAME_EXCHANGE));
	SHOW(rename_with("b", "c", RENAME_EXCHANGE | RENAME_NOREPLACE));
	SHOW(rename_with("missing", "c", 1 << 10));
	SHOW(rename_with("d", "d/f", RENAME_EXCHANGE));
	SHOW(rename_with("d/f", "d", RENAME_EXCHANGE));
	SHOW(rename_with("b", "c", RENAME_EXCHANGE));
	SHOW_TEXT(file_text("b"));
	SHOW(rename_with("c", "d", RENAME_EXCHANGE));
	SHOW_TEXT(file_text("c/f"));
	SHOW_TEXT(file_text("d"));
}
