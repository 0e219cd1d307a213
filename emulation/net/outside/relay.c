#include "emulation/net/outside/relay.h"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "emulation/net/loopback.h"
#include "emulation/net/outside/course.h"
#include "emulation/net/outside/inspect.h"
#include "emulation/net/socket.h"
#include "emulation/net/stand_in.h"

/* The largest pipe that needs no privilege. */
#define CHUNK (1 << 20)
/* When stalled relays hold this much in all, they read less at a time. */
#define MAX_HELD_BYTES (16 << 20)
#define SMALL_CHUNK (4 << 10)
#define CHUNKS_PER_TURN 2
#define EVENTS_PER_TURN 8
/* What waits in the far end for a guest that does not read counts toward its memory. */
#define MOST_UNSENT_TO_GUEST (1 << 20)
/* The kernel doubles it. A longer queue would fall out of the CPU's cache. */
#define FAR_END_RECEIVE_BUFFER (512 << 10)
/* A reset comes after the bytes that came before it, unless their reader has had no room for this long. */
#define RESET_PATIENCE_MS 25
#define RESET_CHECK_MS 2

/* One direction. It waits for `from` to be readable, or else is writing out `held`. */
struct half {
	struct relay *relay;
	int from, to;
	struct io_op op;
	char *held;
	size_t held_size, held_sent;
	uint64_t bytes_read;
	bool has_ended;
	bool is_cut_short;     /* its source was reset before it had ended its stream */
	bool source_is_closed; /* so that nobody would read an answer */
};

struct checker {
	struct inspector inspector;
	struct network *network;
	struct course *course;
	bool has_told; /* of a name that it refused */
};

struct relay {
	uint64_t id;
	struct network *network;
	bool is_tcp;
	struct half outward, inward;
	struct course *course;   /* NULL unless a guest has connected to the outside */
	struct checker *checker; /* NULL once there is nothing to check */

	struct half *failed; /* the one whose source was reset */
	struct timer reset_check;
	uint64_t last_progress, reset_due_ms;
	UT_hash_handle hh;
};

static void on_readable(struct io_op *op, int events);

static struct half *opposite(struct half *half)
{
	return half == &half->relay->outward ? &half->relay->inward : &half->relay->outward;
}

static bool allows(struct inspector *inspector, const char *host)
{
	struct checker *checker = CONTAINER_OF(inspector, struct checker, inspector);
	checker->has_told = !egress_allows_claim(checker->network, &checker->course->route, host);
	course_note_claim(checker->course, host);
	return !checker->has_told;
}

static void stop_checking(struct relay *relay)
{
	if (relay->checker)
		inspector_clear(&relay->checker->inspector);
	free(TAKE(relay->checker));
}

static void drop_held(struct half *half)
{
	half->relay->network->relay_bytes -= half->held_size;
	half->held_size = 0;
	free(TAKE(half->held));
}

static void stop_half(struct half *half)
{
	reactor_cancel(half->relay->network->reactor, &half->op);
	drop_held(half);
	half->has_ended = true;
}

static void set_reset_on_close(const struct relay *relay, bool resets)
{
	reset_on_close(relay->outward.from, resets);
	reset_on_close(relay->inward.from, resets);
}

static void close_source(const struct half *half)
{
	epoll_ctl(half->relay->network->relay_events.fd, EPOLL_CTL_DEL, half->from, NULL);
	close(half->from);
}

static void relay_reset(struct relay *relay)
{
	stop_half(&relay->outward);
	stop_half(&relay->inward);
	close_source(&relay->outward);
	close_source(&relay->inward);
	timer_disarm(relay->network->reactor, &relay->reset_check);
	stop_checking(relay);
	course_free(relay->course);
	HASH_DEL(relay->network->relays, relay);
	free(relay);
}

/* The kernel goes on to deliver what it has been given. */
static void relay_close(struct relay *relay)
{
	set_reset_on_close(relay, false);
	relay_reset(relay);
}

static int queue_length(int fd, unsigned long request)
{
	int bytes = 0;
	ioctl(fd, request, &bytes);
	return bytes;
}

static uint64_t progress_of(const struct half *half)
{
	return half->bytes_read - (half->held ? half->held_size - half->held_sent : 0) -
	       queue_length(half->to, SIOCOUTQ);
}

