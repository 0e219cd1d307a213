#include "emulation/net/datagram_errors.h"

#include "emulation/net/calls/watch.h"

/* What an ICMP message has room to quote. */
#define QUOTED_V4_BYTES 520
#define QUOTED_V6_BYTES 1184
#define MAX_RETURNED_OF_SOCKET 256
#define MAX_RETURNED 4096

void datagram_post_error(struct socket *socket, int err)
{
	socket->error = err;
	socket->has_news_for_epoll = true;
	socket_wake(socket);
	if (socket->error || socket->returned)
		watch_for_error(socket);
}

static void keep(struct socket *socket, struct endpoint destination, const void *data, size_t size)
{
	if (socket->returned_count >= MAX_RETURNED_OF_SOCKET ||
	    socket->network->returned_count >= MAX_RETURNED)
		return;
	size = MIN(size, ip_is_v4(destination.ip) ? QUOTED_V4_BYTES : QUOTED_V6_BYTES);
	struct returned_datagram *returned = xalloc(sizeof(*returned) + size);
	*returned = (struct returned_datagram){destination, .size = size};
	memcpy(returned->data, data, size);
	DL_APPEND(socket->returned, returned);
	socket->returned_count++;
	socket->network->returned_count++;
}

void datagram_refused(struct socket *socket, struct endpoint destination, const void *data, size_t size)
{
	const bool is_connected = socket->state == SOCKET_CONNECTED;
	const bool keeps_errors = ip_is_v4(destination.ip)
					  ? socket_option(socket, IPPROTO_IP, IP_RECVERR)
					  : socket_option(socket, IPPROTO_IPV6, IPV6_RECVERR);
	if (is_connected ? !endpoint_equal(peer_endpoint(socket), destination) : !keeps_errors)
		return;
	if (keeps_errors)
		keep(socket, destination, data, size);
	datagram_post_error(socket, -ECONNREFUSED);
}

static struct returned_datagram *take_first(struct socket *socket)
{
	struct returned_datagram *returned = socket->returned;
	if (returned) {
		DL_DELETE(socket->returned, returned);
		socket->returned_count--;
		socket->network->returned_count--;
	}
	return returned;
}

struct returned_datagram *datagram_take_returned(struct socket *socket)
{
	struct returned_datagram *returned = take_first(socket);
	if (returned)
		socket->error = socket->returned ? -ECONNREFUSED : 0;
	return returned;
}

void datagram_drop_returned(struct socket *socket)
{
	while (socket->returned)
		free(take_first(socket));
}

bool datagram_has_error(const struct socket *socket)
{
	return socket->queue && socket_is_inet(socket) && (socket->error || socket->returned);
}
