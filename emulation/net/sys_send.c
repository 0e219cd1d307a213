/*
 * sendto, sendmsg and sendmmsg. On a connection they continue: whatever another thread swaps in, the kernel
 * finds a stream or seqpacket socket, which sends to its peer alone. Only the flags have to be checked.
 */
#include "base/clock.h"
#include "emulation/handlers.h"
#include "emulation/memory.h"
#include "emulation/net/datagram.h"
#include "emulation/net/messages.h"

#define MAX_CONTROL_READ 4096

static struct verdict try_sending(const struct call *call, struct socket *socket, socket_attempt *attempt,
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
	return socket_of_call(call, socket) ?: flags & MSG_OOB ? -EOPNOTSUPP : 0;
}

/* Keeps the census from taking the sockets in a message for closed. Returns whether it has any descriptor. */
static bool note_passed_descriptors(const struct call *call, struct msghdr message)
{
	union {
		struct cmsghdr header;
		char space[MAX_CONTROL_READ];
	} control;
	message.msg_controllen = MIN(message.msg_controllen, sizeof(control));
	if (!message.msg_controllen ||
	    guest_read(call, (uintptr_t)message.msg_control, &control, message.msg_controllen))
		return false;
	bool has_any = false;
	for (size_t at = 0; at + CMSG_LEN(0) <= message.msg_controllen;) {
		const struct cmsghdr *part = (const void *)&control.space[at];
		if (part->cmsg_len < CMSG_LEN(0) || part->cmsg_len > message.msg_controllen - at)
			break;
		bool is_rights = part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_RIGHTS;
		const int *numbers = (const void *)CMSG_DATA(part);
		for (size_t i = 0; is_rights && i < (part->cmsg_len - CMSG_LEN(0)) / sizeof(int); i++) {
			struct descriptor descriptor;
			if (!descriptor_find(call->task, numbers[i], &descriptor) &&
			    socket_of_file(descriptor.file))
				socket_of_file(descriptor.file)->sent_ms = monotonic_ms();
			has_any = true;
		}
		at += CMSG_ALIGN(part->cmsg_len);
	}
	return has_any;
}

/* `*to` is left NULL if the message names no address. */
static int begin_message(const struct call *call, struct socket *socket, const struct msghdr *header,
			 struct socket_address *storage, const struct socket_address **to)
{
	/* What the guest wrote earlier goes first, and an error that it caused is reported now. */
	int err = mailbox_flush(socket) ? socket_take_error(socket) : -EAGAIN;
	if (err || socket->mailbox->is_closed_for_sending)
		return err ?: -EPIPE;
	if (!header->msg_name || !header->msg_namelen)
		return 0;
	*to = storage;
	return read_address(call, (uintptr_t)header->msg_name, (int)header->msg_namelen, storage);
}

static long send_message(const struct call *call, struct socket *socket, const struct message *message)
{
	struct socket_address address;
	const struct socket_address *to = NULL;
	int err = begin_message(call, socket, &message->header, &address, &to);
	if (err || message->size > NETWORK_SCRATCH_SIZE)
		return err ?: -EMSGSIZE;
	struct datagram datagram = {.data = socket->network->scratch, .size = message->size};
	if (datagram.size && guest_gather(call, message->parts, message->header.msg_iovlen, datagram.data,
					  datagram.size) != (long)datagram.size)
		return -EFAULT;
	return datagram_send(call, socket, to, &datagram) ?: (long)datagram.size;
}

static struct verdict try_sendto(const struct call *call, struct socket *socket)
{
	struct message message;
	message_from_buffer(call, &message);
	message.header.msg_namelen = arg_flags(call, 5);
	return reply_result(send_message(call, socket, &message));
}

struct verdict sys_sendto(struct call *call)
{
	struct socket *socket;
	int err = check_sending(call, arg_int(call, 3), &socket);
	if (err)
		return reply_error(err);
	if (socket->mailbox)
		return try_sending(call, socket, try_sendto, arg_int(call, 3));
	/* One of a datagram pair cannot reach a third socket, and must not send to its twin instead. */
	return socket->type == SOCK_DGRAM ? reply_error(-EISCONN) : reply_continue();
}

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
	struct message message;
	int err = message_read(call, call->args[1], &message);
	if (err)
		return reply_error(err);
	if (socket->family == AF_UNIX && note_passed_descriptors(call, message.header))
		return send_with_descriptors(call, socket, &message.header);
	return reply_result(send_message(call, socket, &message));
}

struct verdict sys_sendmsg(struct call *call)
{
	struct socket *socket;
	struct msghdr header;
	int err = check_sending(call, arg_int(call, 2), &socket);
	if (err)
		return reply_error(err);
	if (socket->mailbox)
		return try_sending(call, socket, try_sendmsg, arg_int(call, 2));
	if (socket->family == AF_UNIX && guest_read(call, call->args[1], &header, sizeof(header)) == 0) {
		if (socket->type == SOCK_DGRAM && header.msg_name && header.msg_namelen)
			return reply_error(-EISCONN);
		note_passed_descriptors(call, header);
	}
	return reply_continue();
}

static long send_entry(const struct call *call, struct socket *socket, uint64_t address, UNUSED int flags)
{
	struct message message;
	int err = message_read(call, address, &message);
	if (!err && socket->family == AF_UNIX && note_passed_descriptors(call, message.header))
		err = -EOPNOTSUPP;
	return err ?: send_message(call, socket, &message);
}

static struct verdict try_sendmmsg(const struct call *call, struct socket *socket)
{
	return reply_result(for_each_message(call, socket, send_entry));
}

struct verdict sys_sendmmsg(struct call *call)
{
	struct socket *socket;
	int err = check_sending(call, arg_int(call, 3), &socket);
	if (err)
		return reply_error(err);
	return socket->mailbox ? try_sending(call, socket, try_sendmmsg, arg_int(call, 3)) : reply_continue();
}
