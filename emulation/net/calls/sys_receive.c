/* recvfrom, recvmsg and recvmmsg. A datagram is received here and copied out; for a connection, see
 * connected.h. */
/* A call that continues here is safe for the reason that connected.h gives. */
#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/net/calls/connected.h"
#include "emulation/net/calls/messages.h"
#include "emulation/net/datagram_queue.h"
#include "emulation/net/interfaces.h"
#include "emulation/readers/readers.h"

/* Ancillary data, as much as the guest has room for. */
struct control {
	struct buffer bytes;
	size_t room;
	bool is_cut_short;
};

static size_t room_for_data(const struct control *control)
{
	size_t left = control->room - control->bytes.length;
	return left > CMSG_LEN(0) ? left - CMSG_LEN(0) : 0;
}

static void add_control(struct control *control, int level, int type, const void *data, size_t size)
{
	static const char padding[sizeof(size_t)];
	control->is_cut_short |= size > room_for_data(control);
	size = MIN(size, room_for_data(control));
	if (control->room - control->bytes.length < CMSG_LEN(0))
		return;
	buffer_add(&control->bytes, &(struct cmsghdr){CMSG_LEN(size), level, type}, CMSG_LEN(0));
	buffer_add(&control->bytes, data, size);
	buffer_add(&control->bytes, padding,
		   MIN(CMSG_ALIGN(size) - size, control->room - control->bytes.length));
}

static void add_destination(struct control *control, const struct socket *socket, struct ip ip)
{
	struct socket_address address = address_from_endpoint((struct endpoint){ip, 0}, AF_UNSPEC);
	int index = interface_towards(ip)->index;
	if (socket->family == AF_INET6 && socket_option(socket, IPPROTO_IPV6, IPV6_RECVPKTINFO)) {
		struct in6_pktinfo info = {.ipi6_ifindex = index};
		memcpy(&info.ipi6_addr, ip.bytes, sizeof(ip));
		add_control(control, IPPROTO_IPV6, IPV6_PKTINFO, &info, sizeof(info));
	}
	if (ip_is_v4(ip) && socket_option(socket, IPPROTO_IP, IP_PKTINFO))
		add_control(control, IPPROTO_IP, IP_PKTINFO,
			    &(struct in_pktinfo){index, address.v4.sin_addr, address.v4.sin_addr},
			    sizeof(struct in_pktinfo));
}

static void add_header_fields(struct control *control, const struct socket *socket,
			      const struct envelope *envelope)
{
	if (ip_is_v4(envelope->destination)) {
		if (socket_option(socket, IPPROTO_IP, IP_RECVTTL))
			add_control(control, IPPROTO_IP, IP_TTL, &(int){envelope->hop_limit}, sizeof(int));
		if (socket_option(socket, IPPROTO_IP, IP_RECVTOS))
			add_control(control, IPPROTO_IP, IP_TOS, &envelope->traffic_class, 1);
		return;
	}
	if (socket_option(socket, IPPROTO_IPV6, IPV6_RECVHOPLIMIT))
		add_control(control, IPPROTO_IPV6, IPV6_HOPLIMIT, &(int){envelope->hop_limit}, sizeof(int));
	if (socket_option(socket, IPPROTO_IPV6, IPV6_RECVTCLASS))
		add_control(control, IPPROTO_IPV6, IPV6_TCLASS, &(int){envelope->traffic_class}, sizeof(int));
}

static void add_descriptors(const struct call *call, struct control *control, const struct datagram *datagram,
			    int flags)
{
	int numbers[MAX_PASSED_FDS];
	size_t count = 0, limit = MIN(datagram->fd_count, room_for_data(control) / sizeof(int));
	while (count < limit &&
	       (numbers[count] = call_install_fd(call, datagram->fds[count], flags & MSG_CMSG_CLOEXEC)) >= 0)
		count++;
	control->is_cut_short |= count < datagram->fd_count;
	if (count)
		add_control(control, SOL_SOCKET, SCM_RIGHTS, numbers, count * sizeof(int));
}

