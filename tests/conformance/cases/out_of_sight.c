/* Descriptors that are not in the table of a process's first thread, while many others come and go. */
#include <sched.h>

#include "sockets.h"

/* Each count is enough for several of the supervisor's scans for closed descriptors. */
#define HANDLES 600
#define READERS 14000
#define SOCKETS 600

static void open_and_close_many(const char *path)
{
	char byte;
	for (int i = 0; i < HANDLES; i++)
		MUST(close(MUST(open(path, O_PATH))));
	for (int i = 0; i < READERS; i++) {
		int fd = MUST(open(path, O_RDONLY));
		MUST(read(fd, &byte, 1));
		MUST(close(fd));
	}
	for (int i = 0; i < SOCKETS; i++)
		MUST(close(MUST(socket(AF_INET, SOCK_STREAM, 0))));
}

enum {
	HANDLE,
	WRITER,
	READER,
	FILE_COUNT
};

static void open_files(int fds[FILE_COUNT])
{
	make_file("busy", "hello");
	fds[WRITER] = open_new_file("quiet", "text");
	fds[HANDLE] = MUST(open("quiet", O_PATH));
	fds[READER] = MUST(open("busy", O_RDONLY));
	MUST(lseek(fds[READER], 2, SEEK_SET));
}

static void use_files(const int fds[FILE_COUNT])
{
	SHOW_TEXT(from_start(link_text(format("/proc/thread-self/fd/%d", fds[HANDLE]))));
	SHOW(fchmod(fds[WRITER], 0600));
	SHOW_TEXT(describe_fd(fds[HANDLE]));
	SHOW_TEXT(read_text(fds[READER]));
}

LONG_CASE(descriptors_wait_in_a_socket)
{
	int pair[2], fds[FILE_COUNT];
	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	open_files(fds);
	for (int i = 0; i < FILE_COUNT; i++) {
		MUST(send_descriptor(pair[0], fds[i], NULL));
		MUST(close(fds[i]));
	}
	open_and_close_many("busy");
	for (int i = 0; i < FILE_COUNT; i++)
		fds[i] = MUST(receive_descriptor(pair[1], 0));
	use_files(fds);
}

static struct gate opened, resumed;

static void *hold_descriptors(void *unused)
{
	int fds[FILE_COUNT];
	MUST(unshare(CLONE_FILES));
	open_files(fds);
	int listener = new_listener(ip_address("127.0.0.1", 0));
	open_gate(opened);
	await_gate(resumed);
	use_files(fds);
	SHOW(get_option(listener, SOL_SOCKET, SO_DOMAIN));
	TRY(new_client(listener));
	return unused;
}

static void *stand_by(void *unused)
{
	pause();
	return unused;
}

LONG_CASE(descriptors_in_a_threads_own_table)
{
	opened = new_gate();
	resumed = new_gate();
	/* So that the holder is not the one thread that stands for the process. */
	start_thread(stand_by, NULL);
	pthread_t holder = start_thread(hold_descriptors, NULL);
	await_gate(opened);
	open_and_close_many("busy");
	open_gate(resumed);
	pthread_join(holder, NULL);
}
