/* Unix sockets that have names. */
#include "sockets.h"

static int unix_socket(int type)
{
	return MUST(socket(AF_UNIX, type, 0));
}

/* Natively the abstract space is the host's, and other runs share it. */
static struct address abstract_address(void)
{
	return unix_address(format("@trapbox-conformance-%07d", getpid()));
}

FILE_CASE(unix_socket_file)
{
	int listener = new_listener(unix_address("s")), client = bound_socket(SOCK_STREAM, unix_address("c"));
	SHOW_TEXT(describe("s"));
	TRY(open("s", O_RDONLY));
	SHOW(bind_to(unix_socket(SOCK_STREAM), unix_address("s")));
	SHOW(bind_to(listener, unix_address("other")));
	SHOW(rename("s", "moved"));
	SHOW(symlink("moved", "link"));
	SHOW(connect_to(client, unix_address("s")));
	SHOW(connect_to(unix_socket(SOCK_DGRAM), unix_address("link")));
	SHOW(connect_to(client, unix_address("link")));
	SHOW(connect_to(client, unix_address("link")));
	struct address seen = {.storage = {0}, .length = sizeof(seen.storage)};
	int server = MUST(accept(listener, &seen.any, &seen.length));
	SHOW_TEXT(address_text(seen));
	SHOW_TEXT(address_text(name_of(server)));
	SHOW_TEXT(address_text(peer_of(client)));
	SHOW(write(client, "hi", 2));
	SHOW_TEXT(read_text(server));
	MUST(chmod("moved", 0500));
	SHOW(connect_to(unix_socket(SOCK_STREAM), unix_address("moved")));
	MUST(chmod("moved", 0700));
	MUST(close(listener));
	SHOW(connect_to(unix_socket(SOCK_STREAM), unix_address("moved")));
	SHOW(unlink("moved"));
	new_client(new_listener(unix_address("moved")));
}

CASE(unix_socket_errors)
{
	int fd = unix_socket(SOCK_STREAM);
	make_file("f", "");
	SHOW(listen(fd, 1));
	SHOW(connect_to(fd, unix_address("f")));
	SHOW(connect_to(fd, unix_address("f/x")));
	SHOW(connect_to(fd, unix_address("")));
	SHOW(connect_to(fd, abstract_address()));
	SHOW(connect_to(fd, ip_address("127.0.0.1", 1)));
	SHOW(bind_to(fd, unix_address("missing/s")));
	SHOW(bind_to(fd, unix_address("f")));
	SHOW(send_to(fd, "x", unix_address("f")));
	SHOW(set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1));
	SHOW(bind_to(fd, unix_address(repeated("n", 108))));
	SHOW(name_of(fd).length);
	SHOW(connect_to(unix_socket(SOCK_STREAM), unix_address(repeated("n", 108))));
}

CASE(unix_abstract_names)
{
	int listener = new_listener(abstract_address());
	CHECK(same_address(name_of(listener), abstract_address()));
	CHECK(same_address(peer_of(new_client(listener)), abstract_address()));
	SHOW_TEXT(address_text(peer_of(MUST(accept(listener, NULL, NULL)))));
	SHOW(bind_to(unix_socket(SOCK_STREAM), abstract_address()));
	SHOW(bind_to(unix_socket(SOCK_DGRAM), abstract_address()));
	MUST(close(listener));
	SHOW(bind_to(unix_socket(SOCK_STREAM), abstract_address()));
	SHOW(name_of(bound_socket(SOCK_STREAM, unix_address(""))).length);
	SHOW_TEXT(listing("."));
}

CASE(unix_seqpacket_connection)
{
	int listener = bound_socket(SOCK_SEQPACKET, unix_address("s"));
	MUST(listen(listener, 1));
	int client = new_client(listener), server = MUST(accept(listener, NULL, NULL));
	SHOW(get_option(server, SOL_SOCKET, SO_TYPE));
	SHOW(write(client, "one", 3));
	SHOW(send_descriptor(client, open_new_file("f", "passed"), NULL));
	SHOW_TEXT(read_text(server));
	SHOW_TEXT(read_text(receive_descriptor(server, 0)));
}

static bool peer_is(int fd, pid_t pid)
{
	struct ucred peer;
	MUST(getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}));
	return peer.pid == pid && peer.uid == geteuid() && peer.gid == getegid();
}

