/*
 * Reads, writes and syncs on the reactor, a chunk at a time, while the call is parked. Those on one file run
 * one after another, so a write is not torn and a shared offset moves as it does under Linux's locks.
 */
#include "emulation/core/memory.h"
#include "emulation/proxied/file.h"

/* Large chunks are faster, but there is one buffer for them. Transfers that overlap with its user get their
 * own. */
#define LARGE_CHUNK_BYTES ((size_t)1 << 20)
#define SMALL_CHUNK_BYTES ((size_t)64 << 10)

struct transfer {
	struct parked parked;
	struct transfer_order order;
	struct io_op op;
	off_t start;
	size_t chunk_size, done, next_vector;
	struct transfer *prev, *next;
};

static void finish(struct transfer *transfer, int err)
{
	const struct transfer_order *order = &transfer->order;
	if (order->offset == AT_OWN_OFFSET && transfer->done)
		*offset_of(&order->open) = transfer->start + (off_t)transfer->done;
	parked_finish(&transfer->parked, reply_result(transfer->done ? (long)transfer->done : err));
}

static void advance(struct transfer *transfer, size_t size)
{
	transfer->done += size;
	while (size) {
		struct iovec *vector = &transfer->order.vectors[transfer->next_vector];
		size_t step = MIN(size, vector->iov_len);
		vector->iov_base = (char *)vector->iov_base + step;
		vector->iov_len -= step;
		transfer->next_vector += !vector->iov_len;
		size -= step;
	}
}

static void start_chunk(struct transfer *transfer)
{
	const struct transfer_order *order = &transfer->order;
	struct io_op *op = &transfer->op;
	op->offset = transfer->start + (off_t)transfer->done;
	op->size = MIN(order->size - transfer->done, transfer->chunk_size);
	if (order->kind == IO_WRITE) {
		long gathered = guest_gather(&transfer->parked.call, order->vectors + transfer->next_vector,
					     order->vector_count - transfer->next_vector, op->data, op->size);
		if (gathered <= 0) {
			finish(transfer, -EFAULT);
			return;
		}
		op->size = gathered;
	}
	reactor_start(order->open.file->io->sandbox->reactor, op);
}

static void on_chunk(struct io_op *op, int result)
{
	struct transfer *transfer = CONTAINER_OF(op, struct transfer, op);
	const struct transfer_order *order = &transfer->order;
	long count = result;
	if (count > 0 && order->kind == IO_READ)
		count = guest_scatter(&transfer->parked.call, order->vectors + transfer->next_vector,
				      order->vector_count - transfer->next_vector, op->data, count);
	else if (count > 0)
		count = contents_refresh(order->open.file, op->offset, count) ?: count;
	if (count > 0)
		advance(transfer, count);
	if (count > 0 && (size_t)count == op->size && transfer->done < order->size)
		start_chunk(transfer);
	else
		finish(transfer, (int)MIN(count, 0));
}

/* Aligned as the page cache is: on some processors a copy to a few bytes past that is five times slower. */
static char *new_buffer(size_t size)
{
	char *buffer = aligned_alloc(4096, size);
	if (!buffer)
		out_of_memory();
	return buffer;
}

static void take_buffer(struct transfer *transfer, struct proxied_io *io)
{
	io->large_chunk = io->large_chunk ?: new_buffer(LARGE_CHUNK_BYTES);
	transfer->chunk_size = io->large_chunk_is_taken ? SMALL_CHUNK_BYTES : LARGE_CHUNK_BYTES;
	transfer->op.data = io->large_chunk_is_taken ? new_buffer(SMALL_CHUNK_BYTES) : io->large_chunk;
	io->large_chunk_is_taken = true;
}

/* A result of 1 means that there is work for the reactor. */
static int prepare(struct transfer *transfer)
{
	struct transfer_order *order = &transfer->order;
	struct proxied_file *file = order->open.file;
	transfer->op =
		(struct io_op){.kind = order->kind, .is_file = true, .flags = order->flags, .done = on_chunk};
	if (order->kind == IO_SYNC) {
		transfer->op.fd = host_fd_of(file);
		return contents_write_back(file, 0, INT64_MAX) ?: 1;
	}
	transfer->op.fd = order->kind == IO_READ ? source_of(file) : file->writer;
	take_buffer(transfer, file->io);
	transfer->start = order->offset == AT_OWN_OFFSET ? *offset_of(&order->open) : order->offset;
	if (order->kind == IO_WRITE && (order->flags & RWF_APPEND))
		transfer->start = host_size_of(file);
	if (transfer->start < 0)
		return (int)transfer->start;
	if (order->size > (size_t)(INT64_MAX - transfer->start))
		return -EINVAL;
	int err = order->kind == IO_WRITE
			  ? clamp_to_size_limit(transfer->parked.call.task, transfer->start, &order->size)
			  : 0;
	return err ?: order->size > 0;
}

static void on_turn(struct io_op *op, int result UNUSED)
{
	struct transfer *transfer = CONTAINER_OF(op, struct transfer, op);
	int state = prepare(transfer);
	if (state > 0)
		start_chunk(transfer);
	else
		finish(transfer, state);
}

/* Through the reactor, so that a call is never finished inside its handler or inside another's end. */
static void give_turn(struct transfer *transfer)
{
	transfer->op = (struct io_op){.done = on_turn};
	reactor_post(transfer->order.open.file->io->sandbox->reactor, &transfer->op);
}

static void release(struct parked *parked)
{
	struct transfer *transfer = CONTAINER_OF(parked, struct transfer, parked);
	struct proxied_file *file = transfer->order.open.file;
	bool was_running = file->transfers == transfer;
	reactor_cancel(file->io->sandbox->reactor, &transfer->op);
	DL_DELETE(file->transfers, transfer);
	if (was_running && file->transfers)
		give_turn(file->transfers);
	if (transfer->chunk_size == LARGE_CHUNK_BYTES)
		file->io->large_chunk_is_taken = false;
	else
		free(transfer->op.data);
	free(transfer->order.vectors);
	free(transfer);
}

struct verdict transfer_start(const struct call *call, const struct transfer_order *order)
{
	struct transfer *transfer = NEW(struct transfer);
	transfer->parked = (struct parked){.release = release, .ignores_signals = true};
	transfer->order = *order;
	DL_APPEND(order->open.file->transfers, transfer);
	if (order->open.file->transfers == transfer)
		give_turn(transfer);
	return call_park(call, &transfer->parked);
}
