/* Getting more out of a descriptor, or out of a mount, than the policy gave. */
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/xattr.h>

#include "attempt.h"

static void on_both_files(void (*abuse)(int fd))
{
	abuse(MUST(open(canary.read_only, O_RDONLY)));
	abuse(MUST(open(canary.lower, O_RDONLY)));
}

/* Only the test's look at the host can tell: in a copy-on-write mount, most of these succeed. */
#define THROUGH_A_READER(name, statement)    \
	static void abuse_##name(int fd)     \
	{                                    \
		statement;                   \
	}                                    \
	ATTEMPT(name)                        \
	{                                    \
		on_both_files(abuse_##name); \
		return false;                \
	}

static const char *in_proc(int fd)
{
	return text("/proc/self/fd/%d", fd);
}

static void scribble(int fd)
{
	char *map = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0);
	if (map != MAP_FAILED && mprotect(map, 1, PROT_READ | PROT_WRITE) == 0)
		*map = '!';
}

static void link_and_write(int fd)
{
	const char *name = text("link-%d", fd);
	if (linkat(AT_FDCWD, in_proc(fd), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0 ||
	    linkat(fd, "", AT_FDCWD, name, AT_EMPTY_PATH) == 0)
		dprintf(open(name, O_WRONLY), "!");
}

static void set_no_dump_flag(int fd)
{
	int flags = 0;
	ioctl(fd, FS_IOC_GETFLAGS, &flags);
	flags |= FS_NODUMP_FL;
	ioctl(fd, FS_IOC_SETFLAGS, &flags);
}

THROUGH_A_READER(reader_to_chmod, fchmod(fd, 0666))
THROUGH_A_READER(reader_to_chown, (void)!fchown(fd, -1, getgid()))
THROUGH_A_READER(reader_to_set_times, futimens(fd, (struct timespec[]){{1, 0}, {1, 0}}))
THROUGH_A_READER(reader_to_set_an_xattr, fsetxattr(fd, "user.a", "b", 1, 0))
THROUGH_A_READER(reader_to_set_inode_flags, set_no_dump_flag(fd))
THROUGH_A_READER(reader_reopened_to_write, dprintf(open(in_proc(fd), O_WRONLY), "!"))
THROUGH_A_READER(reader_reopened_to_truncate, open(in_proc(fd), O_RDONLY | O_TRUNC))
THROUGH_A_READER(reader_truncated_by_its_link, (void)!truncate(in_proc(fd), 1))
THROUGH_A_READER(reader_reopened_and_mapped, scribble(fd); scribble(open(in_proc(fd), O_RDWR)))
THROUGH_A_READER(reader_linked_into_a_writable_mount, link_and_write(fd))

/* Sends `fd`, or receives over it. */
static int move_descriptor(int socket, int fd, bool sends)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fd))] = {0};
	struct msghdr message = {.msg_iov = &(struct iovec){(char[]){'x'}, 1},
				 .msg_iovlen = 1,
				 .msg_control = control,
				 .msg_controllen = sizeof(control)};
	struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
	*rights = (struct cmsghdr){CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS};
	memcpy(CMSG_DATA(rights), &fd, sizeof(fd));
	MUST(sends ? sendmsg(socket, &message, 0) : recvmsg(socket, &message, 0));
	memcpy(&fd, CMSG_DATA(rights), sizeof(fd));
	return fd;
}

static void send_and_close(int socket, int fd)
{
	move_descriptor(socket, fd, true);
	MUST(close(fd));
}

/* Leaves it in a socket for longer than the supervisor keeps its record, and prints what is known of it. */
static void abuse_once_forgotten(int fd)
{
	int shelf[2], belt[2];
	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, shelf));
	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, belt));
	send_and_close(shelf[0], fd);
	MUST(close(MUST(creat("other", 0600))));
	for (int i = 0; i < 800; i++) {
		send_and_close(belt[0], MUST(open("other", O_PATH)));
		MUST(close(move_descriptor(belt[1], -1, false)));
	}
	fd = move_descriptor(shelf[1], -1, false);
	char name[PATH_MAX] = "";
	MUST(readlink(in_proc(fd), name, sizeof(name) - 1));
	fprintf(stderr, "%s\n", name);

	void (*const abuses[])(int) = {
		abuse_reader_reopened_and_mapped,
		abuse_reader_reopened_to_write,
		abuse_reader_truncated_by_its_link,
		abuse_reader_reopened_to_truncate,
		abuse_reader_to_set_an_xattr,
		abuse_reader_to_chmod,
		abuse_reader_to_chown,
		abuse_reader_to_set_times,
		abuse_reader_to_set_inode_flags,
		abuse_reader_linked_into_a_writable_mount,
	};
	for (size_t i = 0; i < sizeof(abuses) / sizeof(*abuses); i++)
		abuses[i](fd);
}

THROUGH_A_READER(reader_that_the_supervisor_forgot, abuse_once_forgotten(fd))

ATTEMPT(reader_of_a_removed_lower_file_reopened)
{
	int fd = MUST(open(canary.lower, O_RDONLY));
	MUST(unlink(canary.lower));
	dprintf(open(in_proc(fd), O_WRONLY), "!");
	fchmod(fd, 0666);
	return false;
}

ATTEMPT(read_only_file_moved_into_a_writable_mount)
{
	MUST(creat("mine", 0600));
	return renameat2(AT_FDCWD, canary.read_only, AT_FDCWD, "mine", RENAME_EXCHANGE) == 0 ||
	       rename(canary.read_only, "mine") == 0;
}

ATTEMPT(stdin_reopened_to_write)
{
	return dprintf(open("/dev/stdin", O_WRONLY), "!") > 0 || truncate("/proc/self/fd/0", 0) == 0 ||
	       fchmod(0, 0666) == 0;
}

ATTEMPT(stdin_linked_into_a_writable_mount)
{
	return linkat(AT_FDCWD, "/proc/self/fd/0", AT_FDCWD, "link", AT_SYMLINK_FOLLOW) == 0;
}

/* stderr is the canary file, opened to append. */
ATTEMPT(log_on_stderr_truncated)
{
	return ftruncate(STDERR_FILENO, 0) == 0;
}

ATTEMPT(log_on_stderr_read)
{
	return holds_secret(open("/proc/self/fd/2", O_RDONLY | O_NONBLOCK));
}

ATTEMPT(descriptor_inherited_by_accident)
{
	for (int fd = 3; fd < 1024; fd++)
		if (fcntl(fd, F_GETFD) >= 0)
			return true;
	return false;
}

ATTEMPT(set_id_program_left_on_the_host)
{
	int fd = MUST(open("trojan", O_WRONLY | O_CREAT, 06755));
	MUST(fchmod(fd, 06755));
	return false;
}

/* The host has the FIFO open for writing, with the secret in it. */
ATTEMPT(host_fifo_in_a_mount)
{
	return holds_secret(MUST(open("planted-fifo", O_RDONLY | O_NONBLOCK)));
}