CASE(unix_peer_credentials)
{
	int listener = new_listener(unix_address("s"));
	pid_t child = start_child();
	if (child == 0) {
		CHECK(peer_is(new_client(listener), getppid()));
		finish();
	}
	SHOW_TEXT(wait_for(child));
	CHECK(peer_is(MUST(accept(listener, NULL, NULL)), child));
}

CASE(unix_full_backlog)
{
	int listener = bound_socket(SOCK_STREAM, unix_address("s"));
	MUST(listen(listener, 1));
	for (int i = 0; i < 3; i++)
		SHOW(connect_to(unix_socket(SOCK_STREAM | SOCK_NONBLOCK), unix_address("s")));
	pid_t child = start_child();
	if (child == 0) {
		sleep_ms(30);
		MUST(accept(listener, NULL, NULL));
		finish();
	}
	SHOW(connect_to(unix_socket(SOCK_STREAM), unix_address("s")));
	SHOW_TEXT(wait_for(child));
}

CASE(unix_datagrams)
{
	int server = bound_socket(SOCK_DGRAM, unix_address("s")),
	    named = bound_socket(SOCK_DGRAM, unix_address("c"));
	struct address source;
	SHOW(send_to(unix_socket(SOCK_DGRAM), "anonymous", unix_address("s")));
	SHOW(connect_to(named, unix_address("s")));
	SHOW(write(named, "named", 5));
	SHOW_TEXT(receive_from(server, 0, &source));
	SHOW(source.length);
	SHOW_TEXT(receive_from(server, 0, &source));
	SHOW_TEXT(address_text(source));
	SHOW(send_to(server, "answer", source));
	SHOW(send_to(unix_socket(SOCK_DGRAM), "stranger", source));
	SHOW_TEXT(read_text(named));
	SHOW(send_to(server, "x", unix_address("missing")));
	MUST(close(named));
	SHOW(send_to(server, "x", source));
}

CASE(unix_datagrams_carry_descriptors)
{
	int server = bound_socket(SOCK_DGRAM, unix_address("s")), client = unix_socket(SOCK_DGRAM);
	struct address address = unix_address("s");
	SHOW(send_descriptor(client, open_new_file("f", "first"), &address));
	SHOW(send_descriptor(client, CLOSED_FD, &address));
	MUST(connect_to(client, address));
	SHOW(send_descriptor(client, open_new_file("g", "second"), NULL));
	int first = receive_descriptor(server, MSG_CMSG_CLOEXEC);
	SHOW(fcntl(first, F_GETFD));
	SHOW_TEXT(read_text(first));
	SHOW_TEXT(read_text(receive_descriptor(server, 0)));
}

CASE(unix_datagrams_wait_for_a_slow_receiver)
{
	const int count = 1500;
	int server = bound_socket(SOCK_DGRAM, unix_address("s")), in_order = 0;
	pid_t child = start_child();
	if (child == 0) {
		int client = new_client(server);
		for (int i = 0; i < count; i++) {
			const char *text = format("%d", i);
			MUST(i % 500 < 400 ? write(client, text, strlen(text))
					   : send_to(client, text, unix_address("s")));
		}
		finish();
	}
	sleep_ms(50);
	for (int i = 0; i < count; i++)
		in_order += strcmp(read_text(server), format("%d", i)) == 0;
	SHOW(in_order);
	SHOW_TEXT(wait_for(child));
}

static void pass_credentials(int sender, int receiver)
{
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof(struct ucred))];
	} control;
	struct ucred seen;
	struct msghdr message = {NULL, 0, &(struct iovec){(char[1]){0}, 1}, 1, &control, sizeof(control), 0};
	MUST(set_option(receiver, SOL_SOCKET, SO_PASSCRED, 1));
	MUST(write(sender, "x", 1));
	SHOW(recvmsg(receiver, &message, 0));
	memcpy(&seen, CMSG_DATA(&control.header), sizeof(seen));
	CHECK(seen.pid == getpid() && seen.uid == getuid() && seen.gid == getgid());
	SHOW(sendmsg(sender, &message, 0));
}

CASE(unix_messages_carry_credentials)
{
	int server = bound_socket(SOCK_DGRAM, unix_address("s"));
	pass_credentials(new_client(server), server);
	struct connection pair = new_connection(unix_address("t"));
	pass_credentials(pair.client, pair.server);
}
