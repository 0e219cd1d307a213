/* The size and contents of files: truncate, vectored and in-kernel copies, mmap and memfd. */
#include "case.h"

#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>

static char *map_page(int fd, int protection, int flags)
{
	return (char *)MUST(mmap(NULL, PAGE, protection, flags, fd, 0));
}

FILE_CASE(truncate_forms)
{
	int fd = open_new_file("f", "hello");
	MUST(symlink("f", "link"));
	MUST(mkfifo("fifo", 0600));
	SHOW(truncate("link", 2));
	SHOW_TEXT(file_text("f"));
	SHOW(ftruncate(fd, 10000));
	SHOW_TEXT(describe("f"));
	SHOW(lseek(fd, 0, SEEK_END));
	SHOW(truncate("f", -1));
	SHOW(truncate("missing", -1));
	SHOW(truncate("missing", 0));
	SHOW(truncate(".", 0));
	SHOW(truncate("fifo", 0));
	SHOW(truncate("/dev/null", 0));
	SHOW(ftruncate(open("f", O_RDONLY), 0));
	SHOW(ftruncate(open(".", O_RDONLY), 0));
	SHOW(ftruncate(CLOSED_FD, 0));
}

FILE_CASE(file_size_limit_stops_growth)
{
	int fd = open_new_file("f", "");
	handle_signal(SIGXFSZ, count_signal, 0);
	MUST(ftruncate(open_new_file("large", ""), 4 << 20));
	MUST(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20}));
	SHOW(truncate("large", 2 << 20));
	SHOW(truncate(".", 2 << 20));
	SHOW(pwrite(fd, "abcd", 4, (1 << 20) - 2));
	SHOW(pwrite(fd, "abcd", 4, 1 << 20));
	SHOW(ftruncate(fd, 2 << 20));
	SHOW(truncate("f", 2 << 20));
	SHOW(signals_counted);
	SHOW_TEXT(describe("f"));
}

FILE_CASE(fallocate_modes)
{
	int fd = open_new_file("f", "hello");
	SHOW(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, 2 * PAGE));
	SHOW_TEXT(describe("f"));
	SHOW(fallocate(fd, 0, 0, PAGE));
	SHOW_TEXT(describe("f"));
	SHOW(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 2, 100));
	SHOW_TEXT(file_text("f"));
	SHOW(fallocate(fd, 0, 0, 0));
	SHOW(fallocate(fd, 1 << 20, 0, 1));
	SHOW(fallocate(fd, FALLOC_FL_PUNCH_HOLE, 0, 1));
	SHOW(fallocate(open("f", O_RDONLY), 0, 0, 1));
	SHOW(fallocate(new_gate().fds[1], 0, 0, 1));
}

FILE_CASE(copies_between_descriptors)
{
	int from = open_new_file("from", ""), to = open_new_file("to", ""), waiting = -1;
	struct gate pipe = new_gate();
	SHOW(writev(from, (struct iovec[]){{"abc", 3}, {"defghi", 6}}, 2));
	SHOW(lseek(from, 0, SEEK_SET));
	SHOW(sendfile(to, from, NULL, 3));
	SHOW(ioctl(from, FIONREAD, &waiting));
	SHOW(waiting);
	SHOW(sendfile(to, from, NULL, 3));
	SHOW(sendfile(pipe.fds[1], from, NULL, 3));
	SHOW_TEXT(read_text(pipe.fds[0]));
	SHOW(fsync(to));
	SHOW(fdatasync(to));
	SHOW(posix_fadvise(to, 0, 0, POSIX_FADV_SEQUENTIAL));
	SHOW_TEXT(file_text("to"));
	SHOW(lseek(from, -1, SEEK_SET));
	SHOW(lseek(pipe.fds[0], 0, SEEK_SET));
	SHOW(isatty(from) ? 1 : -1);
}

#define LARGE (3 << 20)

static char *large_pattern(void)
{
	char *bytes = malloc(LARGE);
	for (int i = 0; i < LARGE; i++)
		bytes[i] = (char)(i % 251);
	return bytes;
}

FILE_CASE(large_vectored_transfers)
{
	char *bytes = large_pattern(), *back = calloc(1, LARGE + 1);
	int fd = open_new_file("f", "");
	SHOW(writev(fd, (struct iovec[]){{bytes, 5}, {NULL, 0}, {bytes + 5, LARGE - 5}}, 3));
	SHOW(preadv(fd, (struct iovec[]){{back, 200000}, {back + 200000, LARGE}}, 2, 0));
	CHECK(memcmp(bytes, back, LARGE) == 0);
	SHOW(lseek(fd, 0, SEEK_CUR));
	SHOW(pwritev2(fd, &(struct iovec){"end", 3}, 1, LARGE, 0));
	SHOW(preadv2(fd, &(struct iovec){back, 9}, 1, -1, 0));
	SHOW(pread(fd, back, 1, -1));
	SHOW(pread(fd, bad_pointer, 1, 0));
	SHOW(write(fd, bad_pointer, 1));
	SHOW(read(MUST(open("f", O_WRONLY)), back, 1));
	SHOW(write(MUST(open("f", O_RDONLY)), "x", 1));
}

