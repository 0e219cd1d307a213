#include "emulation/net/outside/dial.h"

#include <poll.h>

#define LONGEST_WAIT_FOR_TURN_MS 10000
/* How long one address gets while there are others to try. The last has the kernel's own timeout. */
#define ATTEMPT_MS 3000
#define PROXY_RESPONSE_MS 60000
#define MAX_PROXY_RESPONSE 8192

static void try_next_address(struct dial *dial, int last_error);

/* Returns the socket, or -1. */
static int stop(struct dial *dial)
{
	int fd = dial->op.done ? dial->op.fd : -1;
	timer_disarm(dial->network->reactor, &dial->timer);
	reactor_cancel(dial->network->reactor, &dial->op);
	name_stop_waiting(&dial->waiter);
	buffer_free(&dial->response);
	dial->op.done = NULL;
	return fd;
}

void dial_cancel(struct dial *dial)
{
	AUTO_CLOSE int fd = stop(dial);
}

static void fail(struct dial *dial, int err)
{
	dial_cancel(dial);
	dial->done(dial, err);
}

static void await(struct dial *dial, int fd, unsigned events, void (*done)(struct io_op *, int))
{
	dial->op = (struct io_op){.kind = IO_POLL, .fd = fd, .events = events, .done = done};
	reactor_start(dial->network->reactor, &dial->op);
}

static void after(struct dial *dial, uint64_t delay_ms, void (*fire)(struct timer *))
{
	timer_disarm(dial->network->reactor, &dial->timer);
	dial->timer.fire = fire;
	timer_arm(dial->network->reactor, &dial->timer, delay_ms);
}

static void on_timeout(struct timer *timer)
{
	try_next_address(CONTAINER_OF(timer, struct dial, timer), -ETIMEDOUT);
}

static bool ends_head(const struct buffer *text)
{
	const char *end = buffer_text(text) + text->length;
	return text->length >= 3 && (streq(end - 3, "\n\r\n") || streq(end - 2, "\n\n"));
}

/* A byte at a time: what follows the head is the server's, which may speak first. */
static int read_response(struct dial *dial)
{
	while (!ends_head(&dial->response)) {
		char byte;
		int count = or_errno(recv(dial->op.fd, &byte, 1, 0));
		if (count <= 0 || dial->response.length == MAX_PROXY_RESPONSE)
			return count < 0 ? count : -EPROTO;
		buffer_add(&dial->response, &byte, 1);
	}
	int err = proxy_read_response(dial->response.data);
	return err == -EACCES ? egress_refuse(dial->network, &dial->route, "the host's proxy refused it")
			      : err;
}

static void on_response(struct io_op *op, int events)
{
	struct dial *dial = CONTAINER_OF(op, struct dial, op);
	int err = events < 0 ? events : read_response(dial);
	if (err == -EAGAIN)
		await(dial, op->fd, POLLIN, on_response);
	else if (err)
		fail(dial, err);
	else
		dial->done(dial, stop(dial));
}

static int ask_proxy(struct dial *dial)
{
	AUTO_BUFFER struct buffer request = {0};
	proxy_write_request(&dial->network->egress.proxy, route_name(&dial->route), dial->route.endpoint,
			    &request);
	if (send(dial->op.fd, request.data, request.length, MSG_NOSIGNAL) != (ssize_t)request.length)
		return -ECONNREFUSED;
	after(dial, PROXY_RESPONSE_MS, on_timeout);
	await(dial, dial->op.fd, POLLIN, on_response);
	return 0;
}

static void on_connected(struct io_op *op, int events)
{
	struct dial *dial = CONTAINER_OF(op, struct dial, op);
	int error = 0;
	getsockopt(op->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)});
	int err = events < 0 ? events : -error;
	if (!err && dial->uses_proxy)
		err = ask_proxy(dial);
	if (err)
		try_next_address(dial, err);
	else if (!dial->uses_proxy)
		dial->done(dial, stop(dial));
}

int connect_on_host(struct network *network, int type, struct endpoint endpoint)
{
	struct socket_address address = address_from_endpoint(endpoint, AF_UNSPEC);
	AUTO_CLOSE int fd = network_descriptor(
		network, socket(address.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
	if (fd < 0)
		return fd == -EAFNOSUPPORT ? -ENETUNREACH : fd;
	int err = or_errno(connect(fd, &address.any, address.length));
	return err && err != -EINPROGRESS ? err : take_fd(&fd);
}

static void try_next_address(struct dial *dial, int last_error)
{
	dial_cancel(dial);
	uint16_t port = dial->uses_proxy ? dial->network->egress.proxy.port : dial->route.endpoint.port;
	while (dial->next_address < dial->addresses.count) {
		struct endpoint endpoint = {dial->addresses.items[dial->next_address++], port};
		int fd = connect_on_host(dial->network, SOCK_STREAM, endpoint);
		if (fd >= 0) {
			if (dial->next_address < dial->addresses.count)
				after(dial, ATTEMPT_MS, on_timeout);
			await(dial, fd, POLLOUT, on_connected);
			return;
		}
		/* That IPv6 has no route says less than how IPv4 failed. */
		if (fd != -ENETUNREACH || dial->next_address == 1)
			last_error = fd;
	}
	fail(dial, last_error);
}

static void resolve_then(struct dial *dial, const struct host_name *host,
			 void (*done)(struct name_waiter *, const struct name *))
{
	struct name *name = name_intern(dial->network, host);
	dial->waiter.done = done;
	if (name_resolve(name, &dial->waiter))
		done(&dial->waiter, name);
}

/* The user chose the proxy, so any address of it will do. */
static void on_proxy_resolved(struct name_waiter *waiter, const struct name *name)
{
	struct dial *dial = CONTAINER_OF(waiter, struct dial, waiter);
	memcpy(dial->addresses.items, name->addresses, sizeof(name->addresses));
	dial->addresses.count = name->address_count;
	try_next_address(dial, -EHOSTUNREACH);
}

static void connect_checked(struct dial *dial)
{
	const struct proxy *proxy = &dial->network->egress.proxy;
	if (dial->uses_proxy && proxy->name.text[0]) {
		resolve_then(dial, &proxy->name, on_proxy_resolved);
		return;
	}
	if (dial->uses_proxy)
		dial->addresses = (struct address_list){{proxy->ip}, 1};
	try_next_address(dial, -EHOSTUNREACH);
}

/* A name that the host cannot resolve is left to the proxy, if there is one. */
static void on_resolved(struct name_waiter *waiter, const struct name *name)
{
	struct dial *dial = CONTAINER_OF(waiter, struct dial, waiter);
	int err = egress_choose_addresses(dial->network, &dial->route, name, &dial->addresses);
	if (err)
		fail(dial, err);
	else
		connect_checked(dial);
}

static void on_turn(struct timer *timer)
{
	struct dial *dial = CONTAINER_OF(timer, struct dial, timer);
	if (route_name(&dial->route)) {
		resolve_then(dial, &dial->route.name, on_resolved);
		return;
	}
	dial->addresses = (struct address_list){{dial->route.endpoint.ip}, 1};
	connect_checked(dial);
}

void dial_start(struct dial *dial)
{
	dial->uses_proxy = egress_uses_proxy(dial->network, &dial->route);
	int delay_ms = egress_take_turn(dial->network, LONGEST_WAIT_FOR_TURN_MS);
	if (delay_ms < 0)
		fail(dial, egress_refuse(dial->network, &dial->route, "too far over --net-rate"));
	else if (delay_ms)
		after(dial, delay_ms, on_turn);
	else
		on_turn(&dial->timer);
}
