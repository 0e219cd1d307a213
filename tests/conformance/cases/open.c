/* open, its flags, and the descriptors that it gives. */
#include "case.h"

#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/xattr.h>

FILE_CASE(open_creates)
{
	TRY(open("f", O_RDONLY));
	TRY(open("f", O_WRONLY | O_CREAT, 0640));
	SHOW_TEXT(describe("f"));
	TRY(open("f", O_WRONLY | O_CREAT, 0777));
	SHOW_TEXT(describe("f"));
	TRY(open("f", O_WRONLY | O_CREAT | O_EXCL, 0600));
	TRY(open("missing/f", O_WRONLY | O_CREAT, 0600));
	TRY(open("f/f", O_WRONLY | O_CREAT, 0600));
	TRY(OLD_CALL(open, "type-bits-ignored", O_CREAT, S_IFDIR | 0600));
	SHOW_TEXT(describe("type-bits-ignored"));

	int fd = TRY(OLD_CALL(creat, "no-permissions", 0));
	SHOW(write(fd, "abc", 3));
	SHOW_TEXT(read_text(fd));
	SHOW_TEXT(describe("no-permissions"));
	TRY(open("no-permissions", O_WRONLY | O_CREAT, 0666));
}

FILE_CASE(open_creates_through_dangling_symlinks)
{
	MUST(symlink("target", "link"));
	TRY(open("link", O_WRONLY | O_CREAT | O_EXCL, 0600));
	TRY(open("link", O_WRONLY | O_CREAT | O_NOFOLLOW, 0600));
	SHOW_TEXT(listing("."));
	TRY(open("link", O_WRONLY | O_CREAT, 0600));
	SHOW_TEXT(describe("target"));
	MUST(symlink("missing/target", "deep"));
	TRY(open("deep", O_WRONLY | O_CREAT, 0600));
	MUST(symlink("slash/", "to-slash"));
	TRY(open("to-slash", O_WRONLY | O_CREAT, 0600));
}

FILE_CASE(open_truncates_and_appends)
{
	make_file("f", "hello");
	int fd = TRY(open("f", O_WRONLY | O_APPEND));
	SHOW(lseek(fd, 0, SEEK_SET));
	SHOW(write(fd, "!", 1));
	SHOW(lseek(fd, 0, SEEK_CUR));
	SHOW_TEXT(file_text("f"));
	TRY(open("f", O_WRONLY | O_TRUNC));
	SHOW(write(fd, "again", 5));
	SHOW_TEXT(file_text("f"));
	MUST(chmod("f", 0444));
	TRY(open("f", O_RDONLY | O_TRUNC));
	SHOW_TEXT(describe("f"));
	MUST(chmod("f", 0644));
	fd = TRY(open("f", O_RDONLY | O_TRUNC));
	SHOW(write(fd, "x", 1));
	SHOW_TEXT(describe("f"));
}

FILE_CASE(open_folders)
{
	MUST(mkdir("d", 0755));
	make_file("f", "");
	int fd = TRY(open("d", O_RDONLY));
	SHOW_TEXT(read_text(fd));
	SHOW(write(fd, "x", 1));
	SHOW(fsync(fd));
	SHOW_TEXT(describe_fd(fd));
	TRY(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0));
	TRY(open("d", O_WRONLY));
	TRY(open("d", O_RDWR | O_DIRECTORY));
	TRY(open("d", O_RDONLY | O_TRUNC));
	TRY(open("d", O_RDONLY | O_CREAT, 0600));
	TRY(open("d", O_RDONLY | O_CREAT | O_EXCL, 0600));
	TRY(open("f", O_RDONLY | O_DIRECTORY));
	TRY(open("missing", O_RDONLY | O_DIRECTORY));
}

FILE_CASE(open_nofollow)
{
	MUST(mkdir("d", 0755));
	make_file("d/f", "");
	MUST(symlink("d", "to-d"));
	MUST(symlink("d/f", "to-f"));
	TRY(open("to-f", O_RDONLY | O_NOFOLLOW));
	TRY(open("to-d/f", O_RDONLY | O_NOFOLLOW));
	TRY(open("to-d", O_RDONLY | O_NOFOLLOW | O_DIRECTORY));
	TRY(open("to-d/", O_RDONLY | O_NOFOLLOW));
	TRY(open("to-d/.", O_RDONLY | O_NOFOLLOW));
}

