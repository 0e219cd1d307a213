/* The server's end of the notes to and from the door. */
#include <poll.h>
#include <sys/socket.h>

#include "base/message.h"
#include "supervisor/control/calls.h"
#include "supervisor/control/socket.h"
#include "supervisor/door/door.h"
#include "supervisor/state/charter.h"

static void on_note(struct io_op *op, int events UNUSED)
{
	struct control_server *server = CONTAINER_OF(op, struct control_server, door_wait);
	AUTO_NOTE struct door_note note;
	if (note_receive(op->fd, &note)) {
		sandbox_end(server->sandbox, EXIT_TRAPBOX_ERROR);
		return;
	}
	/* After a failure the door finds the pipes closed, and hangs up. */
	struct connection *connection;
	if (note.fd_count == 2 &&
	    control_connect(server, note.fds[0], note.fds[1], CONNECTION_VISITOR, &connection) == 0)
		connection->number_at_door = note.client;
	reactor_start(server->sandbox->reactor, op);
}

static int make_charter_file(const struct view *view)
{
	AUTO_CHARTER struct charter charter = {0};
	view_list_granted(view, &charter.granted);
	charter_set_manifest(&charter, &(struct buffer){0}, &view->hidden);
	AUTO_BUFFER struct buffer bytes = {0};
	charter_pack(&charter, &bytes);
	return open_text_file("charter", bytes.data, bytes.length);
}

int control_open_door(struct control_server *server, int door_fd)
{
	const struct state *state = server->state;
	const bool is_kept = state->lifetime == STATE_KEPT;
	AUTO_CLOSE int fd =
		is_kept ? control_socket_listen(state->sandbox_fd) : make_charter_file(server->view);
	if (fd < 0 && is_kept)
		return report_errno(fd, "sandbox %s: cannot make its socket", state->name);
	const char *texts[] = {state->directory.path, is_kept ? state->name : state->run_name,
			       server->view->workspace ?: "", NULL};
	int err = fd < 0 ? fd : door_tell_policy(door_fd, server->view->policy, !server->relay);
	err = err
		      ?: note_send(door_fd,
				   &(struct door_note){is_kept ? NOTE_KEPT_SANDBOX : NOTE_SANDBOX,
						       .fds = {fd}, .fd_count = 1},
				   texts);
	if (err)
		return report_errno(err, "cannot set up the sandbox's door");
	server->door_wait = (struct io_op){.kind = IO_POLL, .fd = door_fd, .events = POLLIN, .done = on_note};
	reactor_start(server->sandbox->reactor, &server->door_wait);
	return 0;
}

static int offer_stream(struct control_server *server, enum note_kind kind, uint32_t client)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return or_errno(-1);
	AUTO_CLOSE int ours = ends[0], theirs = ends[1];
	return note_send(server->door_wait.fd, &(struct door_note){kind, client, {theirs}, .fd_count = 1},
			 NULL)
		       ?: take_fd(&ours);
}

int door_offer_hold(struct control_server *server, uint32_t client)
{
	return offer_stream(server, NOTE_HELD, client);
}

int door_offer_update(struct control_server *server, uint32_t client)
{
	return offer_stream(server, NOTE_UPDATING, client);
}

int door_offer_copy(struct control_server *server, uint32_t client, int requests, int outcome,
		    int descriptors)
{
	return note_send(server->door_wait.fd,
			 &(struct door_note){NOTE_COPYING,
					     client,
					     {requests, outcome, descriptors},
					     .fd_count = descriptors < 0 ? 2 : 3},
			 NULL);
}

void door_end_request(struct control_server *server, uint32_t client)
{
	note_send(server->door_wait.fd, &(struct door_note){NOTE_REQUEST_ENDED, .client = client}, NULL);
}
