/*
 * The control server of a long-lived child. Its only client is the trapbox that asked for the child, by a
 * pair of pipes for each client of its own. That trapbox greets them, and does diff and apply with its own
 * rights.
 */
#include "base/message.h"
#include "emulation/core/memory.h"
#include "emulation/process/jobs.h"
#include "supervisor/control/calls.h"
#include "supervisor/control/processes/background.h"
#include "supervisor/nesting/child_parts.h"
#include "vfs/fs/overlay/overlay.h"

/* Its pointer, and the least that malloc takes. */
#define STRING_OVERHEAD_BYTES 40

void child_server_open(struct child *child)
{
	struct state *state = &child->state;
	/* From here on they only spell the sandbox's snapshots. */
	state->lifetime = child->request->is_kept ? STATE_KEPT : STATE_DROPPED;
	state->run_name = child->request->service->name;
	state->name = child->request->is_kept ? state->run_name : NULL;
	child->server = child->watch.server = control_open(&child->sandbox, &child->view, state);
}

static int connect_client(const struct call *call, struct control_server *server)
{
	struct connection *connection;
	size_t count;
	DL_COUNT(server->connections, connection, count);
	if (count >= CONTROL_MAX_CONNECTIONS + CONTROL_MAX_BRIEF_CONNECTIONS)
		return -EMFILE;
	int requests[2] = {-1, -1}, responses[2] = {-1, -1};
	int err = or_errno(pipe2(requests, O_CLOEXEC)) ?: or_errno(pipe2(responses, O_CLOEXEC));
	AUTO_CLOSE int our_in = requests[0], their_out = requests[1], their_in = responses[0],
		       our_out = responses[1];
	err = err ?: control_connect(server, our_in, our_out, CONNECTION_VISITOR, &connection);
	if (err)
		return err;
	connection->is_greeted = true;
	struct child_pipes pipes = {.requests = call_install_fd(call, their_out, true)};
	pipes.responses = pipes.requests < 0 ? pipes.requests : call_install_fd(call, their_in, true);
	return pipes.responses < 0 ? pipes.responses
				   : guest_write(call, call->args[4], &pipes, sizeof(pipes));
}

/* At worst the parent's guest makes its own child forget changes. */
static int settle(const struct call *call, struct child *child)
{
	struct child_receipts sent;
	int err = guest_read(call, call->args[4], &sent, sizeof(sent));
	if (err || sent.size > MAX_RECEIPT_BYTES)
		return err ?: -E2BIG;
	if (store_is_full(child->state.changes))
		return -ENOSPC;
	AUTO_BUFFER struct buffer receipts = {0};
	err = guest_read(call, sent.address, buffer_reserve(&receipts, sent.size), sent.size);
	buffer_set_length(&receipts, sent.size);
	return err ?: overlays_settle(&child->sandbox.vfs, child->state.changes, &receipts);
}

int child_server_take_order(const struct call *call, struct child *child)
{
	if (!child->request->service)
		return -EINVAL;
	if (child->sandbox.ended)
		return -ESHUTDOWN;
	struct store *store = child->state.changes;
	AUTO_STRINGS struct strings unsaid = {0};
	MESSAGES_TO(&unsaid);
	vfs_tidy(&child->sandbox.vfs);
	switch (call->args[3]) {
	case ORDER_CONNECT:
		return connect_client(call, child->server);
	case ORDER_WRITE_BACK:
		return ASK_HOOKS(write_back, &child->sandbox);
	case ORDER_BEGIN_APPLY:
		overlays_begin_apply(&child->sandbox.vfs, store);
		return 0;
	case ORDER_COPY_FOLDERS:
		return overlays_copy_moved_folders(&child->sandbox.vfs, store, true);
	case ORDER_SETTLE:
		return settle(call, child);
	case ORDER_UPDATE:
		return child_update(call, child);
	default:
		return -EINVAL;
	}
}

static size_t strings_bytes(const struct strings *strings)
{
	size_t total = 0;
	for (size_t i = 0; i < strings->count; i++)
		total += strlen(strings->items[i]) + STRING_OVERHEAD_BYTES;
	return total;
}

size_t child_server_bytes(const struct child *child)
{
	size_t total = child->server ? backgrounds_bytes(child->server) + child->server->watched_bytes : 0;
	const struct connection *connection;
	DL_FOREACH(child->server ? child->server->connections : NULL, connection) {
		total += connection->incoming.capacity + connection->outgoing.capacity;
		for (const struct control_call *call = connection->calls; call; call = call->hh.next)
			total += sizeof(*call) + call->input.capacity;
	}
	const struct job *job;
	DL_FOREACH(jobs_of(&child->sandbox) ? jobs_of(&child->sandbox)->all : NULL, job)
		total += strings_bytes(&job->order.arguments) + strings_bytes(&job->order.environment);
	return total;
}

bool child_server_is_writing(const struct child *child)
{
	const struct connection *connection;
	DL_FOREACH(child->server ? child->server->connections : NULL, connection)
		if (connection->outgoing.length)
			return true;
	return false;
}

void child_server_close(struct child *child)
{
	struct control_server *server = TAKE(child->server);
	if (!server)
		return;
	child->watch.server = NULL;
	control_end(server);
	/* With no Ended: the trapbox inside says that, once the changes are saved. */
	while (server->connections)
		connection_finish(server->connections, 0);
	control_close(server, 0, 0);
}
