/* The errors that the man pages list for file calls, each tried on every form of every call that has it. */
#include "case.h"

#include <sys/inotify.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#define CALL(name, ...) TRY(syscall(SYS_##name, __VA_ARGS__))
#define OLD(name, ...) TRY(OLD_CALL(name, __VA_ARGS__))

static char out[4096];

static void try_calls_that_look(int folder, const char *path)
{
	CALL(openat, folder, path, O_RDONLY | O_NONBLOCK);
	CALL(openat, folder, path, O_PATH);
	CALL(openat2, folder, path, (uint64_t[3]){O_RDONLY | O_NONBLOCK}, 3 * sizeof(uint64_t));
	CALL(newfstatat, folder, path, out, 0);
	CALL(statx, folder, path, 0, STATX_BASIC_STATS, out);
	CALL(faccessat, folder, path, R_OK);
	CALL(faccessat2, folder, path, X_OK, AT_EACCESS);
	CALL(readlinkat, folder, path, out, sizeof(out));
}

static void try_calls_that_change(int folder, const char *path)
{
	CALL(fchmodat, folder, path, 0700);
	CALL(fchownat, folder, path, OTHER_ID, -1, 0);
	CALL(utimensat, folder, path, NULL, 0);
	OLD(futimesat, folder, path, NULL);
	CALL(openat, folder, path, O_TMPFILE | O_RDWR, 0600);
	CALL(mkdirat, folder, path, 0700);
	CALL(mknodat, folder, path, S_IFIFO | 0600, 0);
	CALL(symlinkat, "target", folder, path);
	CALL(linkat, folder, path, AT_FDCWD, "new", 0);
	CALL(linkat, AT_FDCWD, "f", folder, path, 0);
	CALL(renameat, folder, path, AT_FDCWD, "new");
	CALL(renameat2, AT_FDCWD, "f", folder, path, RENAME_NOREPLACE);
	CALL(unlinkat, folder, path, 0);
	CALL(unlinkat, folder, path, AT_REMOVEDIR);
}

static void try_calls_without_a_folder(const char *path)
{
	const int watches = MUST(inotify_init1(0));
	OLD(creat, path, 0600);
	CALL(statfs, path, out);
	CALL(chdir, path);
	CALL(chroot, path);
	CALL(truncate, path, 0);
	OLD(chmod, path, 0700);
	OLD(chown, path, OTHER_ID, -1);
	OLD(lchown, path, OTHER_ID, -1);
	OLD(utime, path, NULL);
	OLD(utimes, path, NULL);
	CALL(getxattr, path, "user.a", out, sizeof(out));
	CALL(lgetxattr, path, "user.a", out, sizeof(out));
	CALL(setxattr, path, "user.a", "", 0, 0);
	CALL(lsetxattr, path, "user.a", "", 0, 0);
	CALL(listxattr, path, out, sizeof(out));
	CALL(llistxattr, path, out, sizeof(out));
	CALL(removexattr, path, "user.a");
	CALL(lremovexattr, path, "user.a");
	CALL(inotify_add_watch, watches, path, IN_MODIFY);
	MUST(close(watches));
}

FILE_CASE(file_calls_with_bad_paths)
{
	make_file("f", "");
	MUST(symlink("loop", "loop"));
	MUST(mkdir("closed", 0));
	const char *const paths[] = {"",
				     "missing/x",
				     "f/x",
				     "loop/x",
				     "closed/x",
				     repeated("n", NAME_MAX + 1),
				     repeated("x/", PATH_MAX),
				     bad_pointer};
	for (size_t i = 0; i < COUNT_OF(paths); i++) {
		heading(format("path %zu", i));
		try_calls_that_look(AT_FDCWD, paths[i]);
		try_calls_that_change(AT_FDCWD, paths[i]);
		try_calls_without_a_folder(paths[i]);
	}
	MUST(mkdir("removed", 0700));
	const int folders[] = {CLOSED_FD,
			       -1,
			       MUST(open("f", O_RDONLY)),
			       new_gate().fds[0],
			       MUST(open("closed", O_PATH)),
			       MUST(open("removed", O_RDONLY))};
	MUST(rmdir("removed"));
	for (size_t i = 0; i < COUNT_OF(folders); i++) {
		heading(format("folder %zu", i));
		try_calls_that_look(folders[i], "x");
		try_calls_that_change(folders[i], "x");
	}
	SHOW_TEXT(listing("."));
}

