/* The errors in the man pages of the socket calls, for each kind of socket in each state. */
#include "sockets.h"

static const struct kind {
	const char *name;
	int family, type;
} kinds[] = {
	{"tcp", AF_INET, SOCK_STREAM},          {"tcp6", AF_INET6, SOCK_STREAM},
	{"udp", AF_INET, SOCK_DGRAM},           {"udp6", AF_INET6, SOCK_DGRAM},
	{"unix stream", AF_UNIX, SOCK_STREAM},  {"unix seqpacket", AF_UNIX, SOCK_SEQPACKET},
	{"unix datagram", AF_UNIX, SOCK_DGRAM},
};

static int new_socket(const struct kind *kind)
{
	return MUST(socket(kind->family, kind->type | SOCK_NONBLOCK, 0));
}

static struct address free_address(const struct kind *kind)
{
	static int count;
	return kind->family == AF_UNIX ? unix_address(format("s%d", count++))
				       : ip_address(kind->family == AF_INET ? "127.0.0.1" : "::1", 0);
}

static int new_server(const struct kind *kind)
{
	const int fd = bound_socket(kind->type | SOCK_NONBLOCK, free_address(kind));
	MUST(kind->type == SOCK_DGRAM ? 0 : listen(fd, 4));
	return fd;
}

static void for_each_kind(void (*run)(const struct kind *))
{
	handle_signal(SIGPIPE, count_signal, 0);
	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		heading(kinds[i].name);
		run(&kinds[i]);
		SHOW(signals_counted);
	}
}

static void transfer_with_no_peer(int fd)
{
	char byte;
	struct address source;
	struct mmsghdr batch = {.msg_hdr = {.msg_iov = &(struct iovec){&byte, 1}, .msg_iovlen = 1}};
	SHOW(write(fd, "x", 1));
	SHOW(send(fd, "x", 1, MSG_NOSIGNAL));
	SHOW(sendmsg(fd, &batch.msg_hdr, 0));
	SHOW(sendmmsg(fd, &batch, 1, 0));
	SHOW(read(fd, &byte, 1));
	SHOW_TEXT(receive_from(fd, 0, &source));
	SHOW(recvmsg(fd, &batch.msg_hdr, 0));
	SHOW(recvmmsg(fd, &batch, 1, 0, NULL));
	SHOW(recv(fd, &byte, 1, MSG_ERRQUEUE));
	SHOW_TEXT(address_text(peer_of(fd)));
	SHOW(get_option(fd, SOL_SOCKET, SO_ERROR));
}

static void misuse_unconnected(const struct kind *kind)
{
	transfer_with_no_peer(new_socket(kind));
	const int server = new_server(kind);
	transfer_with_no_peer(server);
	SHOW(send_to(new_socket(kind), "x", name_of(server)));
	SHOW(accept(new_socket(kind), NULL, NULL));
	SHOW(accept4(server, NULL, NULL, 1));
	SHOW(listen(new_socket(kind), -1));
	SHOW(bind_to(server, free_address(kind)));
	SHOW(connect_to(server, name_of(new_server(kind))));
	SHOW(shutdown(new_socket(kind), 3));
	for (int how = SHUT_RD; how <= SHUT_RDWR; how++)
		SHOW(shutdown(new_socket(kind), how));
}

CASE(sockets_with_no_peer)
{
	for_each_kind(misuse_unconnected);
}

static void misuse_connected(const struct kind *kind)
{
	const int server = new_server(kind), fd = new_client(server);
	struct address address = name_of(server);
	SHOW(connect_to(fd, address));
	SHOW(listen(fd, 1));
	SHOW(accept(fd, NULL, NULL));
	SHOW(bind_to(fd, free_address(kind)));
	SHOW(send_to(fd, "x", address));
	SHOW(send(fd, bad_pointer, 1, 0));
	SHOW(shutdown(fd, SHUT_WR));
	SHOW(send(fd, "x", 1, 0));
	SHOW(send_to(fd, "x", address));

	const int other = new_client(server);
	address.any.sa_family = AF_UNSPEC;
	SHOW(connect_to(other, address));
	SHOW(peer_of(other).length);
	SHOW(name_of(other).length > 8 && port_of(name_of(other)));
	SHOW(connect_to(new_socket(kind), address));
	SHOW(connect_to(other, name_of(server)));
}

CASE(sockets_with_a_peer)
{
	for_each_kind(misuse_connected);
}