static void check_reset(struct timer *timer)
{
	struct relay *relay = CONTAINER_OF(timer, struct relay, reset_check);
	const struct half *half = relay->failed;
	int unsent = queue_length(half->to, SIOCOUTQNSD);
	bool awaits_acknowledgement = queue_length(half->to, SIOCOUTQ) > unsent;
	uint64_t now = monotonic_ms(), progress = progress_of(half);
	if (awaits_acknowledgement || progress != relay->last_progress || !relay->reset_due_ms)
		relay->reset_due_ms = now + RESET_PATIENCE_MS;
	relay->last_progress = progress;
	if ((half->has_ended && !unsent) || now >= relay->reset_due_ms)
		relay_reset(relay);
	else
		timer_arm(relay->network->reactor, timer, RESET_CHECK_MS);
}

static bool has_lost_its_source(const struct half *half)
{
	return half->has_ended && half->source_is_closed;
}

/* After any change. It may free the relay. */
static void review(struct relay *relay)
{
	if (relay->failed)
		check_reset(&relay->reset_check);
	else if ((relay->outward.has_ended && relay->inward.has_ended) ||
		 has_lost_its_source(&relay->outward) || has_lost_its_source(&relay->inward))
		relay_close(relay);
}

/* What it had received can still be read, and nothing can be written to it. */
static void fail_source(struct half *half)
{
	struct relay *relay = half->relay;
	if (relay->failed && relay->failed != half) {
		relay_reset(relay);
		return;
	}
	relay->failed = half;
	stop_half(opposite(half));
	review(relay);
}

static void end_source(struct half *half)
{
	struct relay *relay = half->relay;
	half->has_ended = true;
	if (relay->is_tcp && half->is_cut_short) {
		fail_source(half);
		return;
	}
	shutdown(half->to, SHUT_WR);
	/* If the guest has closed its socket, a silent server must not keep the relay. */
	if (half == &relay->outward && relay->network->sockets)
		socket_scan_hurry(relay->network);
	review(relay);
}

static void fail_sink(struct half *half)
{
	if (half->relay->is_tcp) {
		fail_source(opposite(half));
		return;
	}
	/* A Unix socket may only have stopped reading. */
	half->has_ended = true;
	shutdown(half->from, SHUT_RD);
	review(half->relay);
}

/*
 * For one event: a hang-up, or room for what the opposite half holds. These have an epoll set of their own,
 * because io_uring ends every wait at once on a socket whose peer has shut down.
 */
static bool watch_source(struct half *half, int action)
{
	struct epoll_event event = {EPOLLONESHOT | (opposite(half)->held ? EPOLLOUT : 0), {.ptr = half}};
	return epoll_ctl(half->relay->network->relay_events.fd, action, half->from, &event) == 0;
}

static void await(struct half *half, int fd, unsigned events)
{
	half->op = (struct io_op){.kind = IO_POLL, .fd = fd, .events = events, .done = on_readable};
	reactor_start(half->relay->network->reactor, &half->op);
}

/* The reactor must not do the writing: that takes the socket's error, and a reset could then read as the end.
 */
static void write_later(struct half *half, char *bytes, size_t size)
{
	half->held = bytes;
	half->held_size = size;
	half->held_sent = 0;
	half->relay->network->relay_bytes += size;
	watch_source(opposite(half), EPOLL_CTL_MOD);
}

/* What came of moving one chunk. */
enum progress {
	MOVED,
	NOTHING_TO_READ, /* or, after a short read, most likely nothing */
	STALLED,
	SOURCE_ENDED,
	SOURCE_FAILED,
	SINK_FAILED,
	REFUSED,
};

static enum progress failed_read(int result)
{
	return result == -EAGAIN ? NOTHING_TO_READ : result ? SOURCE_FAILED : SOURCE_ENDED;
}

static enum progress moved(int size)
{
	return size < SMALL_CHUNK ? NOTHING_TO_READ : MOVED;
}

static enum progress failed_write(struct half *half, int err)
{
	/* The kernel reports an error once. It is EPIPE if the peer had ended its stream before. */
	opposite(half)->is_cut_short |= err != -EPIPE;
	return SINK_FAILED;
}

static bool passes_check(struct relay *relay, const uint8_t *bytes, size_t size)
{
	struct checker *checker = relay->checker;
	enum inspection outcome = inspect(&checker->inspector, bytes, size);
	if (outcome == INSPECT_REFUSE && !checker->has_told)
		egress_refuse(relay->network, &relay->course->route,
			      checker->inspector.state == IN_TLS
				      ? "its TLS hello is malformed or too long to be checked"
				      : "servers could disagree on what its HTTP request asks for");
	if (outcome == INSPECT_DONE)
		stop_checking(relay);
	return outcome != INSPECT_REFUSE;
}

