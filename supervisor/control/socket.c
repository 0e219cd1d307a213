#include "supervisor/control/socket.h"

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/message.h"
#include "supervisor/control/calls.h"
#include "supervisor/state/manifest.h"

#define ACCEPT_PAUSE_MS 50
#define MAX_BRIEF_HELLO_BYTES 256

/* By descriptor, since the path of the state directory may be too long for an address. */
static struct sockaddr_un address_in(int sandbox_fd)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	snprintf(address.sun_path, sizeof(address.sun_path), "%s/" CONTROL_SOCKET_NAME,
		 fd_path(sandbox_fd).text);
	return address;
}

int control_socket_connect(int sandbox_fd)
{
	const struct sockaddr_un address = address_in(sandbox_fd);
	AUTO_CLOSE int fd = or_errno(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
	int err = fd < 0 ? fd : or_errno(connect(fd, (const struct sockaddr *)&address, sizeof(address)));
	return err ?: take_fd(&fd);
}

bool is_control_socket(int handle)
{
	char path[PATH_MAX];
	if (read_link_at(AT_FDCWD, fd_path(handle).text, path) ||
	    !streq(path_last_name(path), CONTROL_SOCKET_NAME))
		return false;
	AUTO_FREE char *folder = path_parent(path), *manifest = path_join(folder, MANIFEST_NAME);
	return access(manifest, F_OK) == 0;
}

static bool get_peer(int fd, struct ucred *peer)
{
	socklen_t size = sizeof(*peer);
	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, peer, &size) == 0;
}

/* gVisor names the asker as the peer of any socket, even of one that has none. There, only modes count. */
static bool peers_are_unknown(void)
{
	struct ucred peer;
	AUTO_CLOSE int lone = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	return get_peer(lone, &peer) && peer.pid == getpid();
}

/* A connection that we made ourselves is one that a guest asked for. */
static bool is_from_owner(int fd)
{
	struct ucred peer;
	return get_peer(fd, &peer) && peer.uid == geteuid() && (peer.pid != getpid() || peers_are_unknown());
}

/* Accepted, but not served yet. Were it left in the backlog, a client that comes to stop us would be behind
 * it. */
struct waiting_client {
	int fd;
	bool will_stay; /* as far as its Hello has shown */
	struct waiting_client *prev, *next;
};

static void forget_client(struct control_server *server, struct waiting_client *client)
{
	DL_DELETE(server->waiting, client);
	close(client->fd);
	free(client);
}

static bool is_brief(struct waiting_client *client)
{
	uint8_t frame[MAX_BRIEF_HELLO_BYTES];
	const ssize_t size =
		client->will_stay ? 0 : recv(client->fd, frame, sizeof(frame), MSG_PEEK | MSG_DONTWAIT);
	if (size < FRAME_HEADER_BYTES || frame_length(frame) > size - FRAME_HEADER_BYTES)
		return false;
	AUTO_MESSAGE Trapbox__Request *request =
		trapbox__request__unpack(NULL, frame_length(frame), frame + FRAME_HEADER_BYTES);
	client->will_stay =
		!request || request->body_case != TRAPBOX__REQUEST__BODY_HELLO || !request->hello->is_brief;
	return !client->will_stay;
}

static void turn_away(struct control_server *server, struct waiting_client *client)
{
	AUTO_BUFFER struct buffer frame = {0};
	frame_add_error(&frame, 0, ERROR_KIND(FAILED), -EAGAIN,
			"too many clients are waiting for the sandbox");
	send(client->fd, frame.data, frame.length, MSG_DONTWAIT | MSG_NOSIGNAL);
	forget_client(server, client);
}

/* Most descriptors are for the guests. */
static size_t most_waiting(void)
{
	return MIN(sysconf(_SC_OPEN_MAX) / 8, SOMAXCONN);
}

/* Returns how many still wait. */
static size_t serve_waiting(struct control_server *server)
{
	struct connection *connection;
	struct waiting_client *client, *next;
	size_t served, waiting = 0;
	const size_t most = most_waiting();
	DL_COUNT(server->connections, connection, served);
	DL_FOREACH_SAFE(server->waiting, client, next) {
		const bool has_room = served < CONTROL_MAX_CONNECTIONS ||
				      (is_brief(client) &&
				       served < CONTROL_MAX_CONNECTIONS + CONTROL_MAX_BRIEF_CONNECTIONS);
		if (has_room &&
		    control_connect(server, client->fd, client->fd, CONNECTION_VISITOR, &connection) == 0) {
			served++;
			forget_client(server, client);
		} else if (client->will_stay && waiting >= most) {
			turn_away(server, client);
		} else {
			waiting++;
		}
	}
	return waiting;
}

static int accept_one(struct control_server *server)
{
	AUTO_CLOSE int fd = or_errno(accept4(server->accept_wait.fd, NULL, NULL, SOCK_CLOEXEC));
	if (fd < 0 || !is_from_owner(fd))
		return fd == -EAGAIN ? 0 : MIN(fd, 0);
	struct waiting_client *client = NEW(struct waiting_client);
	client->fd = take_fd(&fd);
	DL_APPEND(server->waiting, client);
	return 0;
}

static void tend_clients(struct control_server *server, bool may_accept)
{
	struct reactor *reactor = server->sandbox->reactor;
	const size_t waiting = serve_waiting(server);
	may_accept &= waiting < most_waiting() + CONTROL_MAX_BRIEF_CONNECTIONS;
	if (may_accept && server->accept_wait.state == IO_IDLE)
		reactor_start(reactor, &server->accept_wait);
	if (waiting || !may_accept)
		timer_arm(reactor, &server->accept_pause, ACCEPT_PAUSE_MS);
}

static void on_client(struct io_op *op, int events UNUSED)
{
	struct control_server *server = CONTAINER_OF(op, struct control_server, accept_wait);
	tend_clients(server, accept_one(server) == 0);
}

static void after_pause(struct timer *timer)
{
	tend_clients(CONTAINER_OF(timer, struct control_server, accept_pause), true);
}

int control_listen(struct control_server *server)
{
	const struct state *state = server->state;
	const struct sockaddr_un address = address_in(state->sandbox_fd);
	/* We hold the sandbox's lock, so one that is there was left by a supervisor that was killed. */
	unlinkat(state->sandbox_fd, CONTROL_SOCKET_NAME, 0);
	AUTO_CLOSE int fd = or_errno(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
	/* So that the file never has a wider mode than 0600. */
	const mode_t mask = umask(0177);
	int err = fd < 0 ? fd : or_errno(bind(fd, (const struct sockaddr *)&address, sizeof(address)));
	umask(mask);
	err = err ?: or_errno(listen(fd, SOMAXCONN));
	if (err)
		return report_errno(err, "sandbox %s: cannot make its socket", state->name);
	server->accept_wait =
		(struct io_op){.kind = IO_POLL, .fd = take_fd(&fd), .events = POLLIN, .done = on_client};
	server->accept_pause.fire = after_pause;
	reactor_start(server->sandbox->reactor, &server->accept_wait);
	return 0;
}

void control_stop_accepting(struct control_server *server)
{
	reactor_cancel(server->sandbox->reactor, &server->accept_wait);
	timer_disarm(server->sandbox->reactor, &server->accept_pause);
}

void control_close_socket(struct control_server *server)
{
	close_fd(&server->accept_wait.fd);
	while (server->waiting)
		forget_client(server, server->waiting);
}
