/*
 * TCP takes one write after the peer has closed, since only the reset that answers it tells the sender.
 * Programs rely on that, as when both ends say goodbye in TLS. A stand-in fails at once, so the tracer takes
 * that failure back.
 */
#include "emulation/memory.h"
#include "emulation/net/socket.h"

/* What a send buffer would have had room for. */
#define MAX_LAST_WRITE (256 << 10)

static long size_of_parts(const struct task *task, uint64_t address, size_t count)
{
	struct iovec parts[UIO_MAXIOV];
	if (count > UIO_MAXIOV || (count && task_read(task, address, parts, count * sizeof(*parts))))
		return -EFAULT;
	size_t size = 0;
	for (size_t i = 0; i < count; i++)
		size += MIN(parts[i].iov_len, MAX_LAST_WRITE);
	return (long)MIN(size, MAX_LAST_WRITE);
}

static long size_of_write(const struct task *task, int number, const uint64_t args[6])
{
	struct msghdr header;
	switch (number) {
	case SYS_write:
	case SYS_sendto:
		return (long)MIN(args[2], MAX_LAST_WRITE);
	case SYS_writev:
		return size_of_parts(task, args[1], args[2]);
	case SYS_sendmsg:
		return task_read(task, args[1], &header, sizeof(header))
			       ?: size_of_parts(task, (uintptr_t)header.msg_iov, header.msg_iovlen);
	default:
		return -ENOSYS;
	}
}

long socket_take_last_write(struct task *task, int number, const uint64_t args[6])
{
	struct descriptor descriptor;
	long size = size_of_write(task, number, args);
	if (size < 0 || descriptor_find(task, (int)args[0], &descriptor))
		return -EPIPE;
	struct socket *socket = socket_of_file(descriptor.file);
	if (!socket || socket->protocol != IPPROTO_TCP || socket->state != SOCKET_CONNECTED ||
	    socket->has_written_last)
		return -EPIPE;
	socket->has_written_last = size > 0;
	return size;
}
