#include "emulation/net/calls/connected.h"

#include "emulation/core/memory.h"
#include "emulation/net/calls/messages.h"
#include "emulation/readers/readers.h"

#define UNKNOWN_ID 65534

/* One of a datagram pair cannot reach a third socket, and must not send to its twin instead. */
struct verdict connected_sendto(struct call *call, const struct socket *socket)
{
	return arg_int(call, 5) && socket->type == SOCK_DGRAM ? reply_error(-EISCONN) : reply_continue();
}

/* Has the kernel read a copy of the header and its ancillary data instead. */
static struct verdict send_amended(struct call *call, struct msghdr header, struct control_copy *control)
{
	uint64_t copy = call_scratch(call, sizeof(header) + control->size);
	/* The kernel takes only the ids that it knows the guest by. */
	control_credentials(control)->uid = getuid();
	control_credentials(control)->gid = getgid();
	header.msg_control = (void *)(copy + sizeof(header));
	int err = guest_write(call, copy, &header, sizeof(header))
			  ?: guest_write(call, copy + sizeof(header), control->bytes, control->size);
	call->args[1] = copy;
	return err ? reply_error(err) : reply_continue();
}

struct verdict connected_sendmsg(struct call *call, const struct socket *socket)
{
	struct msghdr header;
	struct control_copy control;
	if (guest_read(call, call->args[1], &header, sizeof(header)))
		return reply_error(-EFAULT);
	if (header.msg_name && header.msg_namelen && socket->type == SOCK_DGRAM)
		return reply_error(-EISCONN);
	control_read(call, &header, &control);
	control_note_descriptors(call, &control);
	if (socket->family != AF_UNIX || !control_credentials(&control) ||
	    control.size != header.msg_controllen)
		return reply_continue();
	const int err = check_claimed_credentials(call->task, *control_credentials(&control));
	if (err || !call_is_retraced(call))
		return err ? reply_error(err) : reply_retrace(call);
	return send_amended(call, header, &control);
}

/* What the epilogue of a receiving call has to write. */
struct sender {
	struct socket_address address;
	socklen_t room;
	bool is_wrong; /* as the kernel gives it */
};

static bool has_name(const struct socket_address *address)
{
	return address->any.sa_family == AF_UNIX && address->length > sizeof(sa_family_t);
}

static bool kernel_gives_wrong_address(const struct socket *socket)
{
	return socket->has_dialled || has_name(&socket->peer);
}

static struct sender *new_sender(const struct socket *socket, socklen_t room)
{
	struct sender *sender = NEW(struct sender);
	if (has_name(&socket->peer))
		sender->address = socket->peer;
	sender->room = room;
	sender->is_wrong = kernel_gives_wrong_address(socket) || socket->passes_credentials;
	return sender;
}

static void finish_recvfrom(struct call *call, long *result, void *data)
{
	const struct sender *sender = data;
	if (*result >= 0)
		*result = write_address(call, call->args[4], call->args[5], &sender->address) ?: *result;
}

struct verdict connected_recvfrom(struct call *call, const struct socket *socket)
{
	if (!call->args[4] || !kernel_gives_wrong_address(socket))
		return reply_continue();
	if (!call_is_retraced(call))
		return reply_retrace(call);
	call->args[4] = call->args[5] = 0;
	return reply_continue_then(call, finish_recvfrom, new_sender(socket, 0));
}

/* A sender that has exited is taken to have been the sandbox's user. */
static void make_credentials_virtual(const struct call *call, const struct msghdr *header)
{
	struct control_copy control;
	control_read(call, header, &control);
	struct ucred *seen = control_credentials(&control);
	if (!seen)
		return;
	struct sandbox *sandbox = sandbox_of(call);
	const struct process *process = process_find(sandbox, seen->pid);
	const struct task *task = process ? process_any_task(process) : NULL;
	if (!seen->pid || seen->pid == getpid())
		*seen = (struct ucred){0, UNKNOWN_ID, UNKNOWN_ID};
	else if (task)
		*seen = (struct ucred){seen->pid, task->credentials->uid.real, task->credentials->gid.real};
	else
		*seen = (struct ucred){seen->pid, sandbox->uid, sandbox->gid};
	guest_write(call, (uintptr_t)header->msg_control, control.bytes, control.size);
}

static void finish_recvmsg(struct call *call, long *result, void *data)
{
	const struct sender *sender = data;
	struct msghdr header;
	if (*result < 0 || guest_read(call, call->args[1], &header, sizeof(header)))
		return;
	if (header.msg_controllen)
		readers_catch_up(call->task);
	make_credentials_virtual(call, &header);
	if (!header.msg_name || !sender->is_wrong)
		return;
	/* The address is padded with zeros, which wipe out the stand-in's. */
	size_t size = MIN(MIN(sender->room, sizeof(sender->address.bytes)),
			  MAX(header.msg_namelen, sender->address.length));
	guest_write(call, (uintptr_t)header.msg_name, sender->address.bytes, size);
	guest_write(call, call->args[1] + offsetof(struct msghdr, msg_namelen), &sender->address.length,
		    sizeof(socklen_t));
}

struct verdict connected_recvmsg(struct call *call, const struct socket *socket)
{
	struct msghdr header;
	bool has_wrong_address = kernel_gives_wrong_address(socket);
	bool checks_control = socket->passes_credentials || readers_may_be_in_flight(sandbox_of(call));
	if ((!has_wrong_address && !checks_control) ||
	    guest_read(call, call->args[1], &header, sizeof(header)))
		return reply_continue();
	if (!(has_wrong_address && header.msg_name) && !(checks_control && header.msg_controllen))
		return reply_continue();
	if (!call_is_retraced(call))
		return reply_retrace(call);
	return reply_continue_then(call, finish_recvmsg, new_sender(socket, header.msg_namelen));
}
