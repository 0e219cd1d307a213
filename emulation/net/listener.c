#include "emulation/net/listener.h"

#include "emulation/handlers.h"
#include "emulation/net/bindings.h"
#include "emulation/net/stand_in.h"

/* Connections that wait to be accepted, in the whole sandbox. */
#define MAX_ARRIVALS (1 << 16)

struct arrival {
	struct introduction introduction;
	int fd; /* once it is out of the kernel's queue */
	bool is_token;
	struct arrival *prev, *next;
};

/*
 * A connection that we have taken but the guest had no room for is put aside. A token takes its place in the
 * kernel's queue, so that the listener stays readable.
 */
struct listener {
	struct network *network;
	struct doorway doorway;
	struct ucred credentials;
	unsigned backlog;
	struct arrival *queued; /* as in the kernel's queue */
	unsigned queued_count;
	struct arrival *put_aside;
};

static int enqueue(struct listener *listener, int fd, struct arrival arrival)
{
	int err = doorway_enter(&listener->doorway, fd);
	if (err)
		return err;
	struct arrival *copy = NEW(struct arrival);
	*copy = arrival;
	DL_APPEND(listener->queued, copy);
	listener->queued_count++;
	listener->network->arrival_count++;
	return 0;
}

int listener_enter(struct socket *socket, int fd, const struct introduction *introduction)
{
	struct listener *listener = socket->listener;
	/* A TCP client would try again until there was room, so it is let in beyond the backlog. */
	if (listener->queued_count >= listener->doorway.capacity ||
	    socket->network->arrival_count >= MAX_ARRIVALS ||
	    (socket->family == AF_UNIX && listener->queued_count > listener->backlog))
		return -EAGAIN;
	census_hurry(socket->network);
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

static void drop_arrival(struct listener *listener, struct arrival **list, struct arrival *arrival)
{
	listener->network->arrival_count--;
	DL_DELETE(*list, arrival);
	close_fd(&arrival->fd);
	free(arrival);
}

/* Cannot block: the kernel's queue holds all that ours does, and nobody else takes from it. */
static int dequeue(struct listener *listener)
{
	struct arrival *arrival = listener->queued;
	int fd = or_errno(accept4(listener->doorway.fd, NULL, NULL, SOCK_CLOEXEC));
	if (fd < 0)
		return fd == -EMFILE ? -ENFILE : fd;
	arrival->fd = fd;
	listener->queued_count--;
	if (arrival->is_token) {
		drop_arrival(listener, &listener->queued, arrival);
	} else {
		DL_DELETE(listener->queued, arrival);
		DL_APPEND(listener->put_aside, arrival);
	}
	return 0;
}

void listener_close(struct socket *socket)
{
	AUTO_FREE struct listener *listener = TAKE(socket->listener);
	if (!listener)
		return;
	do {
		while (listener->put_aside)
			drop_arrival(listener, &listener->put_aside, listener->put_aside);
	} while (listener->queued && dequeue(listener) == 0);
	while (listener->queued)
		drop_arrival(listener, &listener->queued, listener->queued);
	close(listener->doorway.handle);
}

static int prepare_to_listen(struct socket *socket)
{
	if (socket->family == AF_UNIX)
		return socket->binding ? 0 : -EINVAL;
	return socket_ensure_port(socket) || socket_port_is_contested(socket) ? -EADDRINUSE : 0;
}

static int start_listening(const struct call *call, struct socket **socket)
{
	int err = (*socket)->state == SOCKET_SPENT ? socket_renew(call, socket) : 0;
	if (err || (*socket)->state != SOCKET_FRESH)
		return err ?: -EINVAL;
	AUTO_FREE struct listener *listener = NEW(struct listener);
	err = prepare_to_listen(*socket)
		      ?: doorway_open((*socket)->network, (*socket)->copy, &listener->doorway);
	if (err)
		return err;
	listener->network = (*socket)->network;
	(*socket)->listener = TAKE(listener);
	(*socket)->state = SOCKET_LISTENING;
	return 0;
}

struct verdict sys_listen(struct call *call)
{
	struct socket *socket;
	int err = socket_of_call(call, &socket);
	if (!err && socket->type != SOCK_STREAM && socket->type != SOCK_SEQPACKET)
		err = -EOPNOTSUPP;
	if (!err && !socket->listener)
		err = start_listening(call, &socket);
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
	if (socket_is_inet(socket))
		copy_native_options(socket->copy, arrival->fd);
	int number = socket_hand_out(call, arrival->fd, kind, arg_int(call, 3), &accepted);
	if (number < 0)
		return number;
	accepted->state = SOCKET_CONNECTED;
	accepted->local = arrival->introduction.local;
	accepted->peer = arrival->introduction.peer;
	if (!socket_is_inet(socket))
		accepted->peer_credentials = arrival->introduction.peer_credentials;
	socket_inherit_options(accepted, socket);
	return number;
}

static void keep_readable(struct socket *socket, const struct arrival *arrival)
{
	set_nonblocking(arrival->fd, false);
	AUTO_CLOSE int fd = stand_in_new(socket->network, socket->type | SOCK_NONBLOCK);
	if (fd >= 0)
		enqueue(socket->listener, fd, (struct arrival){.fd = -1, .is_token = true});
}

static struct verdict try_accept(const struct call *call, struct socket *socket)
{
	struct listener *listener = socket->listener;
	if (!listener)
		return reply_error(-EINVAL);
	int err = listener->queued ? dequeue(listener) : 0;
	struct arrival *arrival = listener->put_aside;
	if (err || !arrival)
		return reply_error(err ?: -EAGAIN);
	if (call->args[1])
		err = write_address(call, call->args[1], call->args[2], &arrival->introduction.peer);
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