static void try_descriptor(const char *label, int fd)
{
	heading(label);
	CALL(fstat, fd, out);
	CALL(fstat, fd, bad_pointer);
	CALL(fstatfs, fd, out);
	CALL(fstatfs, fd, bad_pointer);
	CALL(fchdir, fd);
	OLD(getdents, fd, out, 1);
	CALL(getdents64, fd, out, 1);
	CALL(lseek, fd, -1L, SEEK_SET);
	CALL(lseek, fd, 0, 9);
	CALL(fsync, fd);
	CALL(fdatasync, fd);
	CALL(ftruncate, fd, -1L);
	CALL(fallocate, fd, 0, -1L, 1);
	CALL(fallocate, fd, 0, INT64_MAX, INT64_MAX);
	CALL(readahead, fd, 0, 1);
	CALL(sync_file_range, fd, 0, 1, 0);
	CALL(sync_file_range, fd, 0, 1, 8);
	CALL(sync_file_range, fd, -1L, 1, 0);
	CALL(fchown, fd, OTHER_ID, -1);
	CALL(fgetxattr, fd, "user.a", out, sizeof(out));
	/* Kernels differ in whether they look at the name or at the descriptor first. */
	if (fcntl(fd, F_GETFD) >= 0 && !(fcntl(fd, F_GETFL) & O_PATH))
		CALL(fgetxattr, fd, "", out, sizeof(out));
	CALL(fremovexattr, fd, "user.a");
	CALL(flock, fd, 0);
	CALL(fcntl, fd, 12345, 0);
	CALL(fcntl, fd, F_DUPFD, -1);
	CALL(fcntl, fd, F_DUPFD, INT_MAX);
	CALL(fcntl, fd, F_SETOWN, UNUSED_PID);
	CALL(fcntl, fd, F_SETSIG, 1000);
	CALL(fcntl, fd, F_GETPIPE_SZ);
	CALL(ioctl, fd, TCGETS, out);
	CALL(ioctl, fd, TIOCGPTPEER, O_RDWR);
	CALL(ioctl, fd, FIONBIO, bad_pointer);
	CALL(tee, fd, fd, 1, 0);
	CALL(tee, fd, fd, 1, 1 << 10);
}

CASE(file_calls_with_unfit_descriptors)
{
	try_descriptor("closed", CLOSED_FD);
	try_descriptor("negative", -1);
	try_descriptor("file", open_new_file("f", ""));
	try_descriptor("read-only file", MUST(open("f", O_RDONLY)));
	try_descriptor("write-only file", MUST(open("f", O_WRONLY)));
	try_descriptor("folder", MUST(open(".", O_RDONLY)));
	try_descriptor("pipe", new_gate().fds[1]);
	MUST(mkfifo("fifo", 0600));
	try_descriptor("FIFO", MUST(open("fifo", O_RDWR)));
}

CASE(file_calls_across_mounts_and_on_busy_names)
{
	make_file("f", "");
	MUST(mkdir("d", 0755));
	OLD(link, "/proc/self/status", "new");
	OLD(rename, "/proc/self/status", "new");
	OLD(rename, ".", "new");
	OLD(rename, "d", "..");
	OLD(rmdir, "d/..");
	OLD(chmod, "/proc/self/status", 0600);
	CALL(truncate, "/proc/self/status", 0);
	CALL(getxattr, "/proc/self/status", "user.a", out, sizeof(out));
	OLD(open, "/proc/self/status", O_WRONLY);
	OLD(open, "/usr/bin/env", O_RDONLY | O_NOATIME);
	OLD(open, "/dev/null", O_RDONLY | O_DIRECTORY);
	CALL(renameat2, AT_FDCWD, "f", AT_FDCWD, "new", RENAME_WHITEOUT | RENAME_EXCHANGE);
	OLD(utime, "f", bad_pointer);
	OLD(utimes, "f", bad_pointer);
	MUST(setxattr("f", "user.a", "value", 5, 0));
	CALL(getxattr, "f", "user.a", bad_pointer, sizeof(out));
	CALL(listxattr, "f", bad_pointer, sizeof(out));
	MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3}));
	OLD(open, "f", O_PATH);
	OLD(open, ".", O_TMPFILE | O_RDWR, 0600);
	OLD(creat, "new", 0600);
	CALL(memfd_create, "name", 0);
	SHOW_TEXT(listing("."));
}
