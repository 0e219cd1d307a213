#include "emulation/net/relay.h"

#include <netinet/tcp.h>
#include <poll.h>

#include "base/clock.h"
#include "emulation/net/inspect.h"
#include "emulation/net/stand_in.h"

/* The largest pipe that needs no privilege. */
#define CHUNK (1 << 20)
/* When stalled relays hold this much in all, they read less at a time. */
#define MAX_HELD_BYTES (16 << 20)
#define SMALL_CHUNK (4 << 10)
#define CHUNKS_PER_TURN 2
#define HALF_CLOSED_CHECK_MS 500
#define FAREWELL_MS 2000

/* One direction. It waits for `from` to be readable, or else is writing out `held`. */
struct lane {
	struct relay *relay;
	int from, to;
	struct io_op op;
	char *held;
	size_t held_size;
	bool has_ended;
};

struct checker {
	struct inspector inspector;
	struct network *network;
	struct route route;
};

struct relay {
	struct network *network;
	struct lane outward, inward;
	struct checker *checker; /* NULL once there is nothing to check */
	struct relay *prev, *next;
};

static void on_readable(struct io_op *op, int events);

static bool allows(struct inspector *inspector, const char *host)
{
	struct checker *checker = CONTAINER_OF(inspector, struct checker, inspector);
	return egress_allows_claim(checker->network, &checker->route, host);
}

static void stop_checking(struct relay *relay)
{
	if (relay->checker)
		inspector_clear(&relay->checker->inspector);
	free(TAKE(relay->checker));
}

static void drop_held(struct lane *lane)
{
	lane->relay->network->relay_bytes -= lane->held_size;
	lane->held_size = 0;
	free(TAKE(lane->held));
}

static void relay_free(struct relay *relay)
{
	struct network *network = relay->network;
	reactor_cancel(network->reactor, &relay->outward.op);
	reactor_cancel(network->reactor, &relay->inward.op);
	drop_held(&relay->outward);
	drop_held(&relay->inward);
	close(relay->outward.from);
	close(relay->inward.from);
	stop_checking(relay);
	DL_DELETE(network->relays, relay);
	free(relay);
}

static void await_input(struct lane *lane)
{
	lane->op = (struct io_op){.kind = IO_POLL, .fd = lane->from, .events = POLLIN, .done = on_readable};
	reactor_start(lane->relay->network->reactor, &lane->op);
}

static bool guest_is_gone(const struct relay *relay)
{
	return relay->outward.has_ended && poll(&(struct pollfd){.fd = relay->outward.from}, 1, 0) > 0;
}

static void check_half_closed(struct timer *timer)
{
	struct network *network = CONTAINER_OF(timer, struct network, relay_check);
	struct relay *relay, *next;
	DL_FOREACH_SAFE(network->relays, relay, next) {
		if (guest_is_gone(relay))
			relay_free(relay);
		else if (relay->outward.has_ended)
			timer_arm(network->reactor, timer, HALF_CLOSED_CHECK_MS);
	}
}

/* Passes on the end of the stream or, after a failed write, that nobody is reading. */
static void end_lane(struct lane *lane, bool could_not_write)
{
	struct relay *relay = lane->relay;
	lane->has_ended = true;
	shutdown(could_not_write ? lane->from : lane->to, could_not_write ? SHUT_RD : SHUT_WR);
	if ((relay->outward.has_ended && relay->inward.has_ended) || guest_is_gone(relay)) {
		relay_free(relay);
	} else if (relay->outward.has_ended) {
		/* A silent server must not keep the relay, and io_uring cannot wait for a close after a
		 * shutdown. */
		relay->network->relay_check.fire = check_half_closed;
		timer_arm(relay->network->reactor, &relay->network->relay_check, HALF_CLOSED_CHECK_MS);
	}
}

static void on_written(struct io_op *op, int result)
{
	struct lane *lane = CONTAINER_OF(op, struct lane, op);
	if (result > 0 && (size_t)result < op->size) {
		op->data = (char *)op->data + result;
		op->size -= result;
		reactor_start(lane->relay->network->reactor, op);
		return;
	}
	drop_held(lane);
	if (result > 0)
		on_readable(op, POLLIN);
	else
		end_lane(lane, true);
}

static void write_later(struct lane *lane, char *bytes, size_t size)
{
	lane->held = bytes;
	lane->held_size = size;
	lane->relay->network->relay_bytes += size;
	lane->op = (struct io_op){
		.kind = IO_WRITE, .fd = lane->to, .data = bytes, .size = size, .done = on_written};
	reactor_start(lane->relay->network->reactor, &lane->op);
}

/* What came of moving one chunk. */
enum progress {
	MOVED,
	NOTHING_TO_READ,
	STALLED,
	SOURCE_ENDED,
	SINK_ENDED,
	REFUSED,
};

static enum progress failed_read(int result)
{
	return result == -EAGAIN ? NOTHING_TO_READ : SOURCE_ENDED;
}

