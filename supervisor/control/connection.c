/* One client's byte stream: frames in, frames out, and never a wait. */
#include <poll.h>

#include "base/clock.h"
#include "supervisor/control/calls.h"

#define READ_BYTES (256 << 10)
/* With this much unwritten, streams pause. */
#define FULL_BYTES (512 << 10)
/* With this much, requests are no longer read either. */
#define BACKED_UP_BYTES (8 << 20)
#define MAX_FRAMES_AT_ONCE 64
#define MAX_IDLE_CAPACITY (2 << 20)

static struct reactor *reactor_of(const struct connection *connection)
{
	return connection->server->sandbox->reactor;
}

static size_t unwritten(const struct connection *connection)
{
	return connection->outgoing.length - connection->sent;
}

bool connection_is_full(const struct connection *connection)
{
	return unwritten(connection) >= FULL_BYTES;
}

void connection_flush_soon(struct connection *connection)
{
	if (connection->server->sandbox && connection->flush.state == IO_IDLE &&
	    connection->write_wait.state == IO_IDLE)
		reactor_post(reactor_of(connection), &connection->flush);
}

void connection_send(struct connection *connection, Trapbox__Response *response)
{
	frame_add(&connection->outgoing, &response->base);
	connection_flush_soon(connection);
}

void connection_fail(struct connection *connection, uint64_t id, Trapbox__Error__Kind kind, int err,
		     const char *message)
{
	frame_add_error(&connection->outgoing, id, kind, err, message);
	connection_flush_soon(connection);
}

void connection_leave_reactor(struct connection *connection)
{
	reactor_cancel(reactor_of(connection), &connection->read_wait);
	reactor_cancel(reactor_of(connection), &connection->write_wait);
	reactor_cancel(reactor_of(connection), &connection->flush);
}

static void connection_free(struct connection *connection)
{
	while (connection->calls)
		call_free(connection->calls);
	if (connection->server->sandbox)
		connection_leave_reactor(connection);
	DL_DELETE(connection->server->connections, connection);
	close_fd(&connection->read_wait.fd);
	if (connection->descriptors > 0)
		close(connection->descriptors);
	user_stream_close(&connection->in);
	user_stream_close(&connection->out);
	buffer_free(&connection->incoming);
	buffer_free(&connection->outgoing);
	free(connection);
}

/* EAGAIN if some is left. */
static int write_out(struct connection *connection)
{
	struct buffer *outgoing = &connection->outgoing;
	int count = 0;
	while (unwritten(connection) && count >= 0) {
		count = user_stream_write(&connection->out, outgoing->data + connection->sent,
					  MIN(unwritten(connection), BACKED_UP_BYTES));
		connection->sent += MAX(count, 0);
	}
	if (connection->sent && connection->sent >= unwritten(connection)) {
		buffer_drop_front(outgoing, connection->sent);
		connection->sent = 0;
	}
	if (!outgoing->length && outgoing->capacity > MAX_IDLE_CAPACITY)
		buffer_free(outgoing);
	return MIN(count, 0);
}

int connection_flush_now(struct connection *connection)
{
	int err;
	while ((err = write_out(connection)) == -EAGAIN)
		poll(&(struct pollfd){connection->out.fd, POLLOUT, 0}, 1, -1);
	return err;
}

/* An owner that has only closed its writing end can still be told how things ended. */
static void hang_up(struct connection *connection)
{
	if (connection->role == CONNECTION_OWNER) {
		sandbox_end_for(connection->server->sandbox, "stopped", 0);
		return;
	}
	write_out(connection);
	connection_free(connection);
}

static void await_requests(struct connection *connection)
{
	connection->is_backed_up = unwritten(connection) >= BACKED_UP_BYTES;
	connection->read_wait.events = connection->is_backed_up ? POLLRDHUP : POLLIN;
	reactor_start(reactor_of(connection), &connection->read_wait);
}

/* Gives how many bytes it has dealt with: 0 if they are not a whole frame yet. */
static size_t take_frame(struct connection *connection, const uint8_t *bytes, size_t size)
{
	if (connection->to_skip) {
		size_t skipped = MIN(size, connection->to_skip);
		connection->to_skip -= skipped;
		return skipped;
	}
	if (size < FRAME_HEADER_BYTES)
		return 0;
	uint32_t length = frame_length(bytes);
	if (length > FRAME_MAX_BYTES) {
		connection_fail(connection, 0, ERROR_KIND(BAD_FRAME), -EMSGSIZE, FRAME_TOO_LONG);
		connection->to_skip = length;
		return FRAME_HEADER_BYTES;
	}
	if (size - FRAME_HEADER_BYTES < length)
		return 0;
	requests_take_frame(connection, bytes + FRAME_HEADER_BYTES, length);
	return FRAME_HEADER_BYTES + length;
}