static enum progress copy_chunk(struct half *half, size_t limit, bool is_checked)
{
	uint8_t *bytes = network_scratch(FOR_SENDING);
	int size = or_errno(recv(half->from, bytes, MIN(limit, NETWORK_SCRATCH_SIZE), 0));
	if (size <= 0)
		return failed_read(size);
	half->bytes_read += size;
	if (is_checked && !passes_check(half->relay, bytes, size))
		return REFUSED;
	int sent = or_errno(send(half->to, bytes, size, MSG_NOSIGNAL));
	if (sent == size || (sent < 0 && sent != -EAGAIN))
		return sent < 0 ? failed_write(half, sent) : moved(size);
	size_t left = size - MAX(sent, 0);
	write_later(half, memcpy(xresize(NULL, left, 1), bytes + size - left, left), left);
	return STALLED;
}

static void close_pipe(struct network *network)
{
	close_fd(&network->relay_pipe[0]);
	close_fd(&network->relay_pipe[1]);
}

/* All relays share one pipe, so it is left empty whatever happens. */
static enum progress splice_chunk(struct half *half, size_t limit)
{
	const int *pipe = half->relay->network->relay_pipe;
	int size = or_errno(splice(half->from, NULL, pipe[1], NULL, limit, SPLICE_F_NONBLOCK));
	if (size <= 0)
		return failed_read(size);
	half->bytes_read += size;
	int sent = or_errno(splice(pipe[0], NULL, half->to, NULL, size, SPLICE_F_NONBLOCK));
	if (sent == size)
		return moved(size);
	size_t left = size - MAX(sent, 0);
	AUTO_FREE char *bytes = xresize(NULL, left, 1);
	if (read(pipe[0], bytes, left) != (ssize_t)left) {
		close_pipe(half->relay->network);
		return REFUSED;
	}
	if (sent < 0 && sent != -EAGAIN)
		return failed_write(half, sent);
	write_later(half, TAKE(bytes), left);
	return STALLED;
}

static enum progress move_chunk(struct half *half)
{
	struct network *network = half->relay->network;
	size_t limit = network->relay_bytes < MAX_HELD_BYTES ? CHUNK : SMALL_CHUNK;
	bool is_checked = half == &half->relay->outward && half->relay->checker;
	return is_checked || network->relay_pipe[0] < 0 ? copy_chunk(half, limit, is_checked)
							: splice_chunk(half, limit);
}

static void go_on(struct half *half, enum progress progress)
{
	for (int i = 0; i < CHUNKS_PER_TURN && progress == MOVED; i++)
		progress = move_chunk(half);
	half->is_cut_short |= progress == SOURCE_FAILED;
	if (progress == MOVED || progress == NOTHING_TO_READ)
		await(half, half->from, POLLIN);
	else if (progress == SOURCE_ENDED || progress == SOURCE_FAILED)
		end_source(half);
	else if (progress == SINK_FAILED)
		fail_sink(half);
	else if (progress == REFUSED)
		relay_reset(half->relay);
}

static void on_readable(struct io_op *op, int events)
{
	go_on(CONTAINER_OF(op, struct half, op), events < 0 ? SOURCE_FAILED : MOVED);
}

static void write_held(struct half *half)
{
	int sent = or_errno(send(half->to, half->held + half->held_sent, half->held_size - half->held_sent,
				 MSG_NOSIGNAL));
	half->held_sent += MAX(sent, 0);
	if (sent != -EAGAIN && (sent < 0 || half->held_sent == half->held_size))
		drop_held(half);
	watch_source(opposite(half), EPOLL_CTL_MOD);
	if (!half->held)
		go_on(half, sent < 0 ? failed_write(half, sent) : MOVED);
}

static void note_close(struct half *half)
{
	half->source_is_closed = true;
	review(half->relay);
}

/* One at a time, since each may free a relay that the next is about. */
static void on_events(struct io_op *op, int events UNUSED)
{
	struct epoll_event event;
	for (int i = 0; i < EVENTS_PER_TURN && epoll_wait(op->fd, &event, 1, 0) == 1; i++) {
		struct half *half = event.data.ptr;
		if (opposite(half)->held)
			write_held(opposite(half));
		else if (!half->relay->is_tcp)
			note_close(half);
		else if (event.events & EPOLLERR)
			fail_source(half);
	}
	reactor_start(CONTAINER_OF(op, struct network, relay_events)->reactor, op);
}

