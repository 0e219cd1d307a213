/* stat, statx, access and statfs. */
#include "case.h"

#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

FILE_CASE(stat_forms_agree)
{
	struct stat by_path, by_fd, by_empty_path, of_link;
	int fd = open_new_file("f", "hello");
	MUST(symlink("f", "link"));
	SHOW(OLD_CALL(stat, "link", &by_path));
	SHOW(syscall(SYS_fstat, fd, &by_fd));
	SHOW(syscall(SYS_newfstatat, fd, "", &by_empty_path, AT_EMPTY_PATH));
	SHOW(OLD_CALL(lstat, "link", &of_link));
	CHECK(memcmp(&by_path, &by_fd, sizeof(by_fd)) == 0);
	CHECK(memcmp(&by_path, &by_empty_path, sizeof(by_fd)) == 0);
	CHECK(!same_inode(by_path, of_link));
	CHECK(by_fd.st_uid == getuid() && by_fd.st_gid == getgid());
	CHECK(of_link.st_uid == getuid() && of_link.st_gid == getgid());
	CHECK(by_fd.st_dev == stat_of(".").st_dev);
	CHECK(by_fd.st_blksize > 0);
	CHECK(stat_of(".").st_uid == getuid());
	CHECK(same_inode(stat_of("."), stat_of_fd(open(".", O_RDONLY))));
	SHOW_TEXT(describe("f"));
	SHOW_TEXT(describe("link"));
}

FILE_CASE(stat_flags)
{
	struct stat st;
	int fd = open_new_file("f", "hello");
	MUST(symlink("nowhere", "dangling"));
	SHOW(fstatat(AT_FDCWD, "dangling", &st, 0));
	SHOW(fstatat(AT_FDCWD, "dangling", &st, AT_SYMLINK_NOFOLLOW));
	SHOW(fstatat(AT_FDCWD, "f", &st, AT_NO_AUTOMOUNT));
	SHOW(fstatat(AT_FDCWD, "missing", &st, 1));
	SHOW(fstatat(fd, "", &st, 0));
	SHOW(fstatat(fd, "x", &st, AT_EMPTY_PATH));
	SHOW(fstatat(CLOSED_FD, "", &st, AT_EMPTY_PATH));
	SHOW(syscall(SYS_fstat, AT_FDCWD, &st));
	SHOW(fstatat(AT_FDCWD, "", &st, AT_EMPTY_PATH));
	CHECK(same_inode(st, stat_of(".")));
	SHOW(fstatat(fd, start_folder, &st, AT_EMPTY_PATH));
	CHECK(same_inode(st, stat_of(".")));
}

FILE_CASE(stat_sees_changes_at_once)
{
	SHOW_TEXT(describe("f"));
	int fd = open_new_file("f", "");
	SHOW_TEXT(describe("f"));
	MUST(write(fd, "hello", 5));
	SHOW_TEXT(describe("f"));
	pid_t child = start_child();
	if (child == 0) {
		MUST(unlink("f"));
		MUST(mkdir("f", 0700));
		finish();
	}
	SHOW_TEXT(wait_for(child));
	SHOW_TEXT(describe("f"));
}

CASE(stat_of_pipes_and_system_files)
{
	struct gate gate = new_gate();
	SHOW_TEXT(describe_fd(gate.fds[0]));
	CHECK(stat_of_fd(gate.fds[0]).st_uid == getuid());
	CHECK(same_inode(stat_of_fd(gate.fds[0]), stat_of_fd(gate.fds[1])));
	SHOW(stat_of("/usr/bin/env").st_uid);
	CHECK(same_inode(stat_of("/usr/bin/env"), stat_of_fd(open("/usr/bin/env", O_RDONLY))));
	SHOW_TEXT(describe("/usr"));
}

