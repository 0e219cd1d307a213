/* TCP over loopback. */
#include "sockets.h"

#include <sys/sendfile.h>

#define LOOPBACK ip_address("127.0.0.1", 0)

static int tcp_socket(int flags)
{
	return MUST(socket(AF_INET, SOCK_STREAM | flags, 0));
}

/* Bound, so that nobody else can listen there, but not listening. */
static struct address closed_port(void)
{
	return name_of(bound_socket(SOCK_STREAM, LOOPBACK));
}

CASE(socket_kinds)
{
	TRY(socket(AF_INET, SOCK_STREAM, IPPROTO_TCP));
	TRY(socket(AF_INET, SOCK_STREAM, IPPROTO_UDP));
	TRY(socket(AF_INET6, SOCK_DGRAM, IPPROTO_TCP));
	TRY(socket(AF_INET, SOCK_RAW, IPPROTO_ICMP));
	TRY(socket(AF_PACKET, SOCK_RAW, 0));
	TRY(socket(AF_INET, SOCK_STREAM | 0x100, 0));
	TRY(socket(AF_UNIX, SOCK_STREAM, 7));
	TRY(socket(AF_UNIX, SOCK_RDM, 0));
	TRY(socket(1000, SOCK_STREAM, 0));
	int fd = tcp_socket(SOCK_NONBLOCK | SOCK_CLOEXEC);
	SHOW(fcntl(fd, F_GETFD));
	SHOW_OCTAL(fcntl(fd, F_GETFL));
	SHOW_TEXT(describe_fd(fd));
	SHOW(get_option(fd, SOL_SOCKET, SO_DOMAIN));
	SHOW(get_option(fd, SOL_SOCKET, SO_PROTOCOL));
	SHOW_TEXT(address_text(name_of(fd)));
	SHOW_TEXT(address_text(peer_of(fd)));
	SHOW_HEX(ready_events(fd, 0));
	SHOW(shutdown(fd, SHUT_RDWR));
	SHOW(accept(fd, NULL, NULL));
	SHOW(listen(CLOSED_FD, 1));
	SHOW(listen(open_new_file("f", ""), 1));
}

static void show_addresses(const char *bound, const char *dialled)
{
	heading(format("%s from %s", bound, dialled));
	int listener = new_listener(ip_address(bound, 0));
	struct address target = ip_address(dialled, port_of(name_of(listener)));
	int client = MUST(socket(target.any.sa_family, SOCK_STREAM, 0));
	if (SHOW(connect_to(client, target)) < 0)
		return;
	struct address seen = {.length = sizeof(seen.storage)};
	int server = MUST(accept(listener, &seen.any, &seen.length));
	SHOW_TEXT(address_text(name_of(client)));
	SHOW_TEXT(address_text(peer_of(client)));
	SHOW_TEXT(address_text(name_of(server)));
	SHOW_TEXT(address_text(seen));
	CHECK(same_address(seen, peer_of(server)));
	CHECK(port_of(seen) == port_of(name_of(client)));
	CHECK(port_of(name_of(server)) == port_of(target));
	SHOW(connect_to(client, target));
}

CASE(tcp_addresses)
{
	show_addresses("127.0.0.1", "127.0.0.1");
	show_addresses("0.0.0.0", "127.0.0.9");
	show_addresses("0.0.0.0", "0.0.0.0");
	show_addresses("127.0.0.1", "127.0.0.2");
	show_addresses("::1", "::1");
	show_addresses("::", "127.0.0.1");
	show_addresses("::", "::");
	show_addresses("127.0.0.1", "::ffff:127.0.0.1");
}

CASE(tcp_bad_addresses)
{
	int fd = tcp_socket(0);
	struct address address = LOOPBACK;
	SHOW(bind(fd, &address.any, 3));
	SHOW(bind(fd, &address.any, 1000));
	SHOW(bind(fd, bad_pointer, address.length));
	SHOW(bind_to(fd, ip_address("::1", 0)));
	SHOW(bind_to(fd, ip_address("192.0.2.199", 0)));
	SHOW(connect_to(fd, ip_address("::1", 1)));
	SHOW(connect(fd, &address.any, 4));
	SHOW(bind_to(fd, address));
	SHOW(bind_to(fd, address));
	socklen_t length = 2;
	address = (struct address){.storage = {0}};
	SHOW(getsockname(fd, &address.any, &length));
	SHOW(length);
	CHECK(address.any.sa_family == AF_INET && port_of(address) == 0);
	SHOW(getsockname(fd, &address.any, &(socklen_t){-1}));
	SHOW(getsockname(fd, bad_pointer, &length));
}

