/* recvfrom, recvmsg and recvmmsg. A datagram is received here and copied out; for a connection, see
 * connected.h. */
/* A call that continues here is safe for the reason that connected.h gives. */
#include <netinet/icmp6.h>
#include <time.h>

/* It needs struct timespec. */
#include <linux/errqueue.h>

#include "base/clock.h"
#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/net/calls/connected.h"
#include "emulation/net/calls/messages.h"
#include "emulation/net/datagram_errors.h"
#include "emulation/net/datagram_queue.h"
#include "emulation/net/interfaces.h"
#include "emulation/readers/readers.h"

/* The headers that have these also have a struct ip. */
#define ICMP_DEST_UNREACH 3
#define ICMP_PORT_UNREACH 3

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

static void add_destination(struct control *control, const struct socket *socket, struct endpoint destination)
{
	const struct ip ip = destination.ip;
	struct socket_address address = address_from_endpoint(destination, AF_UNSPEC);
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
	const int level = ip_is_v4(ip) ? IPPROTO_IP : IPPROTO_IPV6;
	const int original = ip_is_v4(ip) ? IP_ORIGDSTADDR : IPV6_ORIGDSTADDR;
	if (socket_option(socket, level, original))
		add_control(control, level, original, &address, address.length);
}

static void add_header_fields(struct control *control, const struct socket *socket,
			      const struct envelope *envelope)
{
	if (ip_is_v4(envelope->destination.ip)) {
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

static void add_timestamp(const struct call *call, struct control *control, const struct datagram *datagram)
{
	const long unit = datagram->timestamp_type == SCM_TIMESTAMP ? 1000 : 1;
	struct timespec time = {datagram->timestamp.tv_sec, datagram->timestamp.tv_nsec * unit};
	CALL_HOOKS(time_to_guest, sandbox_of(call), &time);
	time.tv_nsec /= unit;
	add_control(control, SOL_SOCKET, datagram->timestamp_type, &time, sizeof(time));
}

static void add_all(const struct call *call, struct control *control, const struct socket *socket,
		    const struct datagram *datagram, int flags)
{
	if (datagram->timestamp_type && socket->family != AF_NETLINK)
		add_timestamp(call, control, datagram);
	if (socket_is_inet(socket)) {
		add_destination(control, socket, datagram->envelope.destination);
		add_header_fields(control, socket, &datagram->envelope);
	} else if (socket->passes_credentials) {
		add_control(control, SOL_SOCKET, SCM_CREDENTIALS, &datagram->envelope.credentials,
			    sizeof(struct ucred));
	}
	add_descriptors(call, control, datagram, flags);
}

/* As the ICMP message of the host that has no such port. */
static void add_refusal(struct control *control, const struct socket *socket, struct ip host)
{
	const bool is_v4 = ip_is_v4(host);
	const struct {
		struct sock_extended_err error;
		struct socket_address offender;
	} part = {{.ee_errno = ECONNREFUSED,
		   .ee_origin = is_v4 ? SO_EE_ORIGIN_ICMP : SO_EE_ORIGIN_ICMP6,
		   .ee_type = is_v4 ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH,
		   .ee_code = is_v4 ? ICMP_PORT_UNREACH : ICMP6_DST_UNREACH_NOPORT},
		  address_from_endpoint((struct endpoint){host, 0}, socket->family)};
	const size_t size = sizeof(part.error) + part.offender.length;
	if (socket->family == AF_INET)
		add_control(control, IPPROTO_IP, IP_RECVERR, &part, size);
	else
		add_control(control, IPPROTO_IPV6, IPV6_RECVERR, &part, size);
}

static struct control control_for(const struct msghdr *header)
{
	return (struct control){.room = header->msg_control ? header->msg_controllen : 0};
}

/* Fills in the header's control length and flags. Takes over `control`. */
static int write_control(const struct call *call, struct control *control, struct msghdr *header, int flags)
{
	AUTO_BUFFER struct buffer bytes = control->bytes;
	header->msg_controllen = bytes.length;
	header->msg_flags |=
		(control->is_cut_short ? MSG_CTRUNC : 0) | (flags & (MSG_CMSG_CLOEXEC | MSG_ERRQUEUE));
	return bytes.length ? guest_write(call, (uintptr_t)header->msg_control, bytes.data, bytes.length) : 0;
}

/* Gives how many bytes fit. */
static long write_data(const struct call *call, struct message *message, const void *data, size_t whole)
{
	const size_t size = MIN(whole, message->size);
	message->header.msg_flags = size < whole ? MSG_TRUNC : 0;
	return size && guest_scatter(call, message->parts, message->header.msg_iovlen, data, size) !=
				       (long)size
		       ? -EFAULT
		       : (long)size;
}

static long receive_returned(const struct call *call, struct socket *socket, struct message *message,
			     int flags, struct socket_address *source)
{
	AUTO_FREE struct returned_datagram *returned = datagram_take_returned(socket);
	const long size = returned ? write_data(call, message, returned->data, returned->size) : -EAGAIN;
	if (size < 0)
		return size;
	struct control control = control_for(&message->header);
	add_refusal(&control, socket, returned->destination.ip);
	*source = address_from_endpoint(returned->destination, socket->family);
	return write_control(call, &control, &message->header, flags) ?: size;
}

static long receive_message(const struct call *call, struct socket *socket, struct message *message,
			    int flags, struct socket_address *source)
{
	struct datagram datagram;
	int fds[MAX_PASSED_FDS];
	if ((flags & MSG_ERRQUEUE) && socket_is_inet(socket))
		return receive_returned(call, socket, message, flags, source);
	int err = socket_take_error(socket) ?: datagram_queue_take(socket, flags & MSG_PEEK, &datagram, fds);
	if (err)
		return err;
	const long size = write_data(call, message, datagram.data, datagram.size);
	struct control control = control_for(&message->header);
	if (size >= 0)
		add_all(call, &control, socket, &datagram, flags);
	err = size < 0 ? (int)size : write_control(call, &control, &message->header, flags & ~MSG_ERRQUEUE);
	datagram_close_fds(&datagram);
	*source = datagram.envelope.source;
	return err ?: flags & MSG_TRUNC ? (long)datagram.size : size;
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

/* Linux looks at the timeout only after each datagram. This also tells the guest what is left. */
static bool has_timed_out(const struct call *call)
{
	const uint64_t deadline = batch_of(call->task)->deadline_ns, now = monotonic_ns();
	const uint64_t left = deadline - MIN(now, deadline);
	if (call->args[4])
		guest_write(call, call->args[4],
			    &(struct timespec){(time_t)(left / NS_PER_SECOND), (long)(left % NS_PER_SECOND)},
			    sizeof(struct timespec));
	return call->args[4] && !left;
}

static struct verdict try_recvmmsg(const struct call *call, struct socket *socket)
{
	unsigned *received = &batch_of(call->task)->received;
	while (*received < entry_count(call)) {
		const int err = move_entry(call, socket, receive_entry, *received);
		if (err && (!*received || (err == -EAGAIN && !(arg_int(call, 3) & MSG_WAITFORONE))))
			return reply_error(err);
		if (err == -ECONNREFUSED)
			socket->error = err;
		if (err)
			break;
		++*received;
		if (has_timed_out(call))
			break;
	}
	return reply_result(*received);
}

static int begin_batch(const struct call *call)
{
	struct timespec timeout = {0};
	const int err = call->args[4] ? guest_read(call, call->args[4], &timeout, sizeof(timeout)) : 0;
	if (err || timeout.tv_sec < 0 || timeout.tv_nsec < 0 || timeout.tv_nsec >= NS_PER_SECOND)
		return err ?: -EINVAL;
	*batch_of(call->task) = (struct batch){
		.deadline_ns = monotonic_ns() + (uint64_t)MIN(timeout.tv_sec, INT_MAX) * NS_PER_SECOND +
			       timeout.tv_nsec};
	return 0;
}

static struct verdict receive(struct call *call, int flags, socket_attempt *attempt,
			      struct verdict (*on_connection)(struct call *, const struct socket *))
{
	struct socket *socket;
	int err = socket_of_call(call, &socket);
	if (err)
		return reply_error(err);
	const bool wants_errors = socket_is_inet(socket) && (flags & MSG_ERRQUEUE);
	if (wants_errors && !socket->queue)
		return reply_error(-EAGAIN);
	if (flags & MSG_OOB)
		return reply_error(socket->type == SOCK_STREAM ? -EINVAL : -EOPNOTSUPP);
	if (!socket->queue)
		return on_connection ? on_connection(call, socket) : reply_continue();
	datagram_queue_catch_up(socket);
	/* A wait in the kernel starts the call again, which would lose its count or its deadline. */
	const bool is_batch = call->number == SYS_recvmmsg;
	const bool can_restart = !is_batch || (!call->args[4] && (flags & MSG_WAITFORONE));
	return socket_try(
		call, socket,
		(struct wait_terms){.attempt = attempt,
				    .timeout_option = SO_RCVTIMEO,
				    .timeout_error = -EAGAIN,
				    .awaits_input = can_restart && socket->state != SOCKET_CONNECTED,
				    .is_nonblocking = (flags & MSG_DONTWAIT) || wants_errors,
				    .progress = is_batch ? &batch_of(call->task)->received : NULL});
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
	const int err = begin_batch(call);
	return err ? reply_error(err) : receive(call, arg_int(call, 3), try_recvmmsg, NULL);
}
