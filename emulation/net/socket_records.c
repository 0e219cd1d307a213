/* Sockets in the table of files: making a record, finding it, and letting go of all that it has. */

#include "emulation/net/bindings.h"
#include "emulation/net/datagram_queue.h"
#include "emulation/net/listener.h"
#include "emulation/net/outside/relay.h"
#include "emulation/net/tcp.h"

static void release(struct guest_file *file)
{
	struct socket *socket = CONTAINER_OF(file, struct socket, file);
	socket_fail_waits(socket, -EBADF);
	socket_unbind(socket);
	listener_close(socket);
	tcp_stop_connecting(socket);
	relay_note_close(socket->network, socket->relay_id);
	/* Before its far end, or an epoll set that the guest closed it in would report a hang-up. */
	close_fd(&socket->copy);
	datagram_queue_close(socket);
	DL_DELETE(socket->network->sockets, socket);
	socket->network->socket_count--;
	free(socket->options);
	free(socket->memberships);
	free(socket);
}

static const struct guest_file_kind socket_file = {
	.release = release, .note_held = socket_scan_note_held, .never_expires = true};

void socket_free(struct socket *socket)
{
	guest_file_remove(socket->network->sandbox, &socket->file);
}

void sockets_destroy(struct network *network)
{
	timer_disarm(network->reactor, &network->scan.timer);
	while (network->sockets)
		socket_free(network->sockets);
}

int socket_add(struct network *network, struct file_id id, struct socket_kind kind, struct socket **socket)
{
	if (network->socket_count >= MAX_SOCKETS)
		return -ENFILE;
	/* Inode numbers wrap around, and the record that has this one may be in use by our caller. */
	if (guest_file_find(network->sandbox, id))
		return -ENOBUFS;
	AUTO_FREE struct socket *new = NEW(struct socket);
	*new = (struct socket){
		.file = {.id = id, .kind = &socket_file},
		.network = network,
		.family = kind.family,
		.type = kind.type,
		.protocol = kind.protocol,
		.copy = -1,
		.local = unnamed_address(kind.family),
		.peer = unnamed_address(kind.family),
		.peer_credentials = {0, (uid_t)-1, (gid_t)-1},
	};
	int err = guest_file_add(network->sandbox, &new->file);
	if (err)
		return err;
	DL_APPEND(network->sockets, new);
	network->socket_count++;
	socket_scan_note_new_socket(network);
	*socket = TAKE(new);
	return 0;
}

int socket_hand_out(const struct call *call, int fd, struct socket_kind kind, int flags,
		    struct socket **socket)
{
	struct stat st;
	int err = or_errno(fstat(fd, &st));
	if (!err && (flags & SOCK_NONBLOCK))
		err = set_nonblocking(fd, true);
	err = err ?: socket_add(network_of(sandbox_of(call)), file_id_of(&st), kind, socket);
	if (err)
		return err;
	int number = call_install_fd(call, fd, flags & SOCK_CLOEXEC);
	if (number < 0) {
		socket_free(*socket);
		return number;
	}
	(*socket)->holder = call->task->tid;
	(*socket)->holder_fd = number;
	return number;
}

struct socket *socket_of_file(struct guest_file *file)
{
	return file && file->kind == &socket_file ? CONTAINER_OF(file, struct socket, file) : NULL;
}

int socket_of_call(const struct call *call, struct socket **socket)
{
	struct descriptor descriptor;
	int err = descriptor_find_open(call->task, arg_int(call, 0), &descriptor);
	if (err)
		return err;
	if (!S_ISSOCK(descriptor.host.st_mode))
		return -ENOTSOCK;
	*socket = socket_of_file(descriptor.file);
	if (!*socket) {
		/* It lay where no scan could see it, and was forgotten. What is left is the stand-in. */
		err = socket_add(network_of(sandbox_of(call)), file_id_of(&descriptor.host),
				 (struct socket_kind){AF_UNIX, SOCK_STREAM, 0}, socket);
		if (err)
			return err;
		(*socket)->state = SOCKET_CONNECTED;
	}
	(*socket)->holder = call->task->tid;
	(*socket)->holder_fd = arg_int(call, 0);
	return 0;
}
