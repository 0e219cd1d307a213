#include "emulation/net/outside/flows.h"

#include <poll.h>

#include "emulation/net/datagram.h"
#include "emulation/net/datagram_errors.h"
#include "emulation/net/outside/dialer.h"
#include "emulation/net/outside/egress.h"
#include "emulation/net/outside/sites.h"

#define QUIC_PORT 443
#define MAX_READ_AT_ONCE 64
#define MAX_HELD_BYTES 2048

struct flow {
	struct socket *socket;
	struct route route;
	struct ip ip; /* the real one, once it is connected */
	struct site_lookup sites;
	struct name_waiter waiter;
	struct buffer held;    /* datagrams, each after its size, until the name is resolved */
	struct io_op readable; /* its descriptor is -1 until then */
	struct flow *prev, *next;
};

static void flow_close(struct flow *flow)
{
	name_stop_waiting(&flow->waiter);
	name_stop_waiting(&flow->sites.waiter);
	reactor_cancel(flow->socket->network->reactor, &flow->readable);
	close_fd(&flow->readable.fd);
	buffer_free(&flow->held);
	DL_DELETE(flow->socket->queue->flows, flow);
	free(flow);
}

void flows_close(struct socket *socket)
{
	while (socket->queue->flows)
		flow_close(socket->queue->flows);
}

static void set_error(struct socket *socket, int err)
{
	if (socket->state == SOCKET_CONNECTED)
		datagram_post_error(socket, err);
}

static void on_readable(struct io_op *op, int events)
{
	struct flow *flow = CONTAINER_OF(op, struct flow, readable);
	struct socket *socket = flow->socket;
	if (events < 0 || !socket_is_held(socket)) {
		flow_close(flow);
		return;
	}
	uint8_t *message = network_scratch(FOR_SENDING);
	for (int i = 0, err; i < MAX_READ_AT_ONCE; i++) {
		const int size = or_errno(recv(op->fd, message, NETWORK_SCRATCH_SIZE, 0));
		if (size == -EAGAIN)
			break;
		if (size < (int)sizeof(err)) {
			set_error(socket, -ENETDOWN);
			flow_close(flow);
			return;
		}
		memcpy(&err, message, sizeof(err));
		if (err == -ECONNREFUSED)
			datagram_refused(socket, flow->route.endpoint, "", 0);
		else if (err)
			set_error(socket, err);
		else
			datagram_answer(socket, flow->route.endpoint, message + sizeof(err),
					size - sizeof(err));
	}
	reactor_start(socket->network->reactor, op);
}

static int send_out(const struct flow *flow, const void *data, size_t size)
{
	struct iovec parts[] = {{&(int){0}, sizeof(int)}, {(void *)data, size}};
	const struct msghdr message = {.msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts)};
	const int sent = or_errno(sendmsg(flow->readable.fd, &message, MSG_NOSIGNAL));
	/* A full queue drops it. */
	return sent >= 0 || sent == -EAGAIN ? 0 : -ENETDOWN;
}

static int flow_connect(struct flow *flow, const struct address_list *addresses)
{
	struct network *network = flow->socket->network;
	if (egress_check_servers(network, &flow->route, addresses))
		return -EACCES;
	int fd = -EHOSTUNREACH;
	for (size_t i = 0; i < addresses->count && fd < 0; i++) {
		flow->ip = addresses->items[i];
		fd = dialer_ask(network, (struct dialer_request){{flow->ip, flow->route.endpoint.port},
								 .name = flow->route.name,
								 .order = DIALER_OPEN_FLOW});
	}
	if (fd < 0)
		return fd;
	flow->readable = (struct io_op){.kind = IO_POLL, .fd = fd, .events = POLLIN, .done = on_readable};
	reactor_start(network->reactor, &flow->readable);
	return 0;
}

static int connect_to_name(struct flow *flow, const struct name *name)
{
	struct address_list addresses;
	return egress_choose_addresses(flow->socket->network, &flow->route, name, &addresses)
		       ?: flow_connect(flow, &addresses);
}

/* Succeeds too if it has to wait for the name. */
static int connect_or_resolve(struct flow *flow)
{
	if (!route_name(&flow->route))
		return flow_connect(flow, &(struct address_list){{flow->route.endpoint.ip}, 1});
	struct name *name = name_intern(flow->socket->network, &flow->route.name);
	return name_resolve(name, &flow->waiter) ? connect_to_name(flow, name) : 0;
}