static void use_handle(int fd)
{
	char *buffer = calloc(1, PAGE);
	const int pipe = new_gate().fds[1];
	SHOW_TEXT(describe_fd(fd));
	SHOW_OCTAL(fcntl(fd, F_GETFL) & (O_PATH | O_ACCMODE));
	SHOW(fcntl(fd, F_GETFD));
	SHOW(ready_events(fd, 0));
	SHOW(read(fd, buffer, 1));
	SHOW(pread(fd, buffer, 1, 0));
	SHOW(write(fd, "x", 1));
	SHOW(sendfile(pipe, fd, NULL, 1));
	SHOW(tee(fd, pipe, 1, 0));
	SHOW(lseek(fd, 0, SEEK_SET));
	SHOW(lseek(fd, 0, SEEK_END));
	SHOW(ftruncate(fd, 0));
	SHOW(fallocate(fd, 0, 0, 1));
	SHOW(fsync(fd));
	SHOW(fdatasync(fd));
	SHOW(syncfs(fd));
	SHOW(readahead(fd, 0, 1));
	TRY(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0));
	TRY(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0));
	SHOW(ioctl(fd, FIONREAD, buffer));
	SHOW(ioctl(fd, TIOCSTI, buffer));
	SHOW(fcntl(fd, F_SETFL, O_NONBLOCK));
	SHOW(fcntl(fd, F_SETOWN, getpid()));
	SHOW(fcntl(fd, F_GETLEASE));
	SHOW(fcntl(fd, F_SETLK, buffer));
	SHOW(flock(fd, LOCK_SH));
	SHOW(fchmod(fd, 0600));
	SHOW(fchown(fd, -1, -1));
	SHOW(futimens(fd, NULL));
	SHOW(fsetxattr(fd, "user.a", "", 0, 0));
	SHOW(flistxattr(fd, NULL, 0));
	SHOW(syscall(SYS_getdents64, fd, buffer, PAGE));
	SHOW(epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}));
	SHOW(inotify_add_watch(fd, ".", IN_CREATE));
	SHOW(listen(fd, 1));
	SHOW(getsockname(fd, (struct sockaddr *)buffer, &(socklen_t){PAGE}));
}

FILE_CASE(open_path_handles_refuse_io)
{
	make_file("f", "text");
	use_handle(SHOW(OLD_CALL(open, "f", O_PATH | O_RDWR | O_TRUNC)));
	/* By now libc's call has the fast path. */
	for (int i = 0; i < 20; i++)
		MUST(close(MUST(open("f", O_PATH))));
	use_handle(SHOW(open(".", O_PATH | O_CLOEXEC)));
	SHOW(dup(0));
}

FILE_CASE(open_path_handles_name_things)
{
	MUST(mkdir("d", 0755));
	make_file("d/f", "text");
	MUST(symlink("d/f", "link"));
	MUST(chmod("d/f", 0));
	TRY(open("missing", O_PATH | O_CREAT, 0600));
	TRY(open("d/f", O_PATH | O_DIRECTORY));
	int file = TRY(open("link", O_PATH));
	int link = TRY(open("link", O_PATH | O_NOFOLLOW));
	int folder = TRY(open("d", O_PATH));
	char target[16];
	SHOW_TEXT(describe_fd(link));
	SHOW(readlinkat(link, "", target, sizeof(target)));
	SHOW(readlinkat(file, "", target, sizeof(target)));
	SHOW(fchownat(file, "", getuid(), -1, AT_EMPTY_PATH));
	SHOW(chmod(fd_path(file), 0600));
	SHOW_TEXT(file_text(fd_path(file)));
	TRY(open(fd_path(link), O_RDONLY));
	TRY(openat(file, "x", O_RDONLY));
	SHOW_TEXT(read_text(openat(folder, "f", O_RDONLY)));
	MUST(rename("d/f", "d/g"));
	CHECK(same_inode(stat_of_fd(dup(file)), stat_of("d/g")));
	SHOW(fchdir(folder));
	SHOW_TEXT(working_folder());
}

