#include "emulation/net/listener.h"

#include <poll.h>

#include "emulation/core/handlers.h"
#include "emulation/net/bindings.h"
#include "emulation/net/calls/watch.h"
#include "emulation/net/loopback.h"
#include "emulation/net/stand_in.h"

/* Connections that wait to be accepted, in the whole sandbox. */
#define MAX_ARRIVALS (1 << 16)
#define MAX_STRANGERS_AT_ONCE 64

struct arrival {
	struct introduction introduction;
	int fd; /* once it is out of the kernel's queue */
	bool is_token;
	uint64_t earliest_turn; /* for TCP: how many had entered the kernel's queue before it could */
	struct arrival *prev, *next;
};

/*
 * A connection that we have taken but the guest had no room for is put aside. A token takes its place in the
 * kernel's queue, so that the listener stays readable.
 */
struct listener {
	struct socket *socket;
	struct entrance entrance; /* of a Unix one */
	struct ucred credentials;
	unsigned backlog;
	struct arrival *queued; /* as in the kernel's queue, which for TCP may also hold strangers */
	unsigned queued_count;
	struct arrival *put_aside;
	uint64_t turns; /* taken from the kernel's queue */
	struct io_op late_arrival;
};

static void drop_arrival(struct listener *listener, struct arrival **list, struct arrival *arrival)
{
	listener->socket->network->arrival_count--;
	listener->queued_count -= list == &listener->queued;
	DL_DELETE(*list, arrival); // NOLINT(clang-analyzer-core.NullDereference): it is in the list
	close_fd(&arrival->fd);
	free(arrival);
}

static void expect(struct listener *listener, struct arrival arrival)
{
	struct arrival *copy = NEW(struct arrival);
	*copy = arrival;
	DL_APPEND(listener->queued, copy);
	listener->queued_count++;
	listener->socket->network->arrival_count++;
}

/*
 * A client must never be left to try again when the queue has room. If it gave up first, a stranger could
 * come in its name. So the queue is as long as the host allows, whatever the backlog, and then refuses.
 */
static int enqueue_tcp(struct listener *listener, int fd, struct arrival arrival)
{
	const struct socket *socket = listener->socket;
	struct accept_queue queue = loopback_queue(socket->copy);
	if (MAX(queue.length, listener->queued_count) >= queue.backlog)
		return -EAGAIN;
	arrival.earliest_turn = listener->turns + queue.length;
	int err = loopback_connect(fd, socket->host_address);
	/* If strangers have filled it meanwhile, the client is taken for one of them. */
	if (!err && loopback_queue(socket->copy).length <= queue.backlog)
		expect(listener, arrival);
	return err;
}

static int enqueue(struct listener *listener, int fd, struct arrival arrival)
{
	if (socket_is_tcp(listener->socket))
		return enqueue_tcp(listener, fd, arrival);
	int err = entrance_enter(&listener->entrance, fd);
	if (!err)
		expect(listener, arrival);
	return err;
}

int listener_enter(struct socket *socket, int fd, const struct introduction *introduction)
{
	struct listener *listener = socket->listener;
	bool is_full = socket->family == AF_UNIX && (listener->queued_count >= listener->entrance.capacity ||
						     listener->queued_count > listener->backlog);
	if (is_full || socket->network->arrival_count >= MAX_ARRIVALS)
		return -EAGAIN;
	socket_scan_hurry(socket->network);
	watch_for_close(socket);
	return enqueue(listener, fd, (struct arrival){.introduction = *introduction, .fd = -1});
}

struct ucred listener_credentials(const struct socket *socket)
{
	return socket->listener->credentials;
}

bool listener_has_arrivals(const struct socket *socket)
{
	return socket->listener && socket->listener->queued;
}

static void take_out(struct listener *listener, struct arrival *arrival, int fd)
{
	arrival->fd = fd;
	if (arrival->is_token) {
		drop_arrival(listener, &listener->queued, arrival);
	} else {
		listener->queued_count--;
		DL_DELETE(listener->queued, arrival);
		DL_APPEND(listener->put_aside, arrival);
	}
}

/* Cannot block: the kernel's queue holds all that ours does, and nobody else takes from it. */
static int dequeue_unix(struct listener *listener)
{
	int fd = listener->queued ? or_errno(accept4(listener->entrance.fd, NULL, NULL, SOCK_CLOEXEC))
				  : -EAGAIN;
	if (fd >= 0)
		take_out(listener, listener->queued, fd);
	return MIN(fd, 0);
}

/* A stranger cannot have a client's address while the client has it. One that had it earlier has an earlier
 * turn. */
static struct arrival *find_client(const struct listener *listener, uint32_t address, uint64_t turn)
{
	struct arrival *arrival = listener->queued;
	for (; arrival && arrival->earliest_turn <= turn; arrival = arrival->next)
		if (arrival->introduction.host_address == address)
			return arrival;
	return NULL;
}

static int dequeue_tcp(struct listener *listener)
{
	for (int strangers = 0; strangers < MAX_STRANGERS_AT_ONCE; strangers++) {
		uint32_t address;
		AUTO_CLOSE int fd = loopback_accept(listener->socket->copy, &address);
		if (fd < 0)
			return fd;
		struct arrival *arrival = find_client(listener, address, listener->turns++);
		if (arrival) {
			take_out(listener, arrival, take_fd(&fd));
			return 0;
		}
		reset_on_close(fd, true);
	}
	return -EAGAIN;
}

static int dequeue(struct listener *listener)
{
	int err = socket_is_tcp(listener->socket) ? dequeue_tcp(listener) : dequeue_unix(listener);
	return err == -EMFILE ? -ENFILE : err;
}