static int bind_with(int option, struct address address)
{
	int fd = MUST(socket(address.any.sa_family, SOCK_STREAM, 0));
	MUST(set_option(fd, option == IPV6_V6ONLY ? IPPROTO_IPV6 : SOL_SOCKET, option, 1));
	if (bind_to(fd, address) == 0)
		return fd;
	int error = errno;
	close(fd);
	errno = error;
	return -1;
}

CASE(tcp_ports_are_exclusive)
{
	int first = bind_with(SO_REUSEADDR, LOOPBACK), port = port_of(name_of(first));
	TRY(bind_with(SO_KEEPALIVE, name_of(first)));
	TRY(bind_with(SO_KEEPALIVE, ip_address("0.0.0.0", port)));
	TRY(bind_with(SO_KEEPALIVE, ip_address("::", port)));
	TRY(bind_with(IPV6_V6ONLY, ip_address("::", port)));
	TRY(bind_with(SO_KEEPALIVE, ip_address("127.0.0.2", port)));
	int second = TRY(bind_with(SO_REUSEADDR, name_of(first)));
	SHOW(listen(first, 1));
	SHOW(listen(second, 1));
	TRY(bind_with(SO_REUSEADDR, name_of(first)));
}

CASE(tcp_port_is_free_once_closed)
{
	int fd = bound_socket(SOCK_STREAM, LOOPBACK), copy = dup(fd);
	struct address address = name_of(fd);
	MUST(close(fd));
	SHOW(bind_to(tcp_socket(0), address));
	MUST(close(copy));
	int listener = new_listener(address);
	MUST(close(listener));
	SHOW(connect_to(tcp_socket(0), address));
	SHOW(bind_to(tcp_socket(0), address));
}

CASE(tcp_reuseport_shares_the_clients)
{
	int first = bind_with(SO_REUSEPORT, LOOPBACK), second = bind_with(SO_REUSEPORT, name_of(first));
	MUST(listen(first, 100));
	MUST(listen(second, 100));
	for (int i = 0; i < 40; i++)
		new_client(first);
	SHOW_HEX(await_events(first, POLLIN));
	SHOW_HEX(await_events(second, POLLIN));
}

CASE(tcp_data_and_half_close)
{
	char buffer[8];
	struct connection pair = new_connection(LOOPBACK);
	SHOW_HEX(ready_events(pair.client, 0));
	SHOW(write(pair.client, "one", 3));
	SHOW(sendmsg(pair.client, &(struct msghdr){.msg_iov = &(struct iovec){"two", 3}, .msg_iovlen = 1},
		     0));
	SHOW(sendfile(pair.client, open_new_file("f", "!!"), NULL, 2));
	SHOW(recv(pair.server, buffer, 8, MSG_WAITALL));
	SHOW(recv(pair.server, buffer, 8, MSG_DONTWAIT));
	SHOW(shutdown(pair.client, 9));
	SHOW(shutdown(pair.client, SHUT_WR));
	SHOW_HEX(await_events(pair.server, POLLRDHUP));
	SHOW_TEXT(read_text(pair.server));
	SHOW(send(pair.client, "x", 1, MSG_NOSIGNAL));
	SHOW(write(pair.server, "back", 4));
	SHOW_TEXT(read_text(pair.client));
	MUST(close(pair.server));
	SHOW_HEX(await_events(pair.client, POLLRDHUP));
}

