#include "emulation/net/outside/dial.h"

#include <poll.h>

#include "base/helper.h"
#include "emulation/net/outside/course.h"
#include "emulation/net/outside/dialer.h"

#define LONGEST_WAIT_FOR_TURN_MS 10000
/* How long one address gets while there are others to try. The last has the kernel's own timeout. */
#define ATTEMPT_MS 3000
#define PROXY_RESPONSE_MS 60000

static void try_next_address(struct dial *dial, int last_error);

void dial_cancel(struct dial *dial)
{
	AUTO_CLOSE int fd = dial->op.done ? dial->op.fd : -1;
	timer_disarm(dial->network->reactor, &dial->timer);
	reactor_cancel(dial->network->reactor, &dial->op);
	name_stop_waiting(&dial->waiter);
	name_stop_waiting(&dial->sites.waiter);
	dial->op.done = NULL;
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

static bool is_still_allowed(const struct dial *dial, int fd)
{
	return !dial->is_refused &&
	       (!dial->is_outdated || route_is_still_allowed(dial->network, &dial->route, peer_address(fd)));
}

static void on_news(struct io_op *op, int events)
{
	struct dial *dial = CONTAINER_OF(op, struct dial, op);
	int news, fd, count = 1;
	if (events < 0 ||
	    receive_fds(op->fd, (struct iovec){&news, sizeof(news)}, &fd, &count) != sizeof(news))
		news = -ENETDOWN;
	if (news == DIALER_HAS_REACHED_PROXY) {
		dial->has_reached_proxy = true;
		after(dial, PROXY_RESPONSE_MS, on_timeout);
		await(dial, op->fd, POLLIN, on_news);
	} else if (news == -EACCES && dial->has_reached_proxy) {
		fail(dial, egress_refuse(dial->network, &dial->route, "the host's proxy refused it"));
	} else if (news && dial->has_reached_proxy) {
		fail(dial, news);
	} else if (news) {
		try_next_address(dial, news);
	} else if (count == 1 && !is_still_allowed(dial, fd)) {
		close(fd);
		fail(dial, egress_refuse(dial->network, &dial->route, CUT_BY_UPDATE));
	} else {
		dial_cancel(dial);
		dial->done(dial, count == 1 ? network_descriptor(dial->network, fd) : -ENFILE);
	}
}

static int start_attempt(const struct dial *dial, struct ip ip)
{
	struct dialer_request request = {dial->route.endpoint, .name = dial->route.name,
					 .order = dial->uses_proxy ? DIALER_TUNNEL : DIALER_CONNECT};
	*(dial->uses_proxy ? &request.proxy : &request.endpoint.ip) = ip;
	return dialer_ask(dial->network, request);
}

static void try_next_address(struct dial *dial, int last_error)
{
	dial_cancel(dial);
	dial->has_reached_proxy = false;
	while (dial->next_address < dial->addresses.count) {
		int fd = start_attempt(dial, dial->addresses.items[dial->next_address++]);
		if (fd >= 0) {
			if (dial->next_address < dial->addresses.count)
				after(dial, ATTEMPT_MS, on_timeout);
			await(dial, fd, POLLIN, on_news);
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
	const int err = egress_check_servers(dial->network, &dial->route, &dial->addresses);
	if (err) {
		fail(dial, err);
		return;
	}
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

static void on_sites_known(struct site_lookup *lookup)
{
	struct dial *dial = CONTAINER_OF(lookup, struct dial, sites);
	if (route_name(&dial->route)) {
		resolve_then(dial, &dial->route.name, on_resolved);
		return;
	}
	dial->addresses = (struct address_list){{dial->route.endpoint.ip}, 1};
	connect_checked(dial);
}

static void on_turn(struct timer *timer)
{
	struct dial *dial = CONTAINER_OF(timer, struct dial, timer);
	dial->sites = (struct site_lookup){dial->network, .done = on_sites_known};
	if (sites_look_up(&dial->sites))
		on_sites_known(&dial->sites);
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
