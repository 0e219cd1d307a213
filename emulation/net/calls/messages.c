#include "emulation/net/calls/messages.h"

#include <linux/capability.h>

#include "emulation/core/memory.h"

/* Linux's optmem_max. */
#define MAX_CONTROL_BYTES (128 << 10)

int message_read(const struct call *call, uint64_t address, struct message *message)
{
	struct msghdr *header = &message->header;
	int err = guest_read(call, address, header, sizeof(*header));
	if (err || header->msg_iovlen > UIO_MAXIOV)
		return err ?: -EMSGSIZE;
	if (header->msg_name && (int)header->msg_namelen < 0)
		return -EINVAL;
	if (header->msg_iovlen)
		err = guest_read(call, (uintptr_t)header->msg_iov, message->parts,
				 header->msg_iovlen * sizeof(struct iovec));
	message->size = 0;
	for (size_t i = 0; !err && i < header->msg_iovlen; i++) {
		if ((ssize_t)message->parts[i].iov_len < 0)
			return -EINVAL;
		message->parts[i].iov_len = MIN(message->parts[i].iov_len, INT_MAX);
		message->size += message->parts[i].iov_len;
	}
	return err;
}

void message_from_buffer(const struct call *call, struct message *message)
{
	message->header = (struct msghdr){.msg_name = (void *)call->args[4], .msg_iovlen = 1};
	message->size = MIN(call->args[2], INT_MAX);
	message->parts[0] = (struct iovec){(void *)call->args[1], message->size};
}

void control_read(const struct call *call, const struct msghdr *header, struct control_copy *control)
{
	control->size = MIN(header->msg_controllen, sizeof(control->bytes));
	if (guest_read(call, (uintptr_t)header->msg_control, control->bytes, control->size))
		control->size = 0;
}

static bool is_own_id(const struct id_set *ids, uint32_t id)
{
	return id == ids->real || id == ids->effective || id == ids->saved;
}

int check_claimed_credentials(const struct task *task, struct ucred claimed)
{
	const bool is_permitted =
		claimed.pid == task->process->pid &&
		(is_own_id(&task->credentials->uid, claimed.uid) || task_has_capability(task, CAP_SETUID)) &&
		(is_own_id(&task->credentials->gid, claimed.gid) || task_has_capability(task, CAP_SETGID));
	return is_permitted ? 0 : -EPERM;
}

static int check_number(const struct cmsghdr *part, int lowest)
{
	int value;
	if (part->cmsg_len != CMSG_LEN(sizeof(value)))
		return -EINVAL;
	memcpy(&value, CMSG_DATA(part), sizeof(value));
	return value >= lowest && value <= UINT8_MAX ? 0 : -EINVAL;
}

static int check_part(const struct call *call, const struct socket *socket, const struct cmsghdr *part)
{
	const int level = part->cmsg_level, type = part->cmsg_type;
	struct ucred claimed;
	if (level == IPPROTO_IP && type == IP_TTL && socket->family == AF_INET)
		return check_number(part, 1);
	if (level == IPPROTO_IPV6 && (type == IPV6_HOPLIMIT || type == IPV6_TCLASS) &&
	    socket->family == AF_INET6)
		return check_number(part, -1);
	if (level != SOL_SOCKET || type == SCM_RIGHTS)
		return 0;
	if (socket_is_inet(socket))
		return type == SCM_CREDENTIALS || type == SO_TIMESTAMPING ? 0
		       : type == SO_MARK                                  ? -EPERM
									  : -EINVAL;
	if (type != SCM_CREDENTIALS || part->cmsg_len != CMSG_LEN(sizeof(claimed)))
		return -EINVAL;
	memcpy(&claimed, CMSG_DATA(part), sizeof(claimed));
	return check_claimed_credentials(call->task, claimed);
}

int control_read_checked(const struct call *call, const struct socket *socket, const struct msghdr *header,
			 struct control_copy *control)
{
	if (header->msg_controllen > MAX_CONTROL_BYTES)
		return -ENOBUFS;
	control_read(call, header, control);
	int err = header->msg_controllen && !control->size ? -EFAULT : 0;
	for (size_t at = 0; !err && at + CMSG_LEN(0) <= control->size;) {
		const struct cmsghdr *part = (const void *)&control->bytes[at];
		if (part->cmsg_len < CMSG_LEN(0) || part->cmsg_len > control->size - at)
			return control->size == header->msg_controllen ? -EINVAL : -ENOBUFS;
		err = check_part(call, socket, part);
		at += CMSG_ALIGN(part->cmsg_len);
	}
	return err;
}

/* The next part of this type, from offset `*at` on. */
static struct cmsghdr *find_part(struct control_copy *control, int level, int type, size_t *at)
{
	while (*at + CMSG_LEN(0) <= control->size) {
		struct cmsghdr *part = (void *)&control->bytes[*at];
		if (part->cmsg_len < CMSG_LEN(0) || part->cmsg_len > control->size - *at)
			break;
		*at += CMSG_ALIGN(part->cmsg_len);
		if (part->cmsg_level == level && part->cmsg_type == type)
			return part;
	}
	return NULL;
}

bool control_value(struct control_copy *control, int level, int type, void *value, size_t size)
{
	const struct cmsghdr *part = control ? find_part(control, level, type, &(size_t){0}) : NULL;
	if (!part || part->cmsg_len != CMSG_LEN(size))
		return false;
	memcpy(value, CMSG_DATA(part), size);
	return true;
}

struct ucred *control_credentials(struct control_copy *control)
{
	struct cmsghdr *part = find_part(control, SOL_SOCKET, SCM_CREDENTIALS, &(size_t){0});
	return part && part->cmsg_len == CMSG_LEN(sizeof(struct ucred)) ? (void *)CMSG_DATA(part) : NULL;
}

static void note_descriptor(const struct call *call, int number)
{
	struct descriptor descriptor;
	if (descriptor_find(call->task, number, &descriptor) || !descriptor.file)
		return;
	guest_file_note_sent(sandbox_of(call), descriptor.file);
	CALL_HOOKS(fd_sent, call->task, number, descriptor.file);
	struct socket *socket = socket_of_file(descriptor.file);
	if (socket)
		socket_scan_note_sent(socket);
}

bool control_note_descriptors(const struct call *call, struct control_copy *control)
{
	bool has_any = false;
	size_t at = 0;
	for (const struct cmsghdr *part; (part = find_part(control, SOL_SOCKET, SCM_RIGHTS, &at));) {
		const int *numbers = (const void *)CMSG_DATA(part);
		size_t count = (part->cmsg_len - CMSG_LEN(0)) / sizeof(int);
		for (size_t i = 0; i < count; i++)
			note_descriptor(call, numbers[i]);
		has_any |= count > 0;
	}
	return has_any;
}

int move_entry(const struct call *call, struct socket *socket, message_mover *move, unsigned index)
{
	const uint64_t entry = call->args[1] + index * sizeof(struct mmsghdr);
	const long size = move(call, socket, entry, arg_int(call, 3));
	return size < 0 ? (int)size
			: guest_write(call, entry + offsetof(struct mmsghdr, msg_len), &(unsigned){size},
				      sizeof(unsigned));
}
