/*
 * Passes a client's requests on to the child's server in the supervisor, and the responses back, frame by
 * frame. Each client has its own pipes, so ids need no translating and a slow client holds up only itself.
 */
#include <poll.h>

#include "supervisor/nesting/inner.h"

/* No client can use this id, so the link can be a call of the connection's, which ends and waits as they do.
 */
#define LINK_ID 0
#define READ_BYTES (256 << 10)

struct link {
	struct control_call *call;
	int requests;
	struct io_op responses; /* its descriptor is -1 once the server has gone */
	struct buffer unread;   /* the start of a frame */
};

static struct reactor *reactor_of(const struct link *link)
{
	return link->call->server->sandbox->reactor;
}

/* False if there was nothing. */
static bool pass_responses(struct link *link)
{
	struct buffer *unread = &link->unread;
	struct connection *connection = link->call->connection;
	int count = or_errno(read(link->responses.fd, buffer_reserve(unread, READ_BYTES), READ_BYTES));
	buffer_set_length(unread, unread->length + MAX(count, 0));
	if (count <= 0 && count != -EAGAIN) {
		reactor_cancel(reactor_of(link), &link->responses);
		close_fd(&link->responses.fd);
	}
	size_t whole = 0;
	while (unread->length - whole >= FRAME_HEADER_BYTES &&
	       unread->length - whole - FRAME_HEADER_BYTES >= frame_length(unread->data + whole))
		whole += FRAME_HEADER_BYTES + frame_length(unread->data + whole);
	if (whole) {
		buffer_add(&connection->outgoing, unread->data, whole);
		buffer_drop_front(unread, whole);
		connection_flush_soon(connection);
	}
	return count > 0;
}

static void await_responses(struct control_call *call)
{
	struct link *link = call->data;
	if (connection_is_full(call->connection))
		call_await_room(call);
	else if (link->responses.fd >= 0 && link->responses.state == IO_IDLE)
		reactor_start(reactor_of(link), &link->responses);
}

static void on_responses(struct io_op *op, int events UNUSED)
{
	struct link *link = CONTAINER_OF(op, struct link, responses);
	pass_responses(link);
	await_responses(link->call);
}

/* The server has written its last by now. */
static void on_end(struct control_call *call)
{
	while (pass_responses(call->data))
		;
	call_free(call);
}

static void release(struct control_call *call)
{
	AUTO_FREE struct link *link = call->data;
	reactor_cancel(reactor_of(link), &link->responses);
	close_fd(&link->responses.fd);
	close_fd(&link->requests);
	buffer_free(&link->unread);
}

static int find_link(const struct inner *inner, struct connection *connection, struct link **link)
{
	static const struct call_kind kind = {
		.on_room = await_responses, .on_end = on_end, .release = release};
	const uint64_t id = LINK_ID;
	struct control_call *call;
	HASH_FIND(hh, connection->calls, &id, sizeof(id), call);
	if (call) {
		*link = call->data;
		return 0;
	}
	struct child_pipes pipes = {-1, -1};
	int err = inner_give_order(inner, ORDER_CONNECT, (uintptr_t)&pipes);
	if (err)
		return err;
	set_nonblocking(pipes.requests, true);
	set_nonblocking(pipes.responses, true);
	call = call_new(connection, id);
	call->kind = &kind;
	call->data = *link = NEW(struct link);
	**link = (struct link){
		.call = call,
		.requests = pipes.requests,
		.responses = {
			.kind = IO_POLL, .fd = pipes.responses, .events = POLLIN, .done = on_responses}};
	await_responses(call);
	return 0;
}

/* The supervisor reads whenever its responses are taken, so this waits for no client and no command. */
static int send_frame(struct link *link, const struct buffer *frame)
{
	for (size_t sent = 0; sent < frame->length;) {
		int count = or_errno(write(link->requests, frame->data + sent, frame->length - sent));
		if (count < 0 && count != -EAGAIN)
			return -ESHUTDOWN;
		sent += MAX(count, 0);
		struct pollfd fds[] = {{link->requests, POLLOUT, 0}, {link->responses.fd, POLLIN, 0}};
		if (count < 0 && poll(fds, ARRAY_SIZE(fds), -1) > 0 && fds[1].revents)
			pass_responses(link);
	}
	return 0;
}

static void take_request(struct connection *connection, const Trapbox__Request *request)
{
	const struct inner *inner = CONTAINER_OF(connection->server->relay, struct inner, relay);
	if (request->body_case == TRAPBOX__REQUEST__BODY_DIFF ||
	    request->body_case == TRAPBOX__REQUEST__BODY_APPLY ||
	    request->body_case == TRAPBOX__REQUEST__BODY_HOLD) {
		inner_review(inner, connection, request);
		return;
	}
	AUTO_BUFFER struct buffer frame = {0};
	frame_add(&frame, &request->base);
	struct link *link;
	int err = find_link(inner, connection, &link) ?: send_frame(link, &frame);
	/* If the child is ending, Ended is the answer. */
	if (err && err != -ESHUTDOWN && err != -ESRCH)
		connection_fail(connection, request->id, ERROR_KIND(FAILED), err, NULL);
}

struct request_relay *inner_relay(struct inner *inner)
{
	inner->relay = (struct request_relay){take_request, inner_update};
	return &inner->relay;
}
