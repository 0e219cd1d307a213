#include "supervisor/control/socket.h"

#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/message.h"
#include "supervisor/control/calls.h"
#include "supervisor/state/manifest.h"

#define ACCEPT_PAUSE_MS 50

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

static int accept_one(struct control_server *server)
{
	struct connection *connection;
	size_t count;
	DL_COUNT(server->connections, connection, count);
	if (count >= CONTROL_MAX_CONNECTIONS)
		return -EMFILE;
	AUTO_CLOSE int fd = or_errno(accept4(server->accept_wait.fd, NULL, NULL, SOCK_CLOEXEC));
	if (fd < 0)
		return fd == -EAGAIN ? 0 : fd;
	return is_from_owner(fd) ? control_connect(server, fd, fd, CONNECTION_VISITOR, &connection) : 0;
}

/* With no room for a client, it waits in the backlog. */
static void on_client(struct io_op *op, int events UNUSED)
{
	struct control_server *server = CONTAINER_OF(op, struct control_server, accept_wait);
	if (accept_one(server))
		timer_arm(server->sandbox->reactor, &server->accept_pause, ACCEPT_PAUSE_MS);
	else
		reactor_start(server->sandbox->reactor, op);
}

static void after_pause(struct timer *timer)
{
	struct control_server *server = CONTAINER_OF(timer, struct control_server, accept_pause);
	reactor_start(server->sandbox->reactor, &server->accept_wait);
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

void control_stop_listening(struct control_server *server)
{
	if (server->accept_wait.fd < 0)
		return;
	reactor_cancel(server->sandbox->reactor, &server->accept_wait);
	timer_disarm(server->sandbox->reactor, &server->accept_pause);
	close_fd(&server->accept_wait.fd);
	unlinkat(server->state->sandbox_fd, CONTROL_SOCKET_NAME, 0);
}
