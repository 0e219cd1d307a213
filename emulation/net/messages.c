#include "emulation/net/messages.h"

#include "emulation/memory.h"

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
