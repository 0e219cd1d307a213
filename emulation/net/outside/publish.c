#include "emulation/net/outside/publish.h"

#include <poll.h>

#include "emulation/net/bindings.h"
#include "emulation/net/interfaces.h"
#include "emulation/net/listener.h"
#include "emulation/net/loopback.h"
#include "emulation/net/outside/relay.h"

#define MAX_ACCEPTED_AT_ONCE 16
#define PAUSE_MS 20

struct published_port {
	struct network *network;
	struct port_mapping mapping;
	struct io_op readable;
	struct timer pause; /* while we are short of descriptors */
	struct published_port *next;
};

/* Whichever of the guest's addresses has a listener. */
static struct socket *find_listener(const struct published_port *port, struct endpoint client,
				    struct endpoint *address)
{
	const struct ip candidates[] = {ipv4_loopback, ETH0->v4.first, ipv6_loopback, ETH0->v6.first};
	struct socket *server = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(candidates) && !server; i++) {
		*address = (struct endpoint){candidates[i], port->mapping.guest_port};
		server = socket_at_endpoint(port->network, SOCK_STREAM, *address, client);
	}
	return server;
}

/* Servers trust loopback, so a client from another machine never looks like one from there. */
static struct endpoint as_seen_by_guest(struct endpoint client, struct ip server)
{
	if (ip_is_loopback(client.ip))
		client.ip = source_address_for(server);
	else if (ip_is_v4(client.ip) != ip_is_v4(server))
		client.ip = ip_is_v4(server) ? gateway_v4 : gateway_v6;
	return client;
}

static int forward(const struct published_port *port, int *host_fd, struct endpoint client)
{
	struct endpoint address;
	struct socket *server = find_listener(port, client, &address);
	if (!server)
		return -ECONNREFUSED;
	struct introduction introduction = {
		.local = address_from_endpoint(address, server->family),
		.peer = address_from_endpoint(as_seen_by_guest(client, address.ip), server->family),
		.relay_id = relay_new_id(port->network),
	};
	AUTO_CLOSE int guest_fd = loopback_client(port->network, &introduction.host_address);
	int err = MIN(guest_fd, 0) ?: listener_enter(server, guest_fd, &introduction);
	if (err)
		return err;
	relay_start(port->network, take_fd(&guest_fd), take_fd(host_fd), NULL, introduction.relay_id);
	socket_wake(server);
	return 0;
}

static int accept_one(const struct published_port *port)
{
	struct socket_address client = {.length = sizeof(client.v6)};
	socket_scan_tidy(port->network, false);
	AUTO_CLOSE int fd =
		network_descriptor(port->network, accept4(port->readable.fd, &client.any, &client.length,
							  SOCK_NONBLOCK | SOCK_CLOEXEC));
	if (fd < 0)
		return fd;
	/* A reset is the nearest that an accepted connection can come to being refused. */
	if (forward(port, &fd, endpoint_from_address(&client.any)))
		reset_on_close(fd, true);
	return 0;
}

static void on_readable(struct io_op *op, int events)
{
	struct published_port *port = CONTAINER_OF(op, struct published_port, readable);
	int err = MIN(events, 0);
	for (int i = 0; i < MAX_ACCEPTED_AT_ONCE && !err; i++)
		err = accept_one(port);
	if (err && err != -EAGAIN && err != -ECONNABORTED)
		timer_arm(port->network->reactor, &port->pause, PAUSE_MS);
	else
		reactor_start(port->network->reactor, op);
}

static void on_pause_over(struct timer *timer)
{
	on_readable(&CONTAINER_OF(timer, struct published_port, pause)->readable, POLLIN);
}

int listen_on_host(struct endpoint host)
{
	struct socket_address address = address_from_endpoint(host, AF_UNSPEC);
	AUTO_CLOSE int fd =
		or_errno(socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
	if (fd < 0)
		return fd;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
	if (address.any.sa_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){1}, sizeof(int));
	return or_errno(bind(fd, &address.any, address.length)) ?: or_errno(listen(fd, SOMAXCONN)) ?: take_fd(&fd);
}