FILE_CASE(statx_agrees_with_stat)
{
	struct statx sx;
	int fd = open_new_file("f", "hello");
	struct stat st = stat_of("f");
	MUST(symlink("f", "link"));
	SHOW(syscall(SYS_statx, AT_FDCWD, "link", 0, STATX_BASIC_STATS, &sx));
	SHOW_HEX(sx.stx_mask & STATX_BASIC_STATS);
	CHECK(sx.stx_ino == st.st_ino && makedev(sx.stx_dev_major, sx.stx_dev_minor) == st.st_dev);
	CHECK(sx.stx_uid == st.st_uid && sx.stx_gid == st.st_gid);
	CHECK(sx.stx_mode == st.st_mode && sx.stx_nlink == st.st_nlink);
	CHECK(sx.stx_mtime.tv_sec == st.st_mtim.tv_sec && sx.stx_mtime.tv_nsec == st.st_mtim.tv_nsec);
	SHOW(syscall(SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_SIZE, &sx));
	SHOW(sx.stx_size);
	SHOW(syscall(SYS_statx, AT_FDCWD, "link", AT_SYMLINK_NOFOLLOW, STATX_TYPE, &sx));
	SHOW_OCTAL(sx.stx_mode);
	SHOW(syscall(SYS_statx, AT_FDCWD, "missing", 0, STATX_TYPE, &sx));
	SHOW(syscall(SYS_statx, AT_FDCWD, "f", 1, STATX_TYPE, &sx));
	SHOW(syscall(SYS_statx, AT_FDCWD, "f", AT_STATX_FORCE_SYNC | AT_STATX_DONT_SYNC, STATX_TYPE, &sx));
	SHOW(syscall(SYS_statx, AT_FDCWD, "f", 0, STATX__RESERVED, &sx));
}

FILE_CASE(access_follows_the_owner_bits)
{
	static const mode_t modes[] = {0, 0100, 0200, 0400, 0700, 0077};
	int fd = open_new_file("f", "");
	for (size_t i = 0; i < COUNT_OF(modes); i++) {
		heading(format("mode %04o", modes[i]));
		MUST(chmod("f", modes[i]));
		SHOW(access("f", F_OK));
		SHOW(access("f", R_OK));
		SHOW(access("f", W_OK));
		SHOW(access("f", X_OK));
		SHOW(syscall(SYS_faccessat2, AT_FDCWD, "f", R_OK | W_OK, AT_EACCESS));
	}
	MUST(symlink("nowhere", "dangling"));
	SHOW(syscall(SYS_faccessat, AT_FDCWD, "dangling", F_OK));
	SHOW(syscall(SYS_faccessat2, AT_FDCWD, "dangling", W_OK, AT_SYMLINK_NOFOLLOW));
	SHOW(syscall(SYS_faccessat2, fd, "", R_OK, AT_EMPTY_PATH));
	SHOW(syscall(SYS_faccessat2, AT_FDCWD, "missing", F_OK, 1));
	SHOW(access("missing", 8));
}

FILE_CASE(statfs_forms_agree)
{
	struct statfs by_path, by_fd;
	SHOW(statfs(".", &by_path));
	CHECK(by_path.f_bsize > 0 && by_path.f_blocks > 0 && by_path.f_bavail <= by_path.f_blocks);
	SHOW(by_path.f_namelen);
	SHOW(by_path.f_flags & ST_RDONLY);
	SHOW(fstatfs(open_new_file("f", ""), &by_fd));
	CHECK(by_fd.f_type == by_path.f_type);
	SHOW(fstatfs(open(".", O_PATH), &by_fd));
	CHECK(by_fd.f_type == by_path.f_type);
	SHOW(statfs("missing", &by_path));
	SHOW(statfs("f/x", &by_path));
	SHOW(fstatfs(CLOSED_FD, &by_fd));
	SHOW(statfs("/proc", &by_path));
	SHOW_HEX(by_path.f_type);
	SHOW(fstatfs(new_gate().fds[0], &by_fd));
	SHOW_HEX(by_fd.f_type);
}
