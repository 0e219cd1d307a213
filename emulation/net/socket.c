/* The records of sockets, and the calls that make them. */
#include "emulation/net/socket.h"

#include <linux/netlink.h>

#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/net/bindings.h"
#include "emulation/net/listener.h"
#include "emulation/net/loopback.h"
#include "emulation/net/mailbox.h"
#include "emulation/net/outside/relay.h"
#include "emulation/net/stand_in.h"
#include "emulation/net/tcp.h"

#define TYPE_MASK 0xf
#define TYPE_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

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
	mailbox_close(socket);
	DL_DELETE(socket->network->sockets, socket);
	socket->network->socket_count--;
	free(socket->options);
	free(socket);
}

static const struct guest_file_kind socket_file = {
	.release = release, .note_held = census_note_held, .never_expires = true};

void socket_free(struct socket *socket)
{
	guest_file_remove(socket->network->sandbox, &socket->file);
}

void sockets_destroy(struct network *network)
{
	timer_disarm(network->reactor, &network->census.timer);
	while (network->sockets)
		socket_free(network->sockets);
}

struct socket_address unnamed_address(int family)
{
	struct socket_address address = {.bytes = {0}};
	address.any.sa_family = family;
	address.length = family == AF_INET      ? sizeof(address.v4)
			 : family == AF_INET6   ? sizeof(address.v6)
			 : family == AF_NETLINK ? sizeof(struct sockaddr_nl)
						: sizeof(sa_family_t);
	return address;
}

struct ucred credentials_of(const struct call *call)
{
	const struct credentials *credentials = call->task->credentials;
	return (struct ucred){call->task->process->pid, credentials->uid.effective,
			      credentials->gid.effective};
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
	census_note_new_socket(network);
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
	int err = descriptor_find(call->task, arg_int(call, 0), &descriptor);
	if (err)
		return err;
	if (!S_ISSOCK(descriptor.host.st_mode))
		return -ENOTSOCK;
	*socket = socket_of_file(descriptor.file);
	if (!*socket) {
		/* It lay where no census could see it, and was forgotten. What is left is the stand-in. */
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

static int check_unix_kind(struct socket_kind *kind)
{
	if (kind->protocol && kind->protocol != AF_UNIX)
		return -EPROTONOSUPPORT;
	kind->protocol = 0;
	if (kind->type == SOCK_RAW)
		kind->type = SOCK_DGRAM;
	bool is_known = kind->type == SOCK_STREAM || kind->type == SOCK_DGRAM || kind->type == SOCK_SEQPACKET;
	return is_known ? 0 : -ESOCKTNOSUPPORT;
}

static int check_inet_kind(struct socket_kind *kind)
{
	if (kind->protocol < 0 || kind->protocol >= IPPROTO_MAX)
		return -EINVAL;
	if (kind->type == SOCK_RAW || kind->type == SOCK_PACKET)
		return -EPERM;
	if (kind->type != SOCK_STREAM && kind->type != SOCK_DGRAM)
		return -ESOCKTNOSUPPORT;
	if (kind->type == SOCK_DGRAM && (kind->protocol == IPPROTO_ICMP || kind->protocol == IPPROTO_ICMPV6))
		return -EACCES;
	int usual = kind->type == SOCK_STREAM ? IPPROTO_TCP : IPPROTO_UDP;
	kind->protocol = kind->protocol ?: usual;
	return kind->protocol == usual ? 0 : -EPROTONOSUPPORT;
}

static int read_kind(const struct call *call, struct socket_kind *kind)
{
	*kind = (struct socket_kind){arg_int(call, 0), arg_int(call, 1) & TYPE_MASK, arg_int(call, 2)};
	if ((arg_int(call, 1) & ~(TYPE_MASK | TYPE_FLAGS)) || kind->type > SOCK_PACKET)
		return -EINVAL;
	switch (kind->family) {
	case AF_UNIX:
		return check_unix_kind(kind);
	case AF_INET:
	case AF_INET6:
		return check_inet_kind(kind);
	case AF_NETLINK:
		if (kind->type != SOCK_RAW && kind->type != SOCK_DGRAM)
			return -ESOCKTNOSUPPORT;
		return kind->protocol == NETLINK_ROUTE ? 0 : -EPROTONOSUPPORT;
	case AF_PACKET:
		return -EPERM;
	default:
		return -EAFNOSUPPORT;
	}
}

static int open_socket(const struct call *call, struct network *network, struct socket_kind kind)
{
	bool has_mailbox = kind.type == SOCK_DGRAM || kind.type == SOCK_RAW;
	AUTO_CLOSE int far_end = -1;
	AUTO_CLOSE int fd = has_mailbox                    ? stand_in_pair(network, &far_end)
			    : kind.protocol == IPPROTO_TCP ? loopback_socket(network)
							   : stand_in_new(network, kind.type);
	if (fd < 0)
		return fd;
	struct socket *socket = NULL;
	int number = socket_hand_out(call, fd, kind, arg_int(call, 1), &socket);
	if (number < 0 || !socket)
		return number;
	socket->copy = take_fd(&fd);
	if (has_mailbox)
		mailbox_open(socket, take_fd(&far_end), credentials_of(call));
	return number;
}

struct verdict sys_socket(struct call *call)
{
	struct socket_kind kind;
	int err = read_kind(call, &kind);
	if (err)
		return reply_error(err);
	struct network *network = network_of(sandbox_of(call));
	census_tidy(network, false);
	int number = open_socket(call, network, kind);
	if (number == -ENFILE || number == -ENOBUFS) {
		census_tidy(network, true);
		number = open_socket(call, network, kind);
	}
	return reply_result(number);
}

/* Another thread can have us record the wrong descriptors, which only changes what the guest is told. */
static void record_pair(struct call *call, long *result, UNUSED void *data)
{
	int numbers[2];
	struct socket_kind kind;
	if (*result != 0 || read_kind(call, &kind) ||
	    guest_read(call, call->args[3], numbers, sizeof(numbers)))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		struct descriptor descriptor;
		struct socket *socket;
		if (descriptor_find(call->task, numbers[i], &descriptor) || descriptor.file ||
		    !S_ISSOCK(descriptor.host.st_mode) ||
		    socket_add(network_of(sandbox_of(call)), file_id_of(&descriptor.host), kind, &socket))
			continue;
		socket->state = SOCKET_CONNECTED;
		socket->peer_credentials = credentials_of(call);
	}
}

struct verdict sys_socketpair(struct call *call)
{
	struct socket_kind kind;
	int err = read_kind(call, &kind);
	if (err || kind.family != AF_UNIX)
		return reply_error(err ?: -EOPNOTSUPP);
	census_tidy(network_of(sandbox_of(call)), false);
	/* The kind is in registers, which no other thread can change. */
	if (kind.type == SOCK_DGRAM)
		call->args[1] = SOCK_SEQPACKET | (arg_int(call, 1) & TYPE_FLAGS);
	return reply_continue_then(call, record_pair, NULL);
}
