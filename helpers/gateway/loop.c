#include "helpers/gateway/loop.h"

#include <netinet/tcp.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "helpers/gateway/bounds.h"
#include "helpers/gateway/exchange.h"
#include "helpers/gateway/handshake.h"

#define WATCHED (EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET)
#define STEPS_IN_A_TURN 8
/* The lowest bit of an event's pointer to its connection. */
#define SERVER_SIDE 1UL

int loop_open(struct loop *loop, int control)
{
	loop->epoll = or_errno(epoll_create1(EPOLL_CLOEXEC));
	if (loop->epoll < 0)
		return loop->epoll;
	return set_nonblocking(control, true)
		       ?: or_errno(epoll_ctl(loop->epoll, EPOLL_CTL_ADD, control,
					     &(struct epoll_event){.events = WATCHED}));
}

static bool watch(struct loop *loop, struct wire *wire, uintptr_t tag)
{
	struct epoll_event event = {WATCHED, {.u64 = tag}};
	setsockopt(wire->fd, IPPROTO_TCP, TCP_NODELAY, &(int){true}, sizeof(int));
	wire->is_writable = true;
	return set_nonblocking(wire->fd, true) == 0 &&
	       epoll_ctl(loop->epoll, EPOLL_CTL_ADD, wire->fd, &event) == 0;
}

void loop_add(struct loop *loop, struct connection *connection)
{
	HASH_ADD(hh, loop->connections, id, sizeof(connection->id), connection);
	connection->guest.epoll = connection->server.epoll = loop->epoll;
	if (HASH_COUNT(loop->connections) > MAX_GATEWAY_CONNECTIONS ||
	    !watch(loop, &connection->guest, (uintptr_t)connection) ||
	    !watch(loop, &connection->server, (uintptr_t)connection | SERVER_SIDE)) {
		connection_abort(connection, GATEWAY_BROKEN, "the gateway has too many connections");
		loop_remove(loop, connection);
	}
}

static void forget_pause(struct loop *loop, struct connection *connection)
{
	if (connection->pause_ms)
		DL_DELETE2(loop->pausing, connection, prev_paused, next_paused);
	connection->pause_ms = 0;
}

static void await_pause(struct loop *loop, struct connection *connection)
{
	struct exchange *exchange = connection->exchanges;
	while (exchange && !echo_awaits_pause(&exchange->echo))
		exchange = exchange->next;
	if (!exchange)
		return;
	connection->pause_ms = monotonic_ms() + PAUSE_MS;
	DL_APPEND2(loop->pausing, connection, prev_paused, next_paused);
}

void loop_wake(struct loop *loop, struct connection *connection)
{
	forget_pause(loop, connection);
	if (!connection->is_due)
		DL_APPEND(loop->due, connection);
	connection->is_due = true;
}

void loop_remove(struct loop *loop, struct connection *connection)
{
	if (connection->is_due)
		DL_DELETE(loop->due, connection); // NOLINT(clang-analyzer-core.NullDereference): it is in it
	forget_pause(loop, connection);
	HASH_DEL(loop->connections, connection);
	connection_clear(connection);
	reports_add(
		&loop->gateway.reports,
		(struct gateway_report){GATEWAY_CLOSED, connection->ruleset->sandbox, .id = connection->id},
		"");
	free(connection);
}

/* To close with input unread would reset the connection, and could take the last response with it. */
static bool step_ending(struct connection *connection)
{
	struct wire *guest = &connection->guest, *server = &connection->server;
	if (connection->state)
		connection->protocol->stop(TAKE(connection->state));
	guest->should_end = server->should_end = true;
	wire_send(server);
	if (server->fd >= 0 && (server->is_shut || server->has_ended))
		wire_close(server, false);
	buffer_set_length(&guest->in, 0);
	const bool has_changed = wire_send(guest) | wire_receive(guest);
	if (guest->is_shut && guest->has_ended)
		connection->phase = ENDED;
	return has_changed;
}

static bool step(struct connection *connection)
{
	const unsigned phase = connection->phase;
	bool has_changed = false;
	if (phase >= ENDING)
		return phase == ENDING && step_ending(connection);
	if (phase == SPEAKING) {
		has_changed |= wire_receive(&connection->guest);
		has_changed |= wire_receive(&connection->server);
		has_changed |= connection->protocol->step(connection->state);
	} else {
		has_changed = handshake_step(connection);
	}
	if (connection->phase == CUT)
		return false;
	has_changed |= wire_send(&connection->server);
	has_changed |= wire_send(&connection->guest);
	if (connection->phase == SPEAKING &&
	    (connection->guest.is_deaf || (connection->guest.was_reset && !connection->guest.in.length)))
		connection->phase = CUT;
	return has_changed || connection->phase != phase;
}

static void take_turn(struct loop *loop, struct connection *connection)
{
	bool has_more = true;
	for (int i = 0; has_more && i < STEPS_IN_A_TURN; i++)
		has_more = step(connection);
	if (connection->phase >= ENDED) {
		loop_remove(loop, connection);
	} else if (has_more) {
		loop_wake(loop, connection);
	} else {
		wire_rest(&connection->guest);
		wire_rest(&connection->server);
		await_pause(loop, connection);
	}
}

void loop_run_due(struct loop *loop)
{
	struct connection *due = TAKE(loop->due), *connection, *next;
	DL_FOREACH_SAFE(due, connection, next) {
		connection->is_due = false;
		take_turn(loop, connection);
	}
}

static int time_to_sleep(const struct loop *loop)
{
	if (loop->due || !loop->pausing)
		return loop->due ? 0 : -1;
	const uint64_t now = monotonic_ms();
	return (int)(MAX(loop->pausing->pause_ms, now) - now);
}

/* Only once every event has been seen, or a gateway that is kept busy would take that for a server's pause.
 */
static void take_pauses(struct loop *loop)
{
	while (loop->pausing && loop->pausing->pause_ms <= monotonic_ms()) {
		struct connection *connection = loop->pausing;
		forget_pause(loop, connection);
		if (connection->protocol->pause(connection->state))
			loop_wake(loop, connection);
	}
}

bool loop_wait(struct loop *loop)
{
	struct epoll_event events[64];
	bool is_for_control = false;
	const int count = epoll_wait(loop->epoll, events, ARRAY_SIZE(events), time_to_sleep(loop));
	for (int i = 0; i < count; i++) {
		struct connection *connection = (struct connection *)(events[i].data.u64 & ~SERVER_SIDE);
		is_for_control |= !connection;
		if (!connection)
			continue;
		wire_note_events(events[i].data.u64 & SERVER_SIDE ? &connection->server : &connection->guest,
				 events[i].events);
		loop_wake(loop, connection);
	}
	if (count >= 0 && count < (int)ARRAY_SIZE(events))
		take_pauses(loop);
	return is_for_control;
}