static struct endpoint bound_endpoint(int fd)
{
	struct socket_address address = {.length = sizeof(address.v6)};
	return getsockname(fd, &address.any, &address.length) ? (struct endpoint){0}
							      : endpoint_from_address(&address.any);
}

static struct published_port *ports_of(const struct sandbox *sandbox)
{
	return network_if_any(sandbox) ? network_if_any(sandbox)->published : NULL;
}

static bool is_planned(const struct port_plan *plan, const struct published_port *port)
{
	for (size_t i = 0; i < plan->count; i++)
		if (plan->ports[i].present == port)
			return true;
	return false;
}

/* A port that was picked stays for as long as the same is asked for. */
static bool can_serve(struct port_mapping present, struct port_mapping wanted)
{
	return ip_equal(present.host.ip, wanted.host.ip) &&
	       (wanted.is_picked ? present.is_picked && present.guest_port == wanted.guest_port
				 : present.host.port == wanted.host.port);
}

struct planned_port *port_plan_add(struct port_plan *plan, const struct sandbox *sandbox,
				   struct port_mapping mapping)
{
	struct published_port *port = ports_of(sandbox);
	while (port && (!can_serve(port->mapping, mapping) || is_planned(plan, port)))
		port = port->next;
	APPEND(plan->ports, plan->count) = (struct planned_port){mapping, port, -1};
	return &plan->ports[plan->count - 1];
}

static struct published_port *open_port(struct network *network, int listener)
{
	struct published_port *port = NEW(struct published_port);
	*port = (struct published_port){
		.network = network,
		.readable = {.kind = IO_POLL, .fd = listener, .events = POLLIN, .done = on_readable},
		.pause.fire = on_pause_over,
	};
	LL_APPEND(network->published, port);
	reactor_start(network->reactor, &port->readable);
	return port;
}

static void close_port(struct network *network, struct published_port *port)
{
	LL_DELETE(network->published, port);
	reactor_cancel(network->reactor, &port->readable);
	timer_disarm(network->reactor, &port->pause);
	close(port->readable.fd);
	free(port);
}

static bool came_through(int host_fd, const void *listening)
{
	const struct endpoint *port = listening, local = bound_endpoint(host_fd);
	return local.port == port->port && ip_is_v4(local.ip) == ip_is_v4(port->ip) &&
	       (ip_is_any(port->ip) || ip_equal(local.ip, port->ip));
}

void port_plan_carry_out(struct port_plan *plan, struct sandbox *sandbox)
{
	struct published_port *port, *next;
	LL_FOREACH_SAFE(ports_of(sandbox), port, next) {
		if (is_planned(plan, port))
			continue;
		relays_cut_inbound(port->network, came_through, &port->mapping.host);
		close_port(port->network, port);
	}
	for (size_t i = 0; i < plan->count; i++) {
		struct planned_port *planned = &plan->ports[i];
		port = planned->present ?: open_port(network_of(sandbox), take_fd(&planned->listener));
		port->mapping = planned->mapping;
		port->mapping.host.port = bound_endpoint(port->readable.fd).port;
	}
}

void port_plan_free(struct port_plan *plan)
{
	while (plan->count)
		close_fd(&plan->ports[--plan->count].listener);
	free(TAKE(plan->ports));
}

size_t published_ports_list(const struct sandbox *sandbox, struct port_mapping **mappings)
{
	size_t count = 0;
	*mappings = NULL;
	for (const struct published_port *port = ports_of(sandbox); port; port = port->next)
		APPEND(*mappings, count) = port->mapping;
	return count;
}

void published_ports_destroy(struct network *network)
{
	while (network->published)
		close_port(network, network->published);
}