CASE(tcp_close_on_unread_data_resets)
{
	struct connection pair = new_connection(LOOPBACK);
	MUST(write(pair.client, "unread", 6));
	await_events(pair.server, POLLIN);
	MUST(close(pair.server));
	SHOW_HEX(await_events(pair.client, POLLRDHUP));
	SHOW_TEXT(address_text(peer_of(pair.client)));
	SHOW(get_option(pair.client, SOL_SOCKET, SO_ERROR));
	SHOW(get_option(pair.client, SOL_SOCKET, SO_ERROR));
}

CASE(tcp_nonblocking_connect)
{
	int listener = new_listener(LOOPBACK), fd = tcp_socket(SOCK_NONBLOCK);
	SHOW(connect_to(fd, name_of(listener)));
	SHOW_HEX(await_events(fd, POLLOUT));
	SHOW(get_option(fd, SOL_SOCKET, SO_ERROR));
	SHOW(connect_to(fd, name_of(listener)));
	SHOW(connect_to(fd, name_of(listener)));
}

CASE(tcp_refusal_and_retry)
{
	int listener = new_listener(LOOPBACK), fd = tcp_socket(0);
	SHOW(connect_to(fd, closed_port()));
	SHOW(connect_to(fd, name_of(listener)));

	fd = tcp_socket(SOCK_NONBLOCK | SOCK_CLOEXEC);
	SHOW(connect_to(fd, closed_port()));
	SHOW_HEX(await_events(fd, POLLOUT));
	SHOW_TEXT(address_text(peer_of(fd)));
	SHOW(get_option(fd, SOL_SOCKET, SO_ERROR));
	SHOW(get_option(fd, SOL_SOCKET, SO_ERROR));
	SHOW(connect_to(fd, name_of(listener)));
	SHOW(connect_to(fd, name_of(listener)));
	SHOW_HEX(await_events(fd, POLLOUT));
	SHOW(fcntl(fd, F_GETFD));
	CHECK(same_address(peer_of(fd), name_of(listener)));

	fd = tcp_socket(SOCK_NONBLOCK);
	SHOW(connect_to(fd, closed_port()));
	await_events(fd, POLLOUT);
	SHOW(connect_to(fd, closed_port()));
}

CASE(tcp_retry_keeps_the_descriptor_in_its_copies)
{
	char byte;
	int listener = new_listener(LOOPBACK), fd = tcp_socket(SOCK_NONBLOCK), copy = dup(fd);
	SHOW(read(fd, &byte, 1));
	SHOW(send(fd, "x", 1, MSG_NOSIGNAL));
	SHOW(connect_to(fd, closed_port()));
	SHOW_HEX(await_events(copy, POLLOUT));
	SHOW(read(fd, &byte, 1));
	SHOW(listen(fd, 1));
	SHOW(connect_to(fd, name_of(listener)));
	SHOW(connect_to(fd, name_of(listener)));
	SHOW_HEX(await_events(copy, POLLOUT));
	SHOW(write(copy, "x", 1));
	TRY(dup(0));
}

static int next_edge(int epoll, int timeout_ms)
{
	struct epoll_event event;
	return MUST(epoll_wait(epoll, &event, 1, timeout_ms)) ? (int)event.events : 0;
}

static int watch_edges(int fd)
{
	int epoll = MUST(epoll_create1(0));
	MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, fd,
		       &(struct epoll_event){.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET}));
	return epoll;
}