static void go_on(struct flow *flow, int err)
{
	if (!err && flow->readable.fd < 0)
		return;
	if (err) {
		set_error(flow->socket, err);
		flow_close(flow);
		return;
	}
	for (size_t at = 0, size; at < flow->held.length; at += sizeof(size) + size) {
		memcpy(&size, flow->held.data + at, sizeof(size));
		send_out(flow, flow->held.data + at + sizeof(size), size);
	}
	buffer_free(&flow->held);
}

static void on_resolved(struct name_waiter *waiter, const struct name *name)
{
	struct flow *flow = CONTAINER_OF(waiter, struct flow, waiter);
	go_on(flow, connect_to_name(flow, name));
}

static void on_sites_known(struct site_lookup *lookup)
{
	struct flow *flow = CONTAINER_OF(lookup, struct flow, sites);
	go_on(flow, connect_or_resolve(flow));
}

static int admit(struct network *network, const struct route *route)
{
	if (sites_take(network, route))
		return egress_refuse(network, route, "a host with a secret or an HTTP rule takes no UDP");
	/* QUIC hides its server name from us. Clients that are refused it fall back on TCP. */
	if (route->endpoint.port == QUIC_PORT && egress_allows(network, route) &&
	    egress_checks_claims(network, route))
		return egress_refuse(network, route, "the server name in QUIC cannot be checked");
	return egress_admit(network, route, false);
}

static bool may_go_on(struct network *network, const struct flow *flow)
{
	const struct route *route = &flow->route;
	if (sites_take(network, route) ||
	    (route->endpoint.port == QUIC_PORT && egress_checks_claims(network, route)))
		return false;
	return flow->readable.fd < 0 ? egress_allows(network, route)
				     : egress_still_allows(network, route, flow->ip);
}

void flows_cut_refused(struct socket *socket, bool refuses_all)
{
	struct flow *flow, *next;
	DL_FOREACH_SAFE(socket->queue ? socket->queue->flows : NULL, flow, next) {
		if (!refuses_all && may_go_on(socket->network, flow))
			continue;
		set_error(socket, egress_refuse(socket->network, &flow->route, CUT_BY_UPDATE));
		flow_close(flow);
	}
}

static struct route route_of(const struct socket *socket, struct endpoint destination)
{
	return route_to(socket->network, destination, socket->queue->credentials.pid);
}

int flow_check(struct socket *socket, struct endpoint destination)
{
	/* getaddrinfo connects to each address that it found, only to rank them. */
	struct route route = route_of(socket, destination);
	return route_name(&route) || egress_allows(socket->network, &route) ? 0
									    : admit(socket->network, &route);
}

static int flow_open(struct socket *socket, struct endpoint destination)
{
	struct network *network = socket->network;
	struct route route = route_of(socket, destination);
	int err = admit(network, &route);
	if (err || egress_take_turn(network, 0) < 0)
		return err ?: -ENOBUFS;

	struct flow *flow, **flows = &socket->queue->flows;
	size_t count;
	DL_COUNT(*flows, flow, count);
	if (count >= MAX_FLOWS_OF_SOCKET)
		flow_close((*flows)->prev);
	flow = NEW(struct flow);
	*flow = (struct flow){.socket = socket,
			      .route = route,
			      .sites = {network, .done = on_sites_known},
			      .waiter.done = on_resolved,
			      .readable.fd = -1};
	DL_PREPEND(*flows, flow);
	err = sites_look_up(&flow->sites) ? connect_or_resolve(flow) : 0;
	if (err)
		flow_close(flow);
	return err;
}

static void hold(struct flow *flow, const void *data, size_t size)
{
	if (flow->held.length + size > MAX_HELD_BYTES)
		return;
	buffer_add(&flow->held, &size, sizeof(size));
	buffer_add(&flow->held, data, size);
}

/* Puts it first in the list. */
static bool find_flow(struct flow **flows, struct endpoint destination)
{
	struct flow *flow;
	DL_FOREACH(*flows, flow)
		if (endpoint_equal(flow->route.endpoint, destination)) {
			DL_DELETE(*flows, flow);
			DL_PREPEND(*flows, flow);
			return true;
		}
	return false;
}

int flow_send(struct socket *socket, struct endpoint destination, const void *data, size_t size)
{
	int err = find_flow(&socket->queue->flows, destination) ? 0 : flow_open(socket, destination);
	if (err)
		return err;
	struct flow *flow = socket->queue->flows;
	if (flow->readable.fd >= 0)
		return send_out(flow, data, size);
	hold(flow, data, size);
	return 0;
}