static bool passes_check(struct relay *relay, const uint8_t *bytes, size_t size)
{
	enum inspection outcome = inspect(&relay->checker->inspector, bytes, size);
	if (outcome == INSPECT_DONE)
		stop_checking(relay);
	return outcome != INSPECT_REFUSE;
}

static enum progress copy_chunk(struct lane *lane, size_t limit, bool is_checked)
{
	uint8_t *bytes = lane->relay->network->scratch;
	int size = or_errno(recv(lane->from, bytes, MIN(limit, NETWORK_SCRATCH_SIZE), 0));
	if (size <= 0)
		return failed_read(size);
	if (is_checked && !passes_check(lane->relay, bytes, size))
		return REFUSED;
	int sent = or_errno(send(lane->to, bytes, size, MSG_NOSIGNAL));
	if (sent == size || (sent < 0 && sent != -EAGAIN))
		return sent < 0 ? SINK_ENDED : MOVED;
	size_t left = size - MAX(sent, 0);
	write_later(lane, memcpy(xresize(NULL, left, 1), bytes + size - left, left), left);
	return STALLED;
}

static void close_pipe(struct network *network)
{
	close_fd(&network->relay_pipe[0]);
	close_fd(&network->relay_pipe[1]);
}

/* All relays share one pipe, so it is left empty whatever happens. */
static enum progress splice_chunk(struct lane *lane, size_t limit)
{
	const int *pipe = lane->relay->network->relay_pipe;
	int size = or_errno(splice(lane->from, NULL, pipe[1], NULL, limit, SPLICE_F_NONBLOCK));
	if (size <= 0)
		return failed_read(size);
	int sent = or_errno(splice(pipe[0], NULL, lane->to, NULL, size, SPLICE_F_NONBLOCK));
	if (sent == size)
		return MOVED;
	size_t left = size - MAX(sent, 0);
	AUTO_FREE char *bytes = xresize(NULL, left, 1);
	if (read(pipe[0], bytes, left) != (ssize_t)left) {
		close_pipe(lane->relay->network);
		return SINK_ENDED;
	}
	if (sent < 0 && sent != -EAGAIN)
		return SINK_ENDED;
	write_later(lane, TAKE(bytes), left);
	return STALLED;
}

static enum progress move_chunk(struct lane *lane)
{
	struct network *network = lane->relay->network;
	size_t limit = network->relay_bytes < MAX_HELD_BYTES ? CHUNK : SMALL_CHUNK;
	bool is_checked = lane == &lane->relay->outward && lane->relay->checker;
	return is_checked || network->relay_pipe[0] < 0 ? copy_chunk(lane, limit, is_checked)
							: splice_chunk(lane, limit);
}

static void on_readable(struct io_op *op, int events)
{
	struct lane *lane = CONTAINER_OF(op, struct lane, op);
	enum progress progress = events < 0 ? SOURCE_ENDED : MOVED;
	for (int i = 0; i < CHUNKS_PER_TURN && progress == MOVED; i++)
		progress = move_chunk(lane);
	if (progress == MOVED || progress == NOTHING_TO_READ)
		await_input(lane);
	else if (progress == REFUSED)
		relay_free(lane->relay);
	else if (progress != STALLED)
		end_lane(lane, progress == SINK_ENDED);
}

void relay_start(struct network *network, int guest_fd, int host_fd, const struct route *route)
{
	if (network->relay_pipe[0] < 0 && pipe2(network->relay_pipe, O_CLOEXEC | O_NONBLOCK) == 0)
		fcntl(network->relay_pipe[0], F_SETPIPE_SZ, CHUNK);
	/* The guest has already chosen when to send. And it cannot probe a silent peer, so the host does. */
	setsockopt(host_fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	setsockopt(host_fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));

	widen_send_buffer(guest_fd);

	struct relay *relay = NEW(struct relay);
	relay->network = network;
	relay->outward = (struct lane){.relay = relay, .from = guest_fd, .to = host_fd};
	relay->inward = (struct lane){.relay = relay, .from = host_fd, .to = guest_fd};
	if (route && egress_checks_claims(network, route)) {
		relay->checker = NEW(struct checker);
		*relay->checker = (struct checker){{.allows = allows}, network, *route};
	}
	DL_APPEND(network->relays, relay);
	await_input(&relay->outward);
	await_input(&relay->inward);
}

void relays_destroy(struct network *network)
{
	/* With the guests gone each relay ends by itself, unless its peer is not reading. */
	check_half_closed(&network->relay_check);
	/* A child's have had their time, during which the others' calls were served. */
	uint64_t deadline = network->sandbox->family.parent ? 0 : monotonic_ms() + FAREWELL_MS;
	for (uint64_t now; network->relays && (now = monotonic_ms()) < deadline;) {
		struct pollfd ready = {.fd = network->reactor->fd, .events = POLLIN};
		int timeout = network->reactor->finished ? 0 : (int)(deadline - now);
		reactor_dispatch(network->reactor, poll(&ready, 1, timeout) > 0);
	}
	while (network->relays)
		relay_free(network->relays);
	timer_disarm(network->reactor, &network->relay_check);
	close_pipe(network);
}
