/* What the other end of a TCP connection sees once one has gone. */
#include "sockets.h"

#include <sys/uio.h>

static int socket_with_closed_peer(void)
{
	struct connection connection = new_connection(ip_address("127.0.0.1", 0));
	close(connection.server);
	await_events(connection.client, POLLIN);
	return connection.client;
}

static void show_next_write(int fd)
{
	await_events(fd, POLLHUP);
	SHOW(signals_counted);
	SHOW(write(fd, "more", 4));
	SHOW(signals_counted);
}

CASE(tcp_takes_one_write_after_the_peer_has_closed)
{
	struct iovec parts[] = {{"good", 4}, {"bye", 3}};
	handle_signal(SIGPIPE, count_signal, 0);
	int fd = socket_with_closed_peer();
	SHOW(write(fd, "", 0));
	SHOW(write(fd, "bye", 3));
	show_next_write(fd);
	SHOW(send(fd = socket_with_closed_peer(), "bye", 3, 0));
	show_next_write(fd);
	SHOW(writev(fd = socket_with_closed_peer(), parts, 2));
	show_next_write(fd);
	SHOW(sendmsg(fd = socket_with_closed_peer(), &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0));
	show_next_write(fd);
	handle_signal(SIGPIPE, SIG_DFL, 0);
	SHOW(write(socket_with_closed_peer(), "bye", 3));
	handle_signal(SIGPIPE, SIG_IGN, 0);
	SHOW(write(socket_with_closed_peer(), "bye", 3));
}

CASE(other_first_writes_fail_at_once)
{
	handle_signal(SIGPIPE, count_signal, 0);
	struct connection connection = new_connection(ip_address("127.0.0.1", 0));
	MUST(shutdown(connection.client, SHUT_WR));
	SHOW(write(connection.client, "bye", 3));
	connection = new_connection(unix_address("socket"));
	close(connection.server);
	SHOW(write(connection.client, "bye", 3));
	SHOW(signals_counted);
}