static void give_bad_addresses(const struct kind *kind)
{
	const int fd = new_socket(kind), server = new_server(kind);
	struct address address = name_of(server);
	const socklen_t lengths[] = {0, 1, 7, sizeof(address.storage) + 1, -1};
	for (size_t i = 0; i < COUNT_OF(lengths); i++) {
		if (kind->family == AF_UNIX && lengths[i] == 7)
			continue;
		SHOW(bind(fd, &address.any, lengths[i]));
		SHOW(connect(fd, &address.any, lengths[i]));
		SHOW(sendto(fd, "x", 1, MSG_NOSIGNAL, &address.any, lengths[i]));
	}
	SHOW(bind(fd, bad_pointer, address.length));
	SHOW(connect(fd, bad_pointer, address.length));
	SHOW(sendto(fd, "x", 1, 0, bad_pointer, address.length));
	SHOW(getsockname(fd, bad_pointer, &(socklen_t){16}));
	SHOW(getsockname(fd, &address.any, bad_pointer));
	SHOW(getsockname(fd, &address.any, &(socklen_t){-1}));
	SHOW(getpeername(new_client(server), bad_pointer, &(socklen_t){16}));
	SHOW(accept(server, &address.any, &(socklen_t){-1}));
	address = name_of(server);
	address.any.sa_family = AF_APPLETALK;
	SHOW(bind_to(fd, address));
	SHOW(connect_to(fd, address));
	SHOW(send_to(fd, "x", address));
}

CASE(sockets_with_bad_addresses)
{
	for_each_kind(give_bad_addresses);
}

static long send_with_control(int fd, size_t length, int level, int type, const void *data, size_t size)
{
	_Alignas(struct cmsghdr) char control[64] = "";
	memcpy(control, &(struct cmsghdr){length, level, type}, CMSG_LEN(0));
	memcpy(control + CMSG_LEN(0), data, size);
	return sendmsg(fd,
		       &(struct msghdr){.msg_iov = &(struct iovec){"x", 1},
					.msg_iovlen = 1,
					.msg_control = &control,
					.msg_controllen = CMSG_SPACE(size)},
		       0);
}

#define SEND_PART(fd, level, type, value) \
	send_with_control(fd, CMSG_LEN(sizeof(value)), level, type, &(value), sizeof(value))

static void give_bad_messages(const struct kind *kind)
{
	const int fd = new_client(new_server(kind)), closed = CLOSED_FD, zero = 0;
	struct iovec byte = {"x", 1};
	SHOW(sendmsg(fd, bad_pointer, 0));
	SHOW(recvmsg(fd, bad_pointer, MSG_DONTWAIT));
	SHOW(sendmmsg(fd, bad_pointer, 1, 0));
	SHOW(sendmmsg(fd, bad_pointer, 0, 0));
	SHOW(recvmmsg(fd, bad_pointer, 1, MSG_DONTWAIT, NULL));
	SHOW(sendmsg(fd, &(struct msghdr){.msg_iov = bad_pointer, .msg_iovlen = 1}, 0));
	SHOW(sendmsg(fd, &(struct msghdr){.msg_iov = &byte, .msg_iovlen = IOV_MAX + 1}, 0));
	SHOW(recvmsg(fd, &(struct msghdr){.msg_iov = &byte, .msg_iovlen = IOV_MAX + 1}, MSG_DONTWAIT));
	SHOW(sendmsg(fd, &(struct msghdr){.msg_iov = &(struct iovec){"x", -1}, .msg_iovlen = 1}, 0));
	SHOW(sendmsg(fd, &(struct msghdr){NULL, 0, &byte, 1, bad_pointer, 32, 0}, 0));
	SHOW(sendmsg(fd, &(struct msghdr){NULL, 0, &byte, 1, &byte, 1UL << 31, 0}, 0));
	SHOW(send_with_control(fd, 4, SOL_SOCKET, SCM_RIGHTS, &zero, sizeof(zero)));
	SHOW(send_with_control(fd, 99, SOL_SOCKET, SCM_RIGHTS, &zero, sizeof(zero)));
	SHOW(SEND_PART(fd, SOL_SOCKET, 9999, zero));
	SHOW(SEND_PART(fd, 9999, 1, zero));
	SHOW(SEND_PART(fd, SOL_SOCKET, SCM_RIGHTS, closed));
	SHOW(SEND_PART(fd, SOL_SOCKET, SCM_CREDENTIALS, zero));
	SHOW(SEND_PART(fd, IPPROTO_IP, IP_TTL, zero));
	SHOW(SEND_PART(fd, IPPROTO_IPV6, IPV6_HOPLIMIT, closed));
	const struct ucred claims[] = {{getpid(), getuid(), getgid()},
				       {getppid(), getuid(), getgid()},
				       {getpid(), OTHER_ID, getgid()}};
	for (size_t i = 0; i < COUNT_OF(claims); i++)
		SHOW(SEND_PART(fd, SOL_SOCKET, SCM_CREDENTIALS, claims[i]));
}

CASE(sockets_with_bad_messages)
{
	for_each_kind(give_bad_messages);
}

