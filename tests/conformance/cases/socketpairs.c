/* Connected pairs of Unix sockets, and descriptors sent through them. */
#include "sockets.h"

#include <sys/eventfd.h>

struct pair {
	int left, right;
};

static struct pair new_pair(int type)
{
	int fds[2];
	MUST(socketpair(AF_UNIX, type, 0, fds));
	return (struct pair){fds[0], fds[1]};
}

CASE(socketpair_stream)
{
	char buffer[16];
	struct pair pair = new_pair(SOCK_STREAM);
	SHOW(send(pair.left, "one", 3, 0));
	SHOW(write(pair.left, "two", 3));
	SHOW(recv(pair.right, buffer, 2, MSG_PEEK));
	SHOW_TEXT(read_text(pair.right));
	SHOW(recv(pair.right, buffer, sizeof(buffer), MSG_DONTWAIT));
	SHOW(shutdown(pair.left, SHUT_WR));
	SHOW_TEXT(read_text(pair.right));
	SHOW(send(pair.left, "x", 1, MSG_NOSIGNAL));
	SHOW(send(pair.right, "back", 4, 0));
	MUST(close(pair.right));
	SHOW_HEX(ready_events(pair.left, PATIENCE_MS));
	SHOW_TEXT(read_text(pair.left));
}

CASE(socketpair_seqpacket)
{
	char buffer[2];
	struct pair pair = new_pair(SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC);
	SHOW(fcntl(pair.left, F_GETFD));
	SHOW_TEXT(read_text(pair.right));
	SHOW(send(pair.left, "first", 5, 0));
	SHOW(send(pair.left, "second", 6, 0));
	SHOW(send(pair.left, "third", 5, 0));
	SHOW_TEXT(read_text(pair.right));
	SHOW(recv(pair.right, buffer, sizeof(buffer), MSG_TRUNC));
	SHOW_TEXT(read_text(pair.right));
	MUST(close(pair.left));
	SHOW_TEXT(read_text(pair.right));
}

CASE(socketpair_options_and_errors)
{
	struct pair pair = new_pair(SOCK_STREAM);
	struct sockaddr_un address = {0};
	socklen_t length = sizeof(address);
	int fds[2];
	SHOW_TEXT(describe_fd(pair.left));
	SHOW(get_option(pair.left, SOL_SOCKET, SO_TYPE));
	SHOW(get_option(pair.left, SOL_SOCKET, SO_DOMAIN));
	SHOW(get_option(pair.left, SOL_SOCKET, SO_ERROR));
	SHOW(setsockopt(pair.left, SOL_SOCKET, SO_SNDBUF, &(int){8192}, sizeof(int)));
	SHOW(get_option(pair.left, SOL_SOCKET, SO_SNDBUF));
	SHOW(getsockname(pair.left, (struct sockaddr *)&address, &length));
	SHOW(length);
	SHOW(getpeername(pair.left, (struct sockaddr *)&address, &length));
	SHOW(address.sun_family);
	TRY(open(fd_path(pair.left), O_RDWR));
	SHOW(get_option(open_new_file("f", ""), SOL_SOCKET, SO_TYPE));
	SHOW(socketpair(AF_UNIX, SOCK_STREAM, 0, bad_pointer));
	SHOW(socketpair(AF_UNIX, SOCK_STREAM | 0x100, 0, fds));
	SHOW(send_descriptor(pair.left, CLOSED_FD, NULL));
}

CASE(socketpair_names_its_creator)
{
	struct ucred peer = {0};
	SHOW(getsockopt(new_pair(SOCK_STREAM).left, SOL_SOCKET, SO_PEERCRED, &peer,
			&(socklen_t){sizeof(peer)}));
	CHECK(peer.pid == getpid());
	CHECK(peer.uid == getuid() && peer.gid == getgid());
}

static void pass_descriptors(int type)
{
	struct pair pair = new_pair(type);
	MUST(mkdir("d", 0755));
	make_file("d/f", "hello");
	pid_t sender = start_child();
	if (sender == 0) {
		int file = MUST(open("d/f", O_RDONLY));
		MUST(lseek(file, 2, SEEK_SET));
		SHOW(send_descriptor(pair.left, file, NULL));
		SHOW(send_descriptor(pair.left, open("d", O_RDONLY), NULL));
		SHOW(send_descriptor(pair.left, open("d/f", O_PATH), NULL));
		SHOW(send_descriptor(pair.left, eventfd(42, 0), NULL));
		finish();
	}
	SHOW_TEXT(wait_for(sender));
	/* The descriptors now exist only in flight. Opening many others must not recycle them. */
	for (int i = 0; i < 200; i++)
		MUST(close(MUST(open(".", O_RDONLY))));
	int file = receive_descriptor(pair.right, MSG_CMSG_CLOEXEC),
	    folder = receive_descriptor(pair.right, 0);
	SHOW(fcntl(file, F_GETFD));
	SHOW_TEXT(read_text(file));
	SHOW(fchmod(file, 0600));
	SHOW_TEXT(read_text(openat(folder, "f", O_RDONLY)));
	SHOW_TEXT(describe_fd(receive_descriptor(pair.right, 0)));
	eventfd_t value = 0;
	SHOW(eventfd_read(receive_descriptor(pair.right, 0), &value));
	SHOW(value);
}

FILE_CASE(descriptors_pass_through_a_stream)
{
	pass_descriptors(SOCK_STREAM);
}

CASE(descriptors_pass_through_a_seqpacket)
{
	pass_descriptors(SOCK_SEQPACKET);
}

CASE(descriptors_pass_through_a_datagram_pair)
{
	pass_descriptors(SOCK_DGRAM);
}

CASE(socketpair_datagram)
{
	struct pair pair = new_pair(SOCK_DGRAM);
	SHOW(get_option(pair.left, SOL_SOCKET, SO_TYPE));
	SHOW(send(pair.left, "one", 3, 0));
	SHOW(send(pair.left, "", 0, 0));
	SHOW(write(pair.left, "two", 3));
	for (int i = 0; i < 3; i++)
		SHOW_TEXT(read_text(pair.right));
	SHOW(socketpair(AF_INET, SOCK_STREAM, 0, (int[2]){0}));
}