void listener_close(struct socket *socket)
{
	AUTO_FREE struct listener *listener = TAKE(socket->listener);
	if (!listener)
		return;
	reactor_cancel(socket->network->reactor, &listener->late_arrival);
	do {
		while (listener->put_aside) {
			reset_on_close(listener->put_aside->fd, true);
			drop_arrival(listener, &listener->put_aside, listener->put_aside);
		}
	} while (!socket_is_tcp(socket) && dequeue(listener) == 0);
	while (listener->queued)
		drop_arrival(listener, &listener->queued, listener->queued);
	if (socket_is_tcp(socket))
		shutdown(socket->copy, SHUT_RDWR);
	else
		close(listener->entrance.handle);
}

static int prepare_to_listen(struct socket *socket, struct entrance *entrance)
{
	if (socket->family == AF_UNIX)
		return socket->binding ? entrance_open(socket->network, socket->copy, entrance) : -EINVAL;
	if (socket_ensure_port(socket) || socket_port_is_contested(socket))
		return -EADDRINUSE;
	return loopback_bind(socket->network, socket->copy, &socket->host_address)
		       ?: loopback_listen(socket->copy, SOMAXCONN);
}

static int start_listening(struct socket *socket)
{
	struct entrance entrance = {0};
	if (socket->type != SOCK_STREAM && socket->type != SOCK_SEQPACKET)
		return -EOPNOTSUPP;
	if (socket->state != SOCKET_FRESH && socket->state != SOCKET_LISTENING)
		return -EINVAL;
	int err = socket->listener ? 0 : prepare_to_listen(socket, &entrance);
	if (err || socket->listener)
		return err;
	socket->listener = NEW(struct listener);
	*socket->listener = (struct listener){socket, .entrance = entrance};
	socket->state = SOCKET_LISTENING;
	return 0;
}

struct verdict sys_listen(struct call *call)
{
	struct socket *socket;
	int err = socket_of_call(call, &socket) ?: start_listening(socket);
	if (err)
		return reply_error(err);
	socket->listener->backlog = arg_flags(call, 1);
	socket->listener->credentials = credentials_of(call);
	return reply_result(0);
}

static int hand_over(const struct call *call, struct socket *socket, const struct arrival *arrival)
{
	struct socket *accepted;
	struct socket_kind kind = {socket->family, socket->type, socket->protocol};
	int number = socket_hand_out(call, arrival->fd, kind, arg_int(call, 3), &accepted);
	if (number < 0)
		return number;
	accepted->state = SOCKET_CONNECTED;
	accepted->local = arrival->introduction.local;
	accepted->peer = arrival->introduction.peer;
	if (!socket_is_inet(socket))
		accepted->peer_credentials = arrival->introduction.peer_credentials;
	accepted->host_address = socket->host_address;
	accepted->peer_host_address = arrival->introduction.host_address;
	accepted->relay_id = arrival->introduction.relay_id;
	socket_inherit_options(accepted, socket);
	socket_pass_options_to_relay(accepted);
	return number;
}

static void keep_readable(struct socket *socket, const struct arrival *arrival)
{
	set_nonblocking(arrival->fd, false);
	struct arrival token = {.fd = -1, .is_token = true};
	AUTO_CLOSE int fd = socket_is_tcp(socket)
				    ? loopback_client(socket->network, &token.introduction.host_address)
				    : stand_in_new(socket->network, socket->type | SOCK_NONBLOCK);
	if (fd >= 0)
		enqueue(socket->listener, fd, token);
}

static void on_late_arrival(struct io_op *op, int events)
{
	if (events > 0)
		socket_wake(CONTAINER_OF(op, struct listener, late_arrival)->socket);
}

/* A busy kernel may finish a handshake a moment after connect has returned. */
static void await_late_arrival(struct listener *listener)
{
	if (!listener->queued || listener->late_arrival.state != IO_IDLE)
		return;
	listener->late_arrival =
		(struct io_op){IO_POLL, listener->socket->copy, .events = POLLIN, .done = on_late_arrival};
	reactor_start(listener->socket->network->reactor, &listener->late_arrival);
}

static struct verdict try_accept(const struct call *call, struct socket *socket)
{
	struct listener *listener = socket->listener;
	if (!listener)
		return reply_error(-EINVAL);
	int err = dequeue(listener);
	struct arrival *arrival = listener->put_aside;
	if (err && err != -EAGAIN)
		return reply_error(err);
	if (!arrival) {
		await_late_arrival(listener);
		return reply_error(-EAGAIN);
	}
	err = call->args[1] ? write_address(call, call->args[1], call->args[2], &arrival->introduction.peer)
			    : 0;
	int result = err ?: hand_over(call, socket, arrival);
	/* Linux too loses the connection over a bad address. */
	if (result >= 0 || err == -EFAULT || err == -EINVAL || result == -ENOBUFS)
		drop_arrival(listener, &listener->put_aside, arrival);
	else
		keep_readable(socket, arrival);
	return reply_result(result);
}

struct verdict sys_accept4(struct call *call)
{
	struct socket *socket;
	int err = socket_of_call(call, &socket);
	if (err)
		return reply_error(err);
	if (arg_int(call, 3) & ~(SOCK_NONBLOCK | SOCK_CLOEXEC))
		return reply_error(-EINVAL);
	if (socket->type != SOCK_STREAM && socket->type != SOCK_SEQPACKET)
		return reply_error(-EOPNOTSUPP);
	return socket_try(call, socket,
			  (struct wait_terms){.attempt = try_accept,
					      .timeout_option = SO_RCVTIMEO,
					      .timeout_error = -EAGAIN,
					      .awaits_input = true});
}

struct verdict sys_accept(struct call *call)
{
	call->args[3] = 0;
	return sys_accept4(call);
}