FILE_CASE(open_tmpfile)
{
	make_file("f", "");
	TRY(open(".", O_TMPFILE | O_RDONLY, 0600));
	TRY(open(".", O_TMPFILE | O_RDWR | O_CREAT, 0600));
	TRY(open("f", O_TMPFILE | O_RDWR, 0600));
	TRY(open("missing", O_TMPFILE | O_RDWR, 0600));
	int fd = TRY(open(".", O_TMPFILE | O_RDWR, 0666));
	SHOW(write(fd, "text", 4));
	SHOW_TEXT(describe_fd(fd));
	SHOW_TEXT(listing("."));
	SHOW(linkat(AT_FDCWD, fd_path(fd), AT_FDCWD, "f", AT_SYMLINK_FOLLOW));
	SHOW(linkat(AT_FDCWD, fd_path(fd), AT_FDCWD, "named", AT_SYMLINK_FOLLOW));
	SHOW_TEXT(describe("named"));
	SHOW_TEXT(file_text("named"));
	fd = TRY(open(".", O_TMPFILE | O_WRONLY | O_EXCL, 0600));
	SHOW(linkat(AT_FDCWD, fd_path(fd), AT_FDCWD, "never", AT_SYMLINK_FOLLOW));
}

FILE_CASE(open_status_flags)
{
	/* F_GETFL also echoes look-up flags such as O_NOFOLLOW, which mean nothing once the file is open. */
	const int status = O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC | O_NOATIME | O_CREAT | O_TRUNC;
	make_file("f", "");
	SHOW_OCTAL(fcntl(open("f", O_RDONLY), F_GETFL) & status);
	SHOW_OCTAL(fcntl(open("f", O_RDWR), F_GETFL) & O_NOFOLLOW);
	SHOW_OCTAL(fcntl(open("f", O_WRONLY | O_APPEND), F_GETFL) & status);
	SHOW_OCTAL(fcntl(open("f", O_RDWR | O_NONBLOCK), F_GETFL) & status);
	SHOW_OCTAL(fcntl(open("f", O_RDWR | O_SYNC), F_GETFL) & status);
	SHOW_OCTAL(fcntl(open("f", O_RDWR | O_DSYNC), F_GETFL) & status);
	SHOW_OCTAL(fcntl(open("g", O_RDWR | O_CREAT | O_TRUNC, 0600), F_GETFL) & status);
	SHOW_OCTAL(fcntl(open(".", O_RDONLY), F_GETFL) & status);
	SHOW_OCTAL(fcntl(open(".", O_RDONLY | O_NONBLOCK), F_GETFL) & status);

	int fd = MUST(open("f", O_WRONLY)), copy = MUST(dup(fd)), other = MUST(open("f", O_WRONLY));
	SHOW(fcntl(fd, F_SETFL, O_RDWR | O_APPEND | O_NONBLOCK));
	SHOW_OCTAL(fcntl(copy, F_GETFL) & status);
	SHOW_OCTAL(fcntl(other, F_GETFL) & status);
}

FILE_CASE(open_close_on_exec)
{
	make_file("f", "");
	SHOW(fcntl(open("f", O_RDONLY), F_GETFD));
	SHOW(fcntl(open("f", O_RDONLY | O_CLOEXEC), F_GETFD));
	SHOW(fcntl(open(".", O_RDONLY), F_GETFD));
	SHOW(fcntl(open(".", O_RDONLY | O_CLOEXEC), F_GETFD));
	SHOW(fcntl(open("f", O_PATH), F_GETFD));
	SHOW(fcntl(open("f", O_PATH | O_CLOEXEC), F_GETFD));
	int fd = MUST(open("f", O_RDONLY));
	SHOW(ioctl(fd, FIOCLEX));
	SHOW(fcntl(fd, F_GETFD));
	SHOW(fcntl(dup(fd), F_GETFD));
}

