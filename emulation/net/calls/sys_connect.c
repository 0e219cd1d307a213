/* bind, connect, shutdown, and the calls that tell a socket's addresses. */
#include <linux/netlink.h>

#include "emulation/core/handlers.h"
#include "emulation/net/calls/watch.h"
#include "emulation/net/datagram.h"
#include "emulation/net/interfaces.h"
#include "emulation/net/listener.h"
#include "emulation/net/netlink.h"
#include "emulation/net/outside/relay.h"
#include "emulation/net/stand_in.h"
#include "emulation/net/tcp.h"
#include "emulation/net/unix_names.h"

static int read_argument(const struct call *call, struct socket_address *address)
{
	return read_address(call, call->args[1], arg_int(call, 2), address);
}

static int bind_inet(struct socket *socket, struct socket_address *address)
{
	struct endpoint endpoint;
	if (socket->family == AF_INET && address->any.sa_family == AF_UNSPEC && !address->v4.sin_addr.s_addr)
		address->any.sa_family = AF_INET;
	int err = endpoint_for_socket(socket, address, &endpoint);
	if (err)
		return err;
	struct ip ip = endpoint.ip;
	if (ip_is_v4(ip) && socket->family == AF_INET6 && socket_option(socket, IPPROTO_IPV6, IPV6_V6ONLY))
		return -EINVAL;
	if (!ip_is_any(ip) && !is_guest_address(ip) && !ip_is_multicast(ip) && !is_broadcast_address(ip) &&
	    !socket_option(socket, IPPROTO_IP, IP_FREEBIND))
		return -EADDRNOTAVAIL;
	err = local_endpoint(socket).port ? -EINVAL : socket_bind_port(socket, endpoint);
	if (!err && socket->queue)
		socket->queue->keeps_port = endpoint.port;
	return err;
}

struct verdict sys_bind(struct call *call)
{
	struct socket *socket;
	struct socket_address address;
	int err = socket_of_call(call, &socket) ?: read_argument(call, &address);
	if (err)
		return reply_error(err);
	if (socket->family == AF_NETLINK)
		return reply_error(netlink_bind(socket, &address));
	err = socket->family == AF_UNIX ? unix_bind(call, socket, &address) : bind_inet(socket, &address);
	watch_first_use(call, socket);
	return reply_error(err);
}

static void become_connected(struct socket *socket)
{
	socket->state = SOCKET_CONNECTED;
	socket->has_dialled = true;
	close_fd(&socket->copy);
}

static int join(const struct call *call, struct socket *socket, struct socket *server,
		struct introduction introduction)
{
	introduction.peer_credentials = credentials_of(call);
	int err = listener_enter(server, socket->copy, &introduction);
	if (err)
		return err;
	socket->peer_credentials = listener_credentials(server);
	become_connected(socket);
	socket_wake(server);
	return 0;
}

/* Relayed, so that the guest holds no connection of the host's, and no descriptor can pass either way. */
static int connect_to_host_socket(struct socket *socket, int handle)
{
	AUTO_CLOSE int host_end =
		socket->type == SOCK_STREAM ? unix_connect_host(socket, handle) : -EPROTOTYPE;
	int guest_end = host_end < 0 ? host_end : stand_in_attach(socket->network, socket->copy);
	if (guest_end < 0)
		return guest_end;
	relay_start(socket->network, guest_end, take_fd(&host_end), NULL, relay_new_id(socket->network));
	socket->peer_credentials =
		(struct ucred){0, socket->network->sandbox->uid, socket->network->sandbox->gid};
	become_connected(socket);
	return 0;
}

static int connect_unix(const struct call *call, struct socket *socket)
{
	struct socket_address address;
	struct unix_target target;
	struct socket *server;
	int err = read_argument(call, &address) ?: unix_resolve(call, socket, &address, &target);
	if (err)
		return err;
	if (target.host_handle < 0) {
		err = unix_find(socket, &target, &server);
		if (err || !server->listener)
			return err ?: -ECONNREFUSED;
	}
	if (socket->state != SOCKET_FRESH)
		return socket->state == SOCKET_CONNECTED ? -EISCONN : -EINVAL;
	if (target.host_handle >= 0) {
		socket->peer = address;
		socket->peer.length = unix_path_length(&address);
		return connect_to_host_socket(socket, target.host_handle);
	}
	socket->peer = server->local;
	return join(call, socket, server,
		    (struct introduction){.local = server->local, .peer = socket->local});
}

static struct verdict try_connect_unix(const struct call *call, struct socket *socket)
{
	return reply_error(connect_unix(call, socket));
}

struct verdict sys_connect(struct call *call)
{
	struct socket *socket;
	struct socket_address address;
	int err = socket_of_call(call, &socket);
	if (!err && socket->family == AF_UNIX && socket->type != SOCK_DGRAM)
		return socket_try(call, socket,
				  (struct wait_terms){.attempt = try_connect_unix,
						      .timeout_option = SO_SNDTIMEO,
						      .timeout_error = -EAGAIN,
						      .polls = true});
	err = err ?: read_argument(call, &address);
	if (err || address.length < sizeof(sa_family_t))
		return reply_error(err ?: -EINVAL);
	if (socket->type == SOCK_STREAM)
		return tcp_connect(call, socket, &address);
	err = socket->queue ? datagram_connect(call, socket, &address) : -EISCONN;
	watch_first_use(call, socket);
	return reply_error(err);
}

static int shut_down_unconnected(struct socket *socket, int how)
{
	if (socket->listener && how != SHUT_WR) {
		shutdown(socket->copy, SHUT_RDWR);
		listener_close(socket);
		socket->state = socket_is_tcp(socket) ? SOCKET_FRESH : SOCKET_SPENT;
		if (socket->state == SOCKET_SPENT)
			close_fd(&socket->copy);
		socket_wake(socket);
		return 0;
	}
	return 0;
}

struct verdict sys_shutdown(struct call *call)
{
	struct socket *socket;
	int how = arg_int(call, 1), err = socket_of_call(call, &socket);
	if (err || how < SHUT_RD || how > SHUT_RDWR)
		return reply_error(err ?: -EINVAL);
	if (socket->family == AF_NETLINK)
		return reply_error(-EOPNOTSUPP);
	if (socket->queue) {
		datagram_queue_flush(socket);
		socket->queue->is_closed_for_sending |= how != SHUT_RD;
		shutdown(socket->copy, how);
		socket_wake(socket);
		return reply_error(
			socket->state == SOCKET_CONNECTED || socket->family == AF_UNIX ? 0 : -ENOTCONN);
	}
	/* On whatever socket it lands, shutdown only takes away. */
	if (socket->state == SOCKET_CONNECTED || (socket_is_tcp(socket) && !socket->listener))
		return reply_continue_at_once();
	return reply_error(shut_down_unconnected(socket, how));
}

struct verdict sys_getsockname(struct call *call)
{
	struct socket *socket;
	int err = socket_of_call(call, &socket);
	return reply_error(err ?: write_address(call, call->args[1], call->args[2], &socket->local));
}

struct verdict sys_getpeername(struct call *call)
{
	struct socket *socket;
	int err = socket_of_call(call, &socket);
	if (!err && socket_is_tcp(socket))
		return tcp_getpeername(call, socket);
	if (!err && socket->state != SOCKET_CONNECTED && socket->family != AF_NETLINK)
		err = -ENOTCONN;
	return reply_error(err ?: write_address(call, call->args[1], call->args[2], &socket->peer));
}
