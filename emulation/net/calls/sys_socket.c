/* socket and socketpair. */
#include <linux/netlink.h>

#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/net/calls/watch.h"
#include "emulation/net/datagram_queue.h"
#include "emulation/net/loopback.h"
#include "emulation/net/stand_in.h"

#define TYPE_MASK 0xf
#define TYPE_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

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
	if (kind->type == SOCK_RAW && !kind->protocol)
		return -EPROTONOSUPPORT;
	if (kind->type == SOCK_RAW || kind->type == SOCK_PACKET)
		return -EPERM;
	if (kind->type != SOCK_STREAM && kind->type != SOCK_DGRAM)
		return -ESOCKTNOSUPPORT;
	if (kind->type == SOCK_DGRAM && (kind->protocol == IPPROTO_ICMP || kind->protocol == IPPROTO_ICMPV6))
		return -EACCES;
	if (kind->type == SOCK_DGRAM && kind->protocol == IPPROTO_UDPLITE)
		return 0;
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
	bool has_datagram_queue = kind.type == SOCK_DGRAM || kind.type == SOCK_RAW;
	AUTO_CLOSE int far_end = -1;
	AUTO_CLOSE int fd = has_datagram_queue             ? stand_in_pair(network, &far_end)
			    : kind.protocol == IPPROTO_TCP ? loopback_socket(network)
							   : stand_in_new(network, kind.type);
	if (fd < 0)
		return fd;
	struct socket *socket = NULL;
	int number = socket_hand_out(call, fd, kind, arg_int(call, 1), &socket);
	if (number < 0 || !socket)
		return number;
	socket->copy = take_fd(&fd);
	if (has_datagram_queue)
		datagram_queue_open(socket, take_fd(&far_end), credentials_of(call));
	watch_first_use(call, socket);
	return number;
}

struct verdict sys_socket(struct call *call)
{
	struct socket_kind kind;
	int err = read_kind(call, &kind);
	if (err)
		return reply_error(err);
	struct network *network = network_of(sandbox_of(call));
	socket_scan_tidy(network, false);
	int number = open_socket(call, network, kind);
	if (number == -ENFILE || number == -ENOBUFS) {
		socket_scan_tidy(network, true);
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
	socket_scan_tidy(network_of(sandbox_of(call)), false);
	/* The kind is in registers, which no other thread can change. */
	if (kind.type == SOCK_DGRAM)
		call->args[1] = SOCK_SEQPACKET | (arg_int(call, 1) & TYPE_FLAGS);
	return reply_continue_then(call, record_pair, NULL);
}