FILE_CASE(offsets_belong_to_descriptions)
{
	int fd = open_new_file("f", ""), other = MUST(open("f", O_WRONLY | O_APPEND));
	pid_t child = start_child();
	for (int i = 0; i < 300; i++)
		MUST(write(fd, "ab", 2));
	if (child == 0)
		_exit(0);
	SHOW_TEXT(wait_for(child));
	SHOW(lseek(MUST(dup(fd)), 0, SEEK_CUR));
	SHOW(lseek(other, 0, SEEK_CUR));
	SHOW(pwrite(other, "x", 1, 0));
	SHOW(fcntl(other, F_SETFL, 0));
	SHOW(write(other, "y", 1));
	SHOW(lseek(other, 0, SEEK_END));
	for (int i = 0; i < 10000; i++) {
		int brief = MUST(open("f", O_RDONLY));
		MUST(lseek(brief, 7, SEEK_CUR));
		MUST(close(brief));
	}
	SHOW(lseek(fd, 0, SEEK_CUR));
}

FILE_CASE(sendfile_to_a_socket)
{
	char *bytes = large_pattern(), *back = calloc(1, LARGE);
	int fd = open_new_file("f", ""), ends[2];
	MUST(pwrite(fd, bytes, LARGE, 0));
	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	pid_t child = start_child();
	if (child == 0)
		_exit(recv(ends[1], back, LARGE, MSG_WAITALL) != LARGE || memcmp(bytes, back, LARGE) != 0);
	off_t offset = 10;
	SHOW(sendfile(ends[0], fd, NULL, 10));
	SHOW(sendfile(ends[0], fd, &offset, 2L * LARGE));
	SHOW(sendfile(ends[0], fd, &offset, 1));
	SHOW(offset);
	SHOW(lseek(fd, 0, SEEK_CUR));
	SHOW_TEXT(wait_for(child));
}

FILE_CASE(a_mapping_outlives_its_descriptor)
{
	int fd = open_new_file("f", "hello");
	char *map = map_page(fd, PROT_READ | PROT_WRITE, MAP_SHARED);
	MUST(close(fd));
	map[0] = 'j';
	SHOW(truncate("f", 4));
	SHOW_TEXT(map);
	map[1] = 'i';
	MUST(munmap(map, PAGE));
	SHOW_TEXT(file_text("f"));
	MUST(close(MUST(open("f", O_WRONLY | O_TRUNC))));
	make_file("f", "anew");
	SHOW_TEXT(map_page(MUST(open("f", O_RDONLY)), PROT_READ, MAP_PRIVATE));
}

FILE_CASE(a_lock_can_start_at_the_offset)
{
	int fd = open_new_file("f", "0123456789");
	MUST(lseek(fd, 4, SEEK_SET));
	SHOW(fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK, .l_whence = SEEK_CUR, .l_len = 2}));
	struct flock found = {.l_type = F_WRLCK, .l_whence = SEEK_END, .l_start = -5};
	SHOW(fcntl(MUST(open("f", O_RDONLY)), F_OFD_GETLK, &found));
	SHOW(found.l_start);
	SHOW(found.l_len);
}

FILE_CASE(mmap_shared_is_coherent)
{
	int fd = open_new_file("f", "hello");
	char *writer = map_page(fd, PROT_READ | PROT_WRITE, MAP_SHARED);
	char *reader = map_page(MUST(open("f", O_RDONLY)), PROT_READ, MAP_SHARED);
	char *private = map_page(fd, PROT_READ | PROT_WRITE, MAP_PRIVATE);
	private[0] = 'p';
	writer[0] = 'j';
	SHOW_TEXT(reader);
	SHOW_TEXT(file_text("f"));
	MUST(pwrite(fd, "y", 1, 4));
	SHOW_TEXT(reader);
	SHOW_TEXT(private);
	SHOW(msync(writer, PAGE, MS_SYNC));
	MUST(close(fd));
	MUST(unlink("f"));
	writer[0] = 'b';
	SHOW_TEXT(reader);
	SHOW(mprotect(reader, PAGE, PROT_READ | PROT_WRITE));
}

FILE_CASE(mmap_errors)
{
	int fd = open_new_file("f", "hello");
	TRY(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, open("f", O_RDONLY), 0));
	TRY(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, open("f", O_WRONLY), 0));
	TRY(mmap(NULL, 0, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
	TRY(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, CLOSED_FD, 0));
	volatile char *beyond_the_end = map_page(fd, PROT_READ, MAP_SHARED);
	MUST(truncate("f", 0));
	pid_t child = start_child();
	if (child == 0)
		_exit(*beyond_the_end);
	SHOW_TEXT(wait_for(child));
}

CASE(mmap_shared_anonymous_survives_fork)
{
	char *shared = map_page(-1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS);
	pid_t child = start_child();
	if (child == 0) {
		strcpy(shared, "from the child");
		finish();
	}
	SHOW_TEXT(wait_for(child));
	SHOW_TEXT(shared);
	SHOW(munmap(shared, PAGE));
}

CASE(memfd_and_seals)
{
	int fd = TRY(memfd_create("name", MFD_CLOEXEC | MFD_ALLOW_SEALING));
	SHOW(write(fd, "hello", 5));
	SHOW(fcntl(fd, F_GETFD));
	SHOW(fchmod(fd, 0600));
	SHOW_TEXT(describe_fd(fd));
	CHECK(stat_of_fd(fd).st_uid == getuid());
	SHOW_TEXT(link_text(fd_path(fd)));
	SHOW_TEXT(file_text(fd_path(fd)));
	SHOW_TEXT(map_page(fd, PROT_READ, MAP_PRIVATE));
	SHOW(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW));
	SHOW(fcntl(fd, F_GET_SEALS));
	SHOW(write(fd, "x", 1));
	SHOW(ftruncate(fd, 100));
	SHOW(fcntl(memfd_create("unsealable", 0), F_ADD_SEALS, F_SEAL_WRITE));
	TRY(memfd_create("name", 1 << 20));
	TRY(memfd_create(repeated("n", 250), 0));
	TRY(memfd_create(bad_pointer, 0));
}
