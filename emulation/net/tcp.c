#include "emulation/net/tcp.h"

#include <netinet/tcp.h>
#include <poll.h>

#include "emulation/net/bindings.h"
#include "emulation/net/calls/fetch.h"
#include "emulation/net/dns/service.h"
#include "emulation/net/interfaces.h"
#include "emulation/net/listener.h"
#include "emulation/net/loopback.h"
#include "emulation/net/outside/egress.h"
#include "emulation/net/outside/outbound.h"
#include "emulation/net/outside/relay.h"

/* Only one that does not end at once has this. */
struct handshake {
	struct socket *socket;
	struct io_op writable;
};

void tcp_stop_connecting(struct socket *socket)
{
	outbound_cancel(socket);
	if (socket->handshake)
		reactor_cancel(socket->network->reactor, &socket->handshake->writable);
	free(TAKE(socket->handshake));
}

static void note_outcome(struct socket *socket)
{
	int state = loopback_state(socket->copy);
	if (state == TCP_SYN_SENT || state == TCP_SYN_RECV)
		return;
	tcp_stop_connecting(socket);
	socket->state = state == TCP_CLOSE ? SOCKET_SPENT : SOCKET_CONNECTED;
	if (socket->state == SOCKET_CONNECTED)
		close_fd(&socket->copy);
}

static void on_writable(struct io_op *op, int events UNUSED)
{
	tcp_settle(CONTAINER_OF(op, struct handshake, writable)->socket);
}

static void watch_handshake(struct socket *socket)
{
	if (!socket->handshake) {
		socket->handshake = NEW(struct handshake);
		*socket->handshake = (struct handshake){
			socket,
			{.kind = IO_POLL, .fd = socket->copy, .events = POLLOUT, .done = on_writable}};
	}
	if (socket->handshake->writable.state == IO_IDLE)
		reactor_start(socket->network->reactor, &socket->handshake->writable);
}

/* A copy of a failed socket would go on waking the epoll sets that the guest closed it in. */
static void watch_or_let_go(struct socket *socket)
{
	if (socket->state == SOCKET_CONNECTING)
		watch_handshake(socket);
	else if (socket->state == SOCKET_SPENT)
		close_fd(&socket->copy);
}

void tcp_settle(struct socket *socket)
{
	if (socket->state != SOCKET_CONNECTING)
		return;
	note_outcome(socket);
	socket_wake(socket);
	watch_or_let_go(socket);
}

void tcp_fail(struct socket *socket, int err)
{
	socket->error = err;
	/* The first ends the handshake, with ECONNRESET. The second makes it poll as after a refusal. */
	shutdown(socket->copy, SHUT_RDWR);
	shutdown(socket->copy, SHUT_RDWR);
	tcp_settle(socket);
}

int tcp_explain_error(struct socket *socket, int err)
{
	int cause = socket_take_error(socket);
	return err == -ECONNRESET && cause ? cause : err;
}

static int connect_to_name_server(const struct call *call, struct socket *socket)
{
	struct held_connection held;
	int err = loopback_hold(socket->network, socket->copy, &held);
	if (err)
		return err;
	int far_end = loopback_join(socket->network, socket->copy, socket->host_address, &held);
	if (far_end >= 0)
		dns_serve_stream(socket->network, far_end, call->task->process->pid);
	else
		tcp_fail(socket, far_end);
	socket->peer_host_address = held.far_address;
	close(held.gate);
	return 0;
}

static int connect_within(const struct call *call, struct socket *socket, struct endpoint source,
			  struct endpoint destination)
{
	struct network *network = socket->network;
	struct socket *server = socket_at_endpoint(network, SOCK_STREAM, destination, source);
	if (!server && egress_leads_to_host(network, SOCK_STREAM, destination))
		return outbound_start(call, socket, destination);
	if (!server)
		return loopback_connect(socket->copy, LOOPBACK_CLOSED_ADDRESS);
	struct introduction introduction = {
		.local = address_from_endpoint(destination, server->family),
		.peer = address_from_endpoint(source, server->family),
		.host_address = socket->host_address,
	};
	int err = listener_enter(server, socket->copy, &introduction);
	if (err)
		return err == -EAGAIN ? loopback_connect(socket->copy, LOOPBACK_CLOSED_ADDRESS) : err;
	socket->peer_host_address = server->host_address;
	/* First, since whoever accepts may end the connection at once. */
	note_outcome(socket);
	socket_wake(server);
	return 0;
}