CASE(socket_calls_on_other_files)
{
	const int files[] = {CLOSED_FD, open_new_file("file", ""), MUST(open(".", O_RDONLY)),
			     MUST(open(".", O_PATH))};
	struct address address = ip_address("127.0.0.1", 0);
	struct mmsghdr batch = {0};
	for (size_t i = 0; i < COUNT_OF(files); i++) {
		const int fd = files[i];
		SHOW(bind_to(fd, address));
		SHOW(connect_to(fd, address));
		SHOW(listen(fd, 1));
		SHOW(accept(fd, NULL, NULL));
		SHOW(shutdown(fd, SHUT_RD));
		SHOW(getsockname(fd, &address.any, &address.length));
		SHOW(getpeername(fd, &address.any, &address.length));
		SHOW(get_option(fd, SOL_SOCKET, SO_TYPE));
		SHOW(set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1));
		SHOW(send_to(fd, "x", address));
		SHOW(sendmsg(fd, &batch.msg_hdr, 0));
		SHOW(sendmmsg(fd, &batch, 1, 0));
		SHOW(recvmsg(fd, &batch.msg_hdr, 0));
		SHOW(recvmmsg(fd, &batch, 1, 0, NULL));
	}
}

CASE(sockets_that_cannot_be_made)
{
	int pair[2];
	TRY(socket(-1, SOCK_STREAM, 0));
	TRY(socket(AF_UNSPEC, SOCK_STREAM, 0));
	TRY(socket(AF_INET, 0, 0));
	TRY(socket(AF_INET, SOCK_RDM, 0));
	TRY(socket(AF_INET, SOCK_RAW, 0));
	TRY(socket(AF_INET, SOCK_RAW, IPPROTO_ICMP));
	TRY(socket(AF_INET, SOCK_DGRAM, IPPROTO_TCP));
	TRY(socket(AF_UNIX, SOCK_RDM, 0));
	SHOW(socketpair(AF_INET, SOCK_STREAM, 0, pair));
	SHOW(socketpair(AF_UNIX, SOCK_STREAM, 2, pair));
	SHOW(socketpair(AF_UNIX, SOCK_STREAM, 0, bad_pointer));
	MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3}));
	for (size_t i = 0; i < COUNT_OF(kinds); i++)
		TRY(socket(kinds[i].family, kinds[i].type, 0));
	SHOW(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
}

CASE(unix_socket_paths_that_fail)
{
	make_file("file", "");
	MUST(symlink("loop", "loop"));
	MUST(mkdir("shut", 0));
	MUST(mkdir("fixed", 0555));
	const char *const paths[] = {"missing/s", "file/s", "loop/s", "shut/s", "fixed/s",
				     "file",      "loop",   ".",      "new/"};
	for (size_t i = 0; i < COUNT_OF(paths); i++) {
		heading(paths[i]);
		SHOW(bind_to(MUST(socket(AF_UNIX, SOCK_STREAM, 0)), unix_address(paths[i])));
		SHOW(connect_to(MUST(socket(AF_UNIX, SOCK_STREAM, 0)), unix_address(paths[i])));
		SHOW(send_to(MUST(socket(AF_UNIX, SOCK_DGRAM, 0)), "x", unix_address(paths[i])));
	}
	const int receiver = bound_socket(SOCK_DGRAM, unix_address("gone")), sender = new_client(receiver);
	MUST(close(receiver));
	SHOW(write(sender, "x", 1));
	SHOW(write(sender, "x", 1));
}

/* With a client or a datagram waiting, so that it would be reported if it stayed. */
static void close_in_epoll_set(const struct kind *kind)
{
	struct epoll_event event = {.events = EPOLLIN};
	const int set = MUST(epoll_create1(0)), server = new_server(kind);
	MUST(epoll_ctl(set, EPOLL_CTL_ADD, server, &event));
	const int client = new_client(server);
	SHOW(write(client, "x", 1));
	SHOW(epoll_wait(set, &event, 1, PATIENCE_MS));
	MUST(close(server));
	SHOW(epoll_wait(set, &event, 1, 0));
}

CASE(closed_sockets_leave_their_epoll_sets)
{
	for_each_kind(close_in_epoll_set);
}

static void wait_for_low_water(const struct kind *kind)
{
	char bytes[8];
	const int server = new_server(kind);
	SHOW(get_option(server, SOL_SOCKET, SO_RCVLOWAT));
	SHOW(set_option(server, SOL_SOCKET, SO_RCVLOWAT, 4));
	SHOW(set_option(server, SOL_SOCKET, SO_SNDLOWAT, 4));
	SHOW(get_option(server, SOL_SOCKET, SO_SNDLOWAT));
	const int client = new_client(server);
	MUST(kind->type == SOCK_DGRAM ? 0 : ready_events(server, PATIENCE_MS));
	const int receiver = kind->type == SOCK_DGRAM ? server : MUST(accept(server, NULL, NULL));
	SHOW(get_option(receiver, SOL_SOCKET, SO_RCVLOWAT));
	MUST(set_option(receiver, SOL_SOCKET, SO_RCVLOWAT, 4));
	MUST(write(client, "ab", 2));
	if (kind->type == SOCK_STREAM)
		SHOW(ready_events(receiver, 0) & POLLIN);
	MUST(write(client, "cde", 3));
	SHOW(await_events(receiver, POLLIN));
	SHOW(read(receiver, bytes, sizeof(bytes)));
}

CASE(sockets_have_low_water_marks)
{
	for_each_kind(wait_for_low_water);
}
