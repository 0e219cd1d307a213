/* The read and write family, and fsync, on proxied files. */
#include "emulation/core/dispatch.h"
#include "emulation/core/memory.h"
#include "emulation/proxied/file.h"

enum form {
	VECTORED = 1,
	POSITIONED = 2,
};

static int read_vectors(const struct call *call, enum form form, struct transfer_order *order)
{
	order->vector_count = form & VECTORED ? call->args[2] : 1;
	if (order->vector_count > IOV_MAX)
		return -EINVAL;
	struct iovec *vectors = order->vectors = xresize(NULL, order->vector_count + 1, sizeof(*vectors));
	*vectors = (struct iovec){(void *)call->args[1], call->args[2]};
	int err = form & VECTORED
			  ? guest_read(call, call->args[1], vectors, order->vector_count * sizeof(*vectors))
			  : 0;
	for (size_t i = 0; !err && i < order->vector_count; i++) {
		if (vectors[i].iov_len > SSIZE_MAX)
			return form & VECTORED ? -EINVAL : -EFAULT;
		vectors[i].iov_len = MIN(vectors[i].iov_len, MAX_RW_COUNT - order->size);
		order->size += vectors[i].iov_len;
	}
	return err;
}

static int write_flags_of(int status)
{
	return (status & O_APPEND ? RWF_APPEND : 0) | (status & O_DSYNC ? RWF_DSYNC : 0) |
	       ((status & O_SYNC) == O_SYNC ? RWF_SYNC : 0);
}

static struct verdict read_or_write(struct call *call, enum io_kind kind, enum form form)
{
	struct transfer_order order = {.kind = kind,
				       .offset = form & POSITIONED ? (off_t)call->args[3] : AT_OWN_OFFSET};
	FIND_OR_DISPATCH(order.open, 0);
	if ((form & POSITIONED) && order.offset < 0)
		return reply_error(-EINVAL);
	if (!(kind == IO_READ ? may_read(&order.open) : may_write(&order.open)))
		return reply_error(-EBADF);
	int err = read_vectors(call, form, &order);
	if (err) {
		free(order.vectors);
		return reply_error(err);
	}
	if (kind == IO_WRITE)
		order.flags = write_flags_of(order.open.flags);
	return transfer_start(call, &order);
}

#define DEFINE_FORM(name, kind, form)                    \
	struct verdict proxied_##name(struct call *call) \
	{                                                \
		return read_or_write(call, kind, form);  \
	}

DEFINE_FORM(read, IO_READ, 0)
DEFINE_FORM(write, IO_WRITE, 0)
DEFINE_FORM(readv, IO_READ, VECTORED)
DEFINE_FORM(writev, IO_WRITE, VECTORED)
DEFINE_FORM(pread64, IO_READ, POSITIONED)
DEFINE_FORM(pwrite64, IO_WRITE, POSITIONED)
DEFINE_FORM(preadv, IO_READ, VECTORED | POSITIONED)
DEFINE_FORM(pwritev, IO_WRITE, VECTORED | POSITIONED)

struct verdict proxied_fsync(struct call *call)
{
	struct transfer_order order = {.kind = IO_SYNC,
				       .flags = call->number == SYS_fdatasync ? RWF_DSYNC : 0};
	FIND_OR_DISPATCH(order.open, 0);
	return transfer_start(call, &order);
}

struct verdict proxied_fdatasync(struct call *call)
{
	return proxied_fsync(call);
}