CASE(open_gives_the_lowest_descriptor)
{
	make_file("f", "");
	SHOW(open("f", O_RDONLY));
	SHOW(open(".", O_RDONLY));
	SHOW(open("f", O_PATH));
	SHOW(close(4));
	SHOW(open("/dev/null", O_RDONLY));
	SHOW(close(STDIN_FILENO));
	SHOW(open("f", O_RDONLY));
	SHOW(fcntl(3, F_DUPFD_CLOEXEC, 100));
	SHOW(dup3(3, 3, 0));
	SHOW(dup2(CLOSED_FD, 3));
	SHOW(syscall(SYS_close_range, 3, ~0U, 0));
	SHOW(fcntl(100, F_GETFD));
	SHOW(open("f", O_RDONLY));
}

FILE_CASE(open_without_a_free_descriptor_changes_nothing)
{
	make_file("f", "text");
	MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){8, 8}));
	for (int fd = 3; fd < 8; fd++)
		SHOW(open("f", O_RDONLY));
	TRY(open("f", O_RDONLY));
	TRY(open(".", O_RDONLY));
	TRY(open("new", O_WRONLY | O_CREAT | O_EXCL, 0600));
	TRY(open("f", O_WRONLY | O_TRUNC));
	SHOW_TEXT(describe("new"));
	SHOW_TEXT(describe("f"));
	MUST(close(5));
	SHOW(open("f", O_RDONLY));
}

FILE_CASE(open_relative_to_descriptors)
{
	MUST(mkdir("d", 0755));
	make_file("d/f", "inner");
	int file = open_new_file("f", "outer"), folder = MUST(open("d", O_RDONLY));
	SHOW_TEXT(read_text(openat(folder, "f", O_RDONLY)));
	SHOW_TEXT(read_text(openat(folder, "../f", O_RDONLY)));
	TRY(openat(folder, "", O_RDONLY));
	TRY(openat(file, "f", O_RDONLY));
	TRY(openat(file, ".", O_RDONLY));
	TRY(openat(new_gate().fds[0], "f", O_RDONLY));
	TRY(openat(CLOSED_FD, "f", O_RDONLY));
	TRY(openat(-1, "f", O_RDONLY));
	TRY(openat(CLOSED_FD, "", O_RDONLY));
	TRY(openat(CLOSED_FD, format("%s/f", start_folder), O_RDONLY));
	/* The kernel reads only the low half of an int argument. */
	TRY(syscall(SYS_openat, (1L << 32) | folder, "f", (1L << 32) | O_RDONLY));
	MUST(mkdir("parent", 0755));
	MUST(rename("d", "parent/moved"));
	SHOW_TEXT(read_text(openat(folder, "f", O_RDONLY)));
	CHECK(same_inode(stat_of_fd(openat(folder, "..", O_RDONLY)), stat_of("parent")));
}

static int open_plainly(void)
{
	return open("f", O_RDONLY);
}

static int open_to_create(void)
{
	return open("f", O_WRONLY | O_CREAT, 0600);
}

static int make_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM, 0);
}

static int copy_by_dup(void)
{
	return dup(STDIN_FILENO);
}

static int copy_by_fcntl(void)
{
	return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
}

static void show_skipped(int (*get_descriptor)(void), int end)
{
	const pid_t child = start_child();
	if (child == 0) {
		int fd = 3, skipped = 0;
		for (; fd < 900; fd++)
			MUST(dup2(STDIN_FILENO, fd));
		for (; fd < end; fd++)
			skipped += get_descriptor() != fd;
		SHOW(skipped);
		finish();
	}
	SHOW_TEXT(wait_for(child));
}

/* 1024 is the number of the fast path's socket. */
CASE(open_skips_no_number)
{
	struct rlimit limit;
	MUST(getrlimit(RLIMIT_NOFILE, &limit));
	MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}));
	for (int i = 0; i < 20; i++)
		make_file("f", "");
	show_skipped(open_plainly, 1030);
	show_skipped(open_to_create, 1030);
	show_skipped(make_socket, 1030);
	show_skipped(copy_by_dup, 1030);
	MUST(close(SHOW(fcntl(STDIN_FILENO, F_DUPFD, 1024))));
	SHOW_TEXT(file_text("f"));
	MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1030, limit.rlim_max}));
	MUST(close_range(3, 1000, 0));
	SHOW_TEXT(file_text("f"));
	show_skipped(copy_by_fcntl, 1030);
}