/* Fills in the header's control length and flags. */
static int write_control(const struct call *call, const struct socket *socket,
			 const struct datagram *datagram, struct msghdr *header, int flags)
{
	struct control control = {.room = header->msg_control ? header->msg_controllen : 0};
	if (datagram->timestamp_type && socket->family != AF_NETLINK)
		add_control(&control, SOL_SOCKET, datagram->timestamp_type, &datagram->timestamp,
			    sizeof(datagram->timestamp));
	if (socket_is_inet(socket)) {
		add_destination(&control, socket, datagram->envelope.destination);
		add_header_fields(&control, socket, &datagram->envelope);
	} else if (socket->passes_credentials) {
		add_control(&control, SOL_SOCKET, SCM_CREDENTIALS, &datagram->envelope.credentials,
			    sizeof(struct ucred));
	}
	add_descriptors(call, &control, datagram, flags);
	header->msg_controllen = control.bytes.length;
	header->msg_flags = (control.is_cut_short ? MSG_CTRUNC : 0) | (flags & MSG_CMSG_CLOEXEC);
	int err = control.bytes.length ? guest_write(call, (uintptr_t)header->msg_control, control.bytes.data,
						     control.bytes.length)
				       : 0;
	buffer_free(&control.bytes);
	return err;
}

static long receive_message(const struct call *call, struct socket *socket, struct message *message,
			    int flags, struct socket_address *source)
{
	struct datagram datagram;
	int fds[MAX_PASSED_FDS];
	int err = socket_take_error(socket) ?: datagram_queue_take(socket, flags & MSG_PEEK, &datagram, fds);
	if (err)
		return err;
	size_t size = MIN(datagram.size, message->size);
	if (size && guest_scatter(call, message->parts, message->header.msg_iovlen, datagram.data, size) !=
			    (long)size)
		err = -EFAULT;
	err = err ?: write_control(call, socket, &datagram, &message->header, flags);
	datagram_close_fds(&datagram);
	if (size < datagram.size)
		message->header.msg_flags |= MSG_TRUNC;
	*source = datagram.envelope.source;
	return err ?: (long)(flags & MSG_TRUNC ? datagram.size : size);
}

static struct verdict try_recvfrom(const struct call *call, struct socket *socket)
{
	NOT_ZEROED struct message message;
	struct socket_address source;
	message_from_buffer(call, &message);
	long size = receive_message(call, socket, &message, arg_int(call, 3), &source);
	if (size < 0 || !call->args[4])
		return reply_result(size);
	return reply_result(write_address(call, call->args[4], call->args[5], &source) ?: size);
}

static long receive_entry(const struct call *call, struct socket *socket, uint64_t address, int flags)
{
	NOT_ZEROED struct message message;
	struct msghdr *header = &message.header;
	struct socket_address source = {.length = 0};
	long size = message_read(call, address, &message)
			    ?: receive_message(call, socket, &message, flags, &source);
	if (size < 0)
		return size;
	if (header->msg_controllen)
		readers_catch_up(call->task);
	int err = 0;
	if (header->msg_name) {
		size_t length = MIN(header->msg_namelen, source.length);
		err = length ? guest_write(call, (uintptr_t)header->msg_name, source.bytes, length) : 0;
		header->msg_namelen = source.length;
	}
	return err ?: guest_write(call, address, header, sizeof(*header)) ?: size;
}

static struct verdict try_recvmsg(const struct call *call, struct socket *socket)
{
	return reply_result(receive_entry(call, socket, call->args[1], arg_int(call, 2)));
}

static struct verdict try_recvmmsg(const struct call *call, struct socket *socket)
{
	return reply_result(for_each_message(call, socket, receive_entry));
}

static struct verdict receive(struct call *call, int flags, socket_attempt *attempt,
			      struct verdict (*on_connection)(struct call *, const struct socket *))
{
	struct socket *socket;
	int err = socket_of_call(call, &socket);
	if (err)
		return reply_error(err);
	if (socket_is_inet(socket) && (flags & MSG_ERRQUEUE))
		return reply_error(-EAGAIN);
	if (flags & MSG_OOB)
		return reply_error(socket->type == SOCK_STREAM ? -EINVAL : -EOPNOTSUPP);
	if (!socket->queue)
		return on_connection ? on_connection(call, socket) : reply_continue();
	datagram_queue_catch_up(socket);
	return socket_try(call, socket,
			  (struct wait_terms){.attempt = attempt,
					      .timeout_option = SO_RCVTIMEO,
					      .timeout_error = -EAGAIN,
					      .awaits_input = socket->state != SOCKET_CONNECTED,
					      .is_nonblocking = flags & MSG_DONTWAIT});
}

struct verdict sys_recvfrom(struct call *call)
{
	return receive(call, arg_int(call, 3), try_recvfrom, connected_recvfrom);
}

struct verdict sys_recvmsg(struct call *call)
{
	return receive(call, arg_int(call, 2), try_recvmsg, connected_recvmsg);
}

struct verdict sys_recvmmsg(struct call *call)
{
	return receive(call, arg_int(call, 3), try_recvmmsg, NULL);
}