/* False if it has stopped with frames left, to give the guests or the client a turn. */
static bool take_frames(struct connection *connection)
{
	struct buffer *incoming = &connection->incoming;
	size_t used = 0, step = 1;
	for (int count = 0; step && count < MAX_FRAMES_AT_ONCE && unwritten(connection) < BACKED_UP_BYTES &&
			    !connection->server->sandbox->ended;
	     count++) {
		step = take_frame(connection, (uint8_t *)buffer_text(incoming) + used,
				  incoming->length - used);
		used += step;
	}
	if (used)
		buffer_drop_front(incoming, used);
	return !step;
}

static int read_more(struct connection *connection)
{
	struct buffer *incoming = &connection->incoming;
	int count = user_stream_read(&connection->in, buffer_reserve(incoming, READ_BYTES), READ_BYTES);
	buffer_set_length(incoming, incoming->length + MAX(count, 0));
	return count == -EAGAIN ? 0 : count ? MIN(count, 0) : -EPIPE;
}

/* `events` is 0 for a turn that was posted to go on with frames that have been read already. */
static void on_readable(struct io_op *op, int events)
{
	struct connection *connection = CONTAINER_OF(op, struct connection, read_wait);
	if (connection->is_backed_up || (events && read_more(connection)))
		hang_up(connection);
	else if (take_frames(connection) || unwritten(connection) >= BACKED_UP_BYTES)
		await_requests(connection);
	else if (!connection->server->sandbox->ended)
		reactor_post(reactor_of(connection), op);
}

static void flush(struct connection *connection)
{
	struct reactor *reactor = reactor_of(connection);
	int err = write_out(connection);
	if (err && err != -EAGAIN) {
		hang_up(connection);
		return;
	}
	if (err)
		reactor_start(reactor, &connection->write_wait);
	if (connection->is_backed_up && !connection_is_full(connection)) {
		connection->is_backed_up = false;
		reactor_cancel(reactor, &connection->read_wait);
		reactor_post(reactor, &connection->read_wait);
	}
	calls_offer_room(connection);
}

static void on_writable(struct io_op *op, int events UNUSED)
{
	flush(CONTAINER_OF(op, struct connection, write_wait));
}

static void on_flush(struct io_op *op, int result UNUSED)
{
	flush(CONTAINER_OF(op, struct connection, flush));
}

int control_connect(struct control_server *server, int in_fd, int out_fd, enum connection_role role,
		    struct connection **connection)
{
	struct connection *made = NEW(struct connection);
	*made = (struct connection){.server = server, .role = role, .out.fd = -1, .flush.done = on_flush};
	/* Not `in`: a FIFO that was reopened after its writer had gone does not report the end. */
	made->read_wait = (struct io_op){.kind = IO_POLL, .fd = copy_above_stdio(in_fd), .done = on_readable};
	DL_APPEND(server->connections, made);
	int err = user_stream_open(&made->in, in_fd, O_RDONLY)
			  ?: user_stream_open(&made->out, out_fd, O_WRONLY);
	err = err ?: MIN(made->read_wait.fd, 0);
	if (err) {
		connection_free(made);
		return err;
	}
	made->write_wait =
		(struct io_op){.kind = IO_POLL, .fd = made->out.fd, .events = POLLOUT, .done = on_writable};
	await_requests(made);
	*connection = made;
	return 0;
}

void connection_finish(struct connection *connection, uint64_t deadline_ms)
{
	for (uint64_t now; write_out(connection) == -EAGAIN && (now = monotonic_ms()) < deadline_ms;)
		poll(&(struct pollfd){connection->out.fd, POLLOUT, 0}, 1, (int)(deadline_ms - now));
	connection_free(connection);
}

Trapbox__Response *link_take_response(struct connection *link)
{
	if (!unwritten(link)) {
		buffer_free(&link->outgoing);
		link->sent = 0;
		return NULL;
	}
	const uint8_t *frame = (uint8_t *)link->outgoing.data + link->sent;
	link->sent += FRAME_HEADER_BYTES + frame_length(frame);
	Trapbox__Response *response =
		trapbox__response__unpack(NULL, frame_length(frame), frame + FRAME_HEADER_BYTES);
	if (!response)
		out_of_memory();
	return response;
}

void link_close(struct connection *link)
{
	while (link->calls)
		call_free(link->calls);
	reactor_cancel(reactor_of(link), &link->flush);
	buffer_free(&link->outgoing);
}
