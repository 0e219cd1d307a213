#include "emulation/net/calls/messages.h"

#include "emulation/core/memory.h"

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

long for_each_message(const struct call *call, struct socket *socket, message_mover *move)
{
	unsigned count = MIN(arg_flags(call, 2), UIO_MAXIOV);
	for (unsigned i = 0; i < count; i++) {
		uint64_t entry = call->args[1] + i * sizeof(struct mmsghdr);
		long result = move(call, socket, entry, arg_int(call, 3));
		if (result >= 0)
			result = guest_write(call, entry + offsetof(struct mmsghdr, msg_len),
					     &(unsigned){result}, sizeof(unsigned));
		if (result < 0)
			return i ?: result;
	}
	return count;
}
