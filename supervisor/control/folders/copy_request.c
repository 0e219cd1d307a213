/* The supervisor's side of a Copy: it serves the process that the door starts, and passes on its last word.
 */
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
	AUTO_MESSAGE Trapbox__Response *response =
		size <= FRAME_HEADER_BYTES
			? NULL
			: trapbox__response__unpack(NULL, size - FRAME_HEADER_BYTES,
						    (uint8_t *)copy->frame.data + FRAME_HEADER_BYTES);
	if (response)
		call_finish(copy->call, response);
	else
		call_fail(copy->call, ERROR_KIND(FAILED), -EIO, "the process that was copying has died");
}

static int make_sockets(int type, int *ours, int *theirs)
{
	int ends[2] = {-1, -1};
	const int err = or_errno(socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends));
	*ours = ends[0];
	*theirs = ends[1];
	return err ?: set_nonblocking(*ours, true);
}

int handle_copy(struct control_call *call, const Trapbox__Request *request UNUSED)
{
	static const struct call_kind kind = {.release = release};
	AUTO_CLOSE int ours = -1, theirs = -1, our_outcome = -1, their_outcome = -1, their_descriptors = -1;
	struct connection *connection;
	int err = make_sockets(SOCK_STREAM, &ours, &theirs)
			  ?: make_sockets(SOCK_STREAM, &our_outcome, &their_outcome);
	err = err ?: control_connect(call->server, ours, ours, CONNECTION_VISITOR, &connection);
	/* Inside a sandbox, the files are the outer supervisor's. */
	if (!err && !call->server->relay)
		err = make_sockets(SOCK_SEQPACKET, &connection->descriptors, &their_descriptors);
	err = err
		      ?: door_offer_copy(call->server, call->connection->number_at_door, theirs,
					 their_outcome, their_descriptors);
	if (err)
		return report_errno(err, "cannot start the copy");
	struct copy_call *copy = call->data = NEW(struct copy_call);
	*copy = (struct copy_call){
		call, take_fd(&ours),
		.outcome = {
			.kind = IO_POLL, .fd = take_fd(&our_outcome), .events = POLLIN, .done = on_outcome}};
	call->kind = &kind;
	reactor_start(call->server->sandbox->reactor, &copy->outcome);
	return 0;
}