CASE(tcp_edges_on_sockets_registered_early)
{
	int listener = bound_socket(SOCK_STREAM | SOCK_NONBLOCK, LOOPBACK),
	    client = tcp_socket(SOCK_NONBLOCK);
	int listener_edges = watch_edges(listener), client_edges = watch_edges(client);
	SHOW_HEX(next_edge(listener_edges, 0));
	SHOW_HEX(next_edge(client_edges, 0));
	MUST(listen(listener, 8));
	SHOW(accept(listener, NULL, NULL));
	SHOW(connect_to(client, name_of(listener)));
	SHOW_HEX(next_edge(client_edges, PATIENCE_MS));
	SHOW_HEX(next_edge(client_edges, 0));
	SHOW_HEX(next_edge(listener_edges, PATIENCE_MS) & EPOLLIN);
	new_client(listener);
	SHOW_HEX(next_edge(listener_edges, PATIENCE_MS) & EPOLLIN);
	int server = MUST(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
	SHOW_OCTAL(fcntl(server, F_GETFL));
	SHOW(fcntl(server, F_GETFD));
	SHOW_OCTAL(fcntl(MUST(accept(listener, NULL, NULL)), F_GETFL));
	SHOW_HEX(ready_events(listener, 0) & POLLIN);
	MUST(write(server, "x", 1));
	SHOW_HEX(next_edge(client_edges, PATIENCE_MS));
}

CASE(tcp_listener_polls_as_one)
{
	int listener = new_listener(LOOPBACK);
	SHOW_HEX(ready_events(listener, 0));
	SHOW(get_option(listener, SOL_SOCKET, SO_ACCEPTCONN));
	SHOW(connect_to(listener, name_of(listener)));
	SHOW(listen(new_client(listener), 1));
	SHOW_HEX(await_events(listener, POLLIN));
	SHOW(accept4(listener, NULL, NULL, 1));
	int unbound = tcp_socket(0);
	SHOW(listen(unbound, 1));
	CHECK(port_of(name_of(unbound)) != 0);
}

CASE(tcp_sockets_are_shared_by_fork_and_dup)
{
	int listener = new_listener(LOOPBACK), client = tcp_socket(0), copy = dup(client);
	struct address address = name_of(listener);
	pid_t child = start_child();
	if (child == 0) {
		int moved = dup(listener);
		MUST(close(listener));
		int server = MUST(accept(moved, NULL, NULL));
		MUST(write(server, "from the child", 14));
		finish();
	}
	MUST(close(listener));
	SHOW(connect_to(client, address));
	MUST(close(client));
	CHECK(same_address(peer_of(copy), address));
	SHOW_TEXT(read_text(copy));
	SHOW_TEXT(wait_for(child));
	SHOW(connect_to(tcp_socket(0), address));
}

CASE(tcp_sockets_keep_their_addresses_in_a_message)
{
	int channel[2], listener = new_listener(LOOPBACK);
	struct address address = name_of(listener);
	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, channel));
	MUST(send_descriptor(channel[0], listener, NULL));
	MUST(close(listener));
	for (int i = 0; i < 400; i++)
		MUST(close(tcp_socket(0)));
	SHOW(connect_to(tcp_socket(0), address));
	listener = receive_descriptor(channel[1], 0);
	CHECK(same_address(name_of(listener), address));
	TRY(accept(listener, NULL, NULL));
}

CASE(tcp_waiting_clients_are_dropped_with_the_listener)
{
	int listener = new_listener(LOOPBACK), client = new_client(listener);
	MUST(write(client, "hello", 5));
	MUST(close(listener));
	SHOW_TEXT(read_text(client));
}

static void *shut_down_soon(void *listener)
{
	sleep_ms(30);
	MUST(shutdown(*(int *)listener, SHUT_RDWR));
	return NULL;
}

CASE(tcp_blocked_accept_is_woken)
{
	int listener = new_listener(LOOPBACK);
	handle_signal(SIGALRM, count_signal, 0);
	repeat_alarm(20000);
	SHOW(accept(listener, NULL, NULL));
	handle_signal(SIGALRM, count_signal, SA_RESTART);
	pthread_t thread = start_thread(shut_down_soon, &listener);
	SHOW(accept(listener, NULL, NULL));
	repeat_alarm(0);
	pthread_join(thread, NULL);

	listener = new_listener(LOOPBACK);
	MUST(setsockopt(listener, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 20000},
			sizeof(struct timeval)));
	SHOW(accept(listener, NULL, NULL));
}

CASE(tcp_accept_with_no_free_descriptor_keeps_the_client)
{
	int listener = new_listener(LOOPBACK), client = new_client(listener), spare = MUST(dup(0));
	new_client(listener);
	MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, 32}));
	while (dup(0) >= 0)
		;
	SHOW(accept(listener, NULL, NULL));
	SHOW(accept(listener, NULL, NULL));
	SHOW(socket(AF_INET, SOCK_STREAM, 0));
	for (int i = 0; i < 2; i++) {
		SHOW_HEX(ready_events(listener, 0));
		MUST(close(spare));
		spare = MUST(accept(listener, NULL, NULL));
		SHOW(same_address(peer_of(spare), name_of(client)));
	}
	SHOW_HEX(ready_events(listener, 0));
}

