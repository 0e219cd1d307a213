/* sendto, sendmsg and sendmmsg. A datagram is copied in and delivered; for a connection, see connected.h. */
/* A call that continues here is safe for the reason that connected.h gives. */
#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/core/table.h"
#include "emulation/net/calls/connected.h"
#include "emulation/net/calls/messages.h"
#include "emulation/net/datagram.h"

static struct verdict try_sending(struct call *call, struct socket *socket, socket_attempt *attempt,
				  int flags)
{
	return socket_try(call, socket,
			  (struct wait_terms){.attempt = attempt,
					      .timeout_option = SO_SNDTIMEO,
					      .timeout_error = -EAGAIN,
					      .polls = true,
					      .is_nonblocking = flags & MSG_DONTWAIT});
}

static int check_sending(const struct call *call, int flags, struct socket **socket)
{
	return socket_of_call(call, socket) ?: flags & REFUSED_SEND_FLAGS ? -EOPNOTSUPP : 0;
}

static bool passes_descriptors(const struct call *call, const struct socket *socket,
			       const struct msghdr *header)
{
	struct control_copy control;
	control_read(call, header, &control);
	return socket->family == AF_UNIX && control_note_descriptors(call, &control);
}

/* `*to` is left NULL if the message names no address. */
static int begin_message(const struct call *call, struct socket *socket, const struct msghdr *header,
			 struct socket_address *storage, const struct socket_address **to)
{
	/* What the guest wrote earlier goes first, and an error that it caused is reported now. */
	int err = datagram_queue_catch_up(socket) ? socket_take_error(socket) : -EAGAIN;
	if (err || socket->queue->is_closed_for_sending)
		return err ?: -EPIPE;
	if (!header->msg_name || !header->msg_namelen)
		return 0;
	*to = storage;
	return read_address(call, (uintptr_t)header->msg_name, (int)header->msg_namelen, storage);
}

static long send_message(const struct call *call, struct socket *socket, const struct message *message,
			 int flags)
{
	struct socket_address address;
	const struct socket_address *to = NULL;
	int err = begin_message(call, socket, &message->header, &address, &to);
	if (err || message->size > NETWORK_SCRATCH_SIZE)
		return err ?: -EMSGSIZE;
	struct control_copy control;
	err = control_read_checked(call, socket, &message->header, &control);
	if (err)
		return err;
	struct datagram datagram = {.data = network_scratch(FOR_SENDING),
				    .size = message->size,
				    .control = &control,
				    .has_more = flags & MSG_MORE};
	if (datagram.size && guest_gather(call, message->parts, message->header.msg_iovlen, datagram.data,
					  datagram.size) != (long)datagram.size)
		return -EFAULT;
	return datagram_send(call, socket, to, &datagram) ?: (long)datagram.size;
}

static struct verdict try_sendto(const struct call *call, struct socket *socket)
{
	NOT_ZEROED struct message message;
	message_from_buffer(call, &message);
	message.header.msg_namelen = arg_flags(call, 5);
	if (call->args[4] && !message.header.msg_namelen && socket_is_inet(socket))
		return reply_error(-EINVAL);
	return reply_result(send_message(call, socket, &message, arg_int(call, 3)));
}

struct verdict sys_sendto(struct call *call)
{
	struct socket *socket;
	int err = check_sending(call, arg_int(call, 3), &socket);
	if (err)
		return reply_error(err);
	if (socket->queue)
		return try_sending(call, socket, try_sendto, arg_int(call, 3));
	return connected_sendto(call, socket);
}

/* We cannot take a guest's descriptors, so it sends them to the far end itself, which is all that it can
 * reach. */
static struct verdict send_with_descriptors(const struct call *call, struct socket *socket,
					    const struct msghdr *header)
{
	struct socket_address address;
	const struct socket_address *to = NULL;
	int err = begin_message(call, socket, header, &address, &to);
	err = err ?: datagram_announce(call, socket, to);
	return err ? reply_error(err) : reply_continue();
}

static struct verdict try_sendmsg(const struct call *call, struct socket *socket)
{
	NOT_ZEROED struct message message;
	int err = message_read(call, call->args[1], &message);
	if (err)
		return reply_error(err);
	if (passes_descriptors(call, socket, &message.header))
		return send_with_descriptors(call, socket, &message.header);
	return reply_result(send_message(call, socket, &message, arg_int(call, 2)));
}

struct verdict sys_sendmsg(struct call *call)
{
	struct socket *socket;
	int err = check_sending(call, arg_int(call, 2), &socket);
	if (err)
		return reply_error(err);
	if (socket->queue)
		return try_sending(call, socket, try_sendmsg, arg_int(call, 2));
	sandbox_outermost(sandbox_of(call))->may_have_sent_fds = true;
	return connected_sendmsg(call, socket);
}

static long send_entry(const struct call *call, struct socket *socket, uint64_t address, int flags)
{
	NOT_ZEROED struct message message;
	int err = message_read(call, address, &message);
	if (!err && passes_descriptors(call, socket, &message.header))
		err = -EOPNOTSUPP;
	return err ?: send_message(call, socket, &message, flags);
}

static struct verdict try_sendmmsg(const struct call *call, struct socket *socket)
{
	for (unsigned i = 0; i < entry_count(call); i++) {
		const int err = move_entry(call, socket, send_entry, i);
		if (err)
			return reply_result(i ? (long)i : err);
	}
	return reply_result(entry_count(call));
}

static void note_descriptors_of_entries(const struct call *call, const struct socket *socket)
{
	struct msghdr header;
	for (unsigned i = 0; socket->family == AF_UNIX && i < entry_count(call); i++)
		if (guest_read(call, call->args[1] + i * sizeof(struct mmsghdr), &header, sizeof(header)) ==
		    0)
			passes_descriptors(call, socket, &header);
}

struct verdict sys_sendmmsg(struct call *call)
{
	struct socket *socket;
	int err = check_sending(call, arg_int(call, 3), &socket);
	if (err)
		return reply_error(err);
	if (socket->queue)
		return try_sending(call, socket, try_sendmmsg, arg_int(call, 3));
	sandbox_outermost(sandbox_of(call))->may_have_sent_fds = true;
	note_descriptors_of_entries(call, socket);
	return reply_continue();
}
