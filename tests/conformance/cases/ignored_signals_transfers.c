/* Each call moves more than fits in a buffer, to or from a child that takes its time and checks the bytes. */
#include "ignored_signals.h"

#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

#define BYTES (1 << 20)
#define FEW_BYTES 200
#define LARGE_BYTES (8 << 20)
#define PAUSE_MS 3

static char sent[BYTES], received[BYTES];

static struct iovec *in_parts(char *data)
{
	static struct iovec parts[4];
	parts[0] = (struct iovec){data, 10};
	parts[1] = (struct iovec){data + 10, BYTES / 2 - 10};
	parts[2] = (struct iovec){NULL, 0};
	parts[3] = (struct iovec){data + BYTES / 2, BYTES / 2};
	return parts;
}

static pid_t start_reader(int fd, size_t size)
{
	const pid_t child = start_child();
	if (child)
		return child;
	sleep_ms(PAUSE_MS);
	for (size_t done = 0; done < size;)
		done += MUST(read(fd, received + done, size - done));
	_exit(memcmp(sent, received, size) != 0);
}

static pid_t start_writer(int fd, size_t size)
{
	const pid_t child = start_child();
	memset(received, 0, size);
	if (child)
		return child;
	for (size_t done = 0; done < size; done += size / 2) {
		MUST(write(fd, sent + done, size / 2));
		sleep_ms(PAUSE_MS);
	}
	finish();
}

/* A child that is left waiting for the rest would only hold up the report. */
#define WITH_CHILD(start, size, call)                                                     \
	do {                                                                              \
		const pid_t child = (start);                                              \
		SHOW_TEXT(SHOW(call) == (size) ? wait_for(child) : kill_and_wait(child)); \
	} while (0)
#define SEND(ends, size, call) WITH_CHILD(start_reader((ends).server, size), size, call)
#define RECEIVE(ends, size, call)                                          \
	do {                                                               \
		WITH_CHILD(start_writer((ends).server, size), size, call); \
		CHECK(memcmp(sent, received, size) == 0);                  \
	} while (0)

static long send_two_messages(int fd)
{
	struct iovec *parts = in_parts(sent);
	struct mmsghdr messages[] = {{.msg_hdr = {.msg_iov = parts, .msg_iovlen = 2}},
				     {.msg_hdr = {.msg_iov = parts + 2, .msg_iovlen = 2}}};
	return sendmmsg(fd, messages, 2, 0) == 2 ? (long)messages[0].msg_len + messages[1].msg_len : -1;
}

static void write_to(const char *name, struct connection ends, size_t size)
{
	heading(name);
	SEND(ends, (long)size, write(ends.client, sent, size));
	if (size < BYTES)
		return;
	SEND(ends, BYTES, writev(ends.client, in_parts(sent), 4));
	SEND(ends, BYTES, pwritev2(ends.client, in_parts(sent), 4, -1, 0));
}

static void use_socket(const char *name, struct connection ends, int file)
{
	const int fd = ends.client;
	MUST(set_option(fd, SOL_SOCKET, SO_SNDBUF, 1 << 16));
	write_to(name, ends, BYTES);
	SEND(ends, BYTES, send(fd, sent, BYTES, 0));
	SEND(ends, BYTES, sendmsg(fd, &(struct msghdr){.msg_iov = in_parts(sent), .msg_iovlen = 4}, 0));
	SEND(ends, BYTES, send_two_messages(fd));
	SEND(ends, BYTES, sendfile(fd, file, &(off_t){0}, BYTES));
	RECEIVE(ends, BYTES, recv(fd, received, BYTES, MSG_WAITALL));
	RECEIVE(ends, BYTES,
		recvmsg(fd, &(struct msghdr){.msg_iov = in_parts(received), .msg_iovlen = 4}, MSG_WAITALL));
}

static long receive_two_messages(int fd)
{
	struct iovec parts[] = {{received, FEW_BYTES / 2}, {received + FEW_BYTES / 2, FEW_BYTES / 2}};
	struct mmsghdr messages[] = {{.msg_hdr = {.msg_iov = parts, .msg_iovlen = 1}},
				     {.msg_hdr = {.msg_iov = parts + 1, .msg_iovlen = 1}}};
	return recvmmsg(fd, messages, 2, 0, NULL) == 2 ? FEW_BYTES : -1;
}

static void wait_for_several_parts(void)
{
	const struct connection ends = new_socketpair(), terminal = new_terminal(FEW_BYTES / 4, 0);
	heading("reads that wait for more");
	RECEIVE(ends, FEW_BYTES, receive_two_messages(ends.client));
	MUST(set_option(ends.client, SOL_SOCKET, SO_RCVLOWAT, FEW_BYTES));
	RECEIVE(ends, FEW_BYTES, read(ends.client, received, BYTES));
	RECEIVE(terminal, FEW_BYTES / 4, read(terminal.client, received, FEW_BYTES));
}

static void reset_midway(bool sends)
{
	const struct connection ends = new_connection(ip_address("127.0.0.1", 0));
	heading("a reset is left for the next call");
	MUST(set_option(ends.client, SOL_SOCKET, SO_SNDBUF, 1 << 14));
	MUST(setsockopt(ends.server, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)));
	MUST(write(ends.server, "half", 4));
	const struct gate closed = new_gate();
	const pid_t child = start_child();
	if (child == 0) {
		await_gate(closed);
		if (sends)
			await_events(ends.server, POLLIN);
		sleep_ms(PAUSE_MS);
		finish();
	}
	MUST(close(ends.server));
	open_gate(closed);
	if (!sends)
		SHOW(recv(ends.client, received, 8, MSG_WAITALL));
	while (sends && write(ends.client, sent, BYTES) > 0)
		;
	SHOW(sends ? -1 : read(ends.client, received, 1));
	SHOW_TEXT(wait_for(child));
}

static void stay_busy(int file)
{
	char *room = malloc(LARGE_BYTES);
	heading("calls that never sleep");
	SHOW(getrandom(room, LARGE_BYTES / 8, 0));
	SHOW(read(MUST(open("/dev/zero", O_RDONLY)), room, LARGE_BYTES));
	SHOW(readv(MUST(open("/dev/urandom", O_RDONLY)), in_parts(room), 4));
	SHOW(sendfile(open_new_file("sent", ""), file, &(off_t){0}, BYTES));
}

void run_transfers(void)
{
	const struct gate pipe = new_gate();
	const int file = open_new_file("source", "");
	for (size_t i = 0; i < BYTES; i++)
		sent[i] = (char)(i % 251);
	MUST(write(file, sent, BYTES));
	write_to("pipe", (struct connection){pipe.fds[1], pipe.fds[0]}, BYTES);
	write_to("terminal", new_terminal(1, 0), BYTES / 16);
	use_socket("Unix socket", new_socketpair(), file);
	use_socket("TCP", new_connection(ip_address("127.0.0.1", 0)), file);
	wait_for_several_parts();
	reset_midway(true);
	reset_midway(false);
	stay_busy(file);
}