CASE(tcp_options)
{
	static const int flags[][2] = {{SOL_SOCKET, SO_REUSEADDR},
				       {SOL_SOCKET, SO_KEEPALIVE},
				       {SOL_SOCKET, SO_OOBINLINE},
				       {IPPROTO_TCP, TCP_NODELAY}};
	int listener = new_listener(LOOPBACK);
	for (size_t i = 0; i < COUNT_OF(flags); i++) {
		SHOW(get_option(listener, flags[i][0], flags[i][1]));
		SHOW(set_option(listener, flags[i][0], flags[i][1], 7));
	}
	SHOW(set_option(listener, IPPROTO_TCP, TCP_KEEPIDLE, 0));
	SHOW(set_option(listener, IPPROTO_TCP, TCP_KEEPIDLE, 15));
	SHOW(set_option(listener, IPPROTO_TCP, 9999, 1));
	SHOW(set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 1));
	SHOW(set_option(listener, SOL_SOCKET, SO_TYPE, 1));
	SHOW(set_option(listener, SOL_SOCKET, SO_SNDBUFFORCE, 1));
	SHOW(setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, "", 1));
	SHOW(setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, bad_pointer, 4));
	new_client(listener);
	int server = MUST(accept(listener, NULL, NULL));
	heading("inherited");
	for (size_t i = 0; i < COUNT_OF(flags); i++)
		SHOW(get_option(server, flags[i][0], flags[i][1]));
	SHOW(get_option(server, IPPROTO_TCP, TCP_KEEPIDLE));
	SHOW(get_option(server, SOL_SOCKET, SO_ACCEPTCONN));
	SHOW(get_option(server, IPPROTO_TCP, TCP_INFO) & 0xff);
	SHOW(get_option(server, SOL_SOCKET, SO_PEERCRED));
	SHOW(set_option(bound_socket(SOCK_STREAM, ip_address("::1", 0)), IPPROTO_IPV6, IPV6_V6ONLY, 1));
}

CASE(tcp_ignores_addresses_on_a_connection)
{
	struct connection pair = new_connection(LOOPBACK);
	struct address source;
	SHOW(send_to(pair.server, "one", closed_port()));
	SHOW_TEXT(receive_from(pair.client, 0, &source));
	SHOW(source.length);
	SHOW(write(pair.server, "two", 3));
	struct msghdr message = {
		&source, sizeof(source.storage), &(struct iovec){(char[8]){0}, 8}, 1, NULL, 0, 0};
	SHOW(recvmsg(pair.client, &message, 0));
	SHOW(message.msg_namelen);
}

static void *connect_after_a_while(void *listener)
{
	sleep_ms(500);
	new_client(*(int *)listener);
	return NULL;
}

CASE(tcp_long_wait_in_accept)
{
	int listener = new_listener(LOOPBACK);
	handle_signal(SIGALRM, count_signal, 0);
	repeat_alarm(200000);
	SHOW(accept(listener, NULL, NULL));
	handle_signal(SIGALRM, count_signal, SA_RESTART);
	pthread_t thread = start_thread(connect_after_a_while, &listener);
	struct address peer = {.length = sizeof(peer.storage)};
	TRY(accept(listener, &peer.any, &peer.length));
	SHOW_TEXT(address_text(peer));
	pthread_join(thread, NULL);
}

CASE(tcp_addressed_calls_run_once_under_signals)
{
	struct connection pair = new_connection(LOOPBACK);
	struct address source, elsewhere = closed_port();
	int echoed = 0;
	handle_signal(SIGALRM, count_signal, SA_RESTART);
	repeat_alarm(1000);
	for (int i = 0; i < 500; i++) {
		MUST(send_to(pair.server, format("%d", i), elsewhere));
		echoed +=
			strcmp(receive_from(pair.client, 0, &source), format("%d", i)) == 0 && !source.length;
	}
	SHOW(echoed);
}
