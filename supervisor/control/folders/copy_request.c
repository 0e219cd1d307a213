/* The supervisor's side of a Copy: it serves the process that the door starts, and passes on its last word. */
#include <poll.h>
#include <sys/socket.h>

#include "base/message.h"
#include "supervisor/control/handlers.h"

struct copy_call {
	struct control_call *call;
	int connection; /* our end, to hang up with */
	struct io_op outcome;
	struct buffer frame;
};

static void release(struct control_call *call)
{
	AUTO_FREE struct copy_call *copy = call->data;
	reactor_cancel(call->server->sandbox->reactor, &copy->outcome);
	shutdown(copy->connection, SHUT_RDWR);
	close(copy->connection);
	close(copy->outcome.fd);
	buffer_free(&copy->frame);
}

/* The copier's stream ends when it has, and so when it has removed its drafts. */
static void on_outcome(struct io_op *op, int events UNUSED)
{
	struct copy_call *copy = CONTAINER_OF(op, struct copy_call, outcome);
	if (read_to_end(op->fd, &copy->frame, FRAME_MAX_BYTES) == -EAGAIN) {
		reactor_start(copy->call->server->sandbox->reactor, op);
		return;
	}
	const size_t size = copy->frame.length;
	AUTO_MESSAGE Trapbox__Response *response = size <= FRAME_HEADER_BYTES ? NULL : trapbox__response__unpack(NULL, size - FRAME_HEADER_BYTES, (uint8_t *)copy->frame.data + FRAME_HEADER_BYTES);
	if (response)
		call_finish(copy->call, response);
	else
		call_fail(copy->call, ERROR_KIND(FAILED), -EIO, "the process that was copying has died");
}

int handle_copy(struct control_call *call, const Trapbox__Request *request UNUSED)
{
	static const struct call_kind kind = {.release = release};
	int requests[2] = {-1, -1}, outcome[2] = {-1, -1};
	int err = or_errno(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, requests)) ?: or_errno(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, outcome));
	AUTO_CLOSE int ours = requests[0], theirs = requests[1], our_outcome = outcome[0], their_outcome = outcome[1];
	struct connection *connection;
	err = err ?: set_nonblocking(our_outcome, true) ?: control_connect(call->server, ours, ours, CONNECTION_VISITOR, &connection);
	err = err ?: door_offer_copy(call->server, call->connection->number_at_door, theirs, their_outcome);
	if (err)
		return report_errno(err, "cannot start the copy");
	struct copy_call *copy = call->data = NEW(struct copy_call);
	*copy = (struct copy_call){call, take_fd(&ours), .outcome = {.kind = IO_POLL, .fd = take_fd(&our_outcome), .events = POLLIN, .done = on_outcome}};
	call->kind = &kind;
	reactor_start(call->server->sandbox->reactor, &copy->outcome);
	return 0;
}
