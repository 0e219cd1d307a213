/* Getting more out of a descriptor, or out of a mount, than the policy gave. */
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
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