/* After an error the socket is still fresh. */
static int begin(const struct call *call, struct socket *socket, struct endpoint destination)
{
	int err = socket_ensure_port(socket)
			  ?: loopback_bind(socket->network, socket->copy, &socket->host_address);
	if (err)
		return err;
	struct endpoint source = source_endpoint(socket, destination.ip);
	socket->peer = address_from_endpoint(destination, socket->family);
	socket->state = SOCKET_CONNECTING;
	if (is_name_server(destination))
		err = connect_to_name_server(call, socket);
	else if (is_guest_address(destination.ip))
		err = connect_within(call, socket, source, destination);
	else
		err = outbound_start(call, socket, destination);
	if (err) {
		socket->state = SOCKET_FRESH;
		return err;
	}
	socket->local = address_from_endpoint(source, socket->family);
	socket->owes_connect_result = true;
	if (socket->state == SOCKET_CONNECTING)
		note_outcome(socket);
	return 0;
}

/* As on Linux, the call that reports a failure leaves the socket ready for another try. */
static int take_failure(struct socket *socket)
{
	int error = 0;
	getsockopt(socket->copy, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)});
	if (loopback_disconnect(socket->copy) == 0)
		socket->state = SOCKET_FRESH;
	return tcp_explain_error(socket, -error);
}

static struct verdict try_finish(UNUSED const struct call *call, struct socket *socket)
{
	if (socket->state == SOCKET_CONNECTING)
		return reply_error(-EAGAIN);
	socket->owes_connect_result = false;
	if (socket->state == SOCKET_CONNECTED)
		return reply_result(0);
	return reply_error((socket->state == SOCKET_SPENT ? take_failure(socket) : 0) ?: -ECONNABORTED);
}

static struct verdict await(struct call *call, struct socket *socket, int if_impatient)
{
	/* It failed before this call could wait for it. */
	if (socket->state == SOCKET_SPENT && socket->copy < 0)
		return socket_fetch_copy(call, socket);
	return socket_try(call, socket,
			  (struct wait_terms){.attempt = try_finish,
					      .timeout_option = SO_SNDTIMEO,
					      .timeout_error = if_impatient});
}

/* One that was accepted shares its real address with the listener, and must never connect from it. */
static struct verdict disconnect(struct call *call, struct socket *socket)
{
	if (socket->state != SOCKET_FRESH && !socket->binding)
		return reply_error(-EOPNOTSUPP);
	if (socket->copy < 0)
		return socket_fetch_copy(call, socket);
	listener_close(socket);
	tcp_stop_connecting(socket);
	const int err = loopback_disconnect(socket->copy);
	if (err)
		return reply_error(err);
	relay_note_close(socket->network, socket->relay_id);
	socket->relay_id = 0;
	socket->state = SOCKET_FRESH;
	socket->owes_connect_result = false;
	socket_wake(socket);
	return reply_result(0);
}

struct verdict tcp_connect(struct call *call, struct socket *socket, const struct socket_address *address)
{
	tcp_settle(socket);
	if (address->any.sa_family == AF_UNSPEC)
		return disconnect(call, socket);
	if (socket->owes_connect_result || socket->state == SOCKET_SPENT)
		return await(call, socket, -EALREADY);
	if (socket->state != SOCKET_FRESH)
		return reply_error(-EISCONN);
	struct endpoint destination;
	bool is_nonblocking = socket_is_nonblocking(call, socket);
	int err = destination_for_socket(socket, address, &destination) ?: begin(call, socket, destination);
	if (err)
		return reply_error(err);
	struct verdict verdict =
		is_nonblocking ? reply_error(-EINPROGRESS) : await(call, socket, -EINPROGRESS);
	watch_or_let_go(socket);
	return verdict;
}

/* A connection that has ended has no peer, and TLS libraries go by that. */
struct verdict tcp_getpeername(struct call *call, struct socket *socket)
{
	tcp_settle(socket);
	if (socket->state != SOCKET_CONNECTED)
		return reply_error(-ENOTCONN);
	if (socket->copy < 0 && !loopback_is_listed(socket->network, socket->file.id.inode,
						    socket->host_address, socket->peer_host_address)) {
		const struct verdict fetching = socket_fetch_copy(call, socket);
		/* With no descriptor free it cannot be asked. Then it is as if a reset came just afterwards.
		 */
		if (fetching.kind != VERDICT_RESULT || fetching.value != -ENOBUFS)
			return fetching;
	}
	AUTO_CLOSE int copy = take_fd(&socket->copy);
	if (copy >= 0 && loopback_state(copy) == TCP_CLOSE)
		return reply_error(-ENOTCONN);
	return reply_error(write_address(call, call->args[1], call->args[2], &socket->peer));
}
