#include "emulation/core/memory.h"

/* Most paths are short, and a copy costs by the byte. */
#define FIRST_GUESS 256

static struct iovec guest_range(uint64_t address, size_t size)
{
	return (struct iovec){(void *)address, size};
}

/* The kernel pins the pages of a whole range, however little of it is copied. */
static void trim(const struct iovec **guest, size_t *count, size_t size, struct iovec *room)
{
	if (!*count || (*guest)->iov_len <= size)
		return;
	*room = (struct iovec){(*guest)->iov_base, size};
	*guest = room;
	*count = 1;
}

long guest_gather(const struct call *call, const struct iovec *guest, size_t count, void *data, size_t size)
{
	struct iovec part;
	trim(&guest, &count, size, &part);
	long copied = process_vm_readv(call->task->tid, &(struct iovec){data, size}, 1, guest, count, 0);
	return copied < 0 || !call->transport->is_valid(call) ? -EFAULT : copied;
}

/* The tid cannot be another process's: only the tracer, which is this thread, can free it. */
long guest_scatter(const struct call *call, const struct iovec *guest, size_t count, const void *data,
		   size_t size)
{
	struct iovec part;
	trim(&guest, &count, size, &part);
	long copied =
		process_vm_writev(call->task->tid, &(struct iovec){(void *)data, size}, 1, guest, count, 0);
	return copied < 0 ? -EFAULT : copied;
}

int guest_read(const struct call *call, uint64_t address, void *data, size_t size)
{
	struct iovec range = guest_range(address, size);
	return !size || guest_gather(call, &range, 1, data, size) == (long)size ? 0 : -EFAULT;
}

int guest_write(const struct call *call, uint64_t address, const void *data, size_t size)
{
	struct iovec range = guest_range(address, size);
	return !size || guest_scatter(call, &range, 1, data, size) == (long)size ? 0 : -EFAULT;
}

int guest_read_string(const struct call *call, uint64_t address, char *text, size_t size)
{
	for (size_t length = 0; length < size;) {
		size_t chunk =
			MIN(size - length, SMALLEST_PAGE_BYTES - (address + length) % SMALLEST_PAGE_BYTES);
		if (!length)
			chunk = MIN(chunk, FIRST_GUESS);
		int err = guest_read(call, address + length, text + length, chunk);
		if (err)
			return err;
		const char *end = memchr(text + length, '\0', chunk);
		if (end)
			return (int)(end - text);
		length += chunk;
	}
	return -ENAMETOOLONG;
}

int task_read(const struct task *task, uint64_t address, void *data, size_t size)
{
	struct iovec range = guest_range(address, size);
	int copied = or_errno(process_vm_readv(task->tid, &(struct iovec){data, size}, 1, &range, 1, 0));
	return copied == (int)size ? 0 : copied == -ESRCH ? copied : -EFAULT;
}

int task_write(const struct task *task, uint64_t address, const void *data, size_t size)
{
	struct iovec range = guest_range(address, size);
	ssize_t copied = process_vm_writev(task->tid, &(struct iovec){(void *)data, size}, 1, &range, 1, 0);
	return copied == (ssize_t)size ? 0 : -EFAULT;
}