static void open_shared(struct network *network)
{
	if (network->relay_pipe[0] < 0 && pipe2(network->relay_pipe, O_CLOEXEC | O_NONBLOCK) == 0)
		fcntl(network->relay_pipe[0], F_SETPIPE_SZ, CHUNK);
	struct io_op *op = &network->relay_events;
	if (op->fd >= 0)
		return;
	*op = (struct io_op){IO_POLL, epoll_create1(EPOLL_CLOEXEC), .events = POLLIN, .done = on_events};
	if (op->fd >= 0)
		reactor_start(network->reactor, op);
}

static void tune(const struct relay *relay, int guest_fd, int host_fd)
{
	if (!relay->is_tcp) {
		widen_send_buffer(guest_fd);
		return;
	}
	/* Each sender has already chosen when to send. And the guest cannot probe a silent peer, so the host
	 * does. */
	setsockopt(guest_fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	setsockopt(host_fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	setsockopt(host_fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
	setsockopt(guest_fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){MOST_UNSENT_TO_GUEST}, sizeof(int));
	setsockopt(guest_fd, SOL_SOCKET, SO_RCVBUF, &(int){FAR_END_RECEIVE_BUFFER}, sizeof(int));
	/* If trapbox is killed, no peer may take what it has had so far for the whole. */
	set_reset_on_close(relay, true);
}

uint64_t relay_new_id(struct network *network)
{
	return ++network->last_relay_id;
}

void relay_start(struct network *network, int guest_fd, int host_fd, const struct route *route, uint64_t id)
{
	open_shared(network);
	int protocol = 0;
	getsockopt(guest_fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof(protocol)});

	struct relay *relay = NEW(struct relay);
	*relay = (struct relay){
		.id = id,
		.network = network,
		.is_tcp = protocol == IPPROTO_TCP,
		.outward = {.relay = relay, .from = guest_fd, .to = host_fd},
		.inward = {.relay = relay, .from = host_fd, .to = guest_fd},
		.reset_check.fire = check_reset,
	};
	HASH_ADD(hh, network->relays, id, sizeof(id), relay);
	tune(relay, guest_fd, host_fd);
	relay->course = route ? course_new(network, route) : NULL;
	if (route && relay->course->is_checked) {
		relay->checker = NEW(struct checker);
		*relay->checker = (struct checker){{.allows = allows}, network, .course = relay->course};
	}
	if (!watch_source(&relay->outward, EPOLL_CTL_ADD) || !watch_source(&relay->inward, EPOLL_CTL_ADD)) {
		relay_reset(relay);
		return;
	}
	await(&relay->outward, guest_fd, POLLIN);
	/* The far end may still be connecting, and a shutdown would end that. */
	await(&relay->inward, guest_fd, POLLOUT);
}

static struct relay *relay_find(const struct network *network, uint64_t id)
{
	struct relay *relay;
	HASH_FIND(hh, network->relays, &id, sizeof(id), relay);
	return relay;
}

void relay_note_close(struct network *network, uint64_t id)
{
	struct relay *relay = relay_find(network, id);
	if (relay)
		note_close(&relay->outward);
}

void relay_set_tcp_option(struct network *network, uint64_t id, int name, int value)
{
	const struct relay *relay = relay_find(network, id);
	if (relay)
		setsockopt(relay->outward.to, IPPROTO_TCP, name, &value, sizeof(value));
}

void relays_cut_refused(struct network *network, bool refuses_all)
{
	struct relay *relay, *next;
	HASH_ITER(hh, network->relays, relay, next)
		if (relay->course &&
		    !course_may_go_on(network, relay->course, relay->outward.to, refuses_all))
			relay_reset(relay);
}

void relays_cut_inbound(struct network *network, bool (*is_meant)(int host_fd, const void *context),
			const void *context)
{
	struct relay *relay, *next;
	HASH_ITER(hh, network->relays, relay, next)
		if (relay->is_tcp && !relay->course && is_meant(relay->outward.to, context))
			relay_reset(relay);
}

size_t relay_count(const struct network *network)
{
	return HASH_COUNT(network->relays);
}

uint64_t relays_progress(const struct network *network)
{
	uint64_t sum = 0;
	for (const struct relay *relay = network->relays; relay; relay = relay->hh.next)
		sum += progress_of(&relay->outward);
	return sum;
}

size_t relays_destroy(struct network *network)
{
	size_t undelivered = 0;
	struct relay *relay, *next;
	HASH_ITER(hh, network->relays, relay, next) {
		undelivered += relay->outward.held && !relay->failed;
		relay_reset(relay);
	}
	reactor_cancel(network->reactor, &network->relay_events);
	close_fd(&network->relay_events.fd);
	close_pipe(network);
	return undelivered;
}
