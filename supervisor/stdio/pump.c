#include "supervisor/stdio/pump.h"

#include <poll.h>

#include "supervisor/stdio/relay_pipe.h"

enum progress {
	MOVED,
	SOURCE_EMPTY,
	DESTINATION_FULL,
	OVER,
};

static enum progress fail(struct pump *pump, int err)
{
	if (err != -EPIPE && err != -ECONNRESET)
		pump->error = err;
	return OVER;
}

/* One read at most, so that a flood cannot keep the supervisor here. */
static enum progress step(struct pump *pump)
{
	if (pump->start == pump->end) {
		pump->data = pump->data ?: xresize(NULL, PUMP_BUFFER_SIZE, 1);
		int size = user_stream_read(&pump->from, pump->data,
					    pump->from.peeks ? page_bytes() : PUMP_BUFFER_SIZE);
		if (size <= 0)
			return size == -EAGAIN ? SOURCE_EMPTY : fail(pump, size);
		pump->read_bytes += size;
		batching_note_read(&pump->batching, size);
		pump->start = 0;
		pump->end = pump->filter ? pump->filter(pump->owner, pump->data, size) : (size_t)size;
	}
	while (pump->start < pump->end) {
		int written = user_stream_write(&pump->to, pump->data + pump->start, pump->end - pump->start);
		if (written <= 0)
			return written == -EAGAIN ? DESTINATION_FULL : fail(pump, written ?: -ENOSPC);
		pump->start += written;
	}
	return MOVED;
}

static void on_ready(struct io_op *op, int result)
{
	struct pump *pump = CONTAINER_OF(op, struct pump, wait);
	enum progress progress = result < 0 ? fail(pump, result) : step(pump);
	if (progress == OVER) {
		pump_close(pump);
		if (pump->ended)
			pump->ended(pump->owner);
	} else {
		pump_start(pump);
	}
}

void pump_start(struct pump *pump)
{
	/* What has been peeked at is done with when the destination is empty again. */
	bool holds_data = pump->start < pump->end || pump->from.shown;
	pump->wait = (struct io_op){.kind = IO_POLL,
				    .fd = holds_data ? pump->to.fd : pump->from.fd,
				    .events = holds_data ? POLLOUT : POLLIN,
				    .done = on_ready};
	if (holds_data)
		reactor_start(pump->reactor, &pump->wait);
	else
		batching_wait(&pump->batching, pump->reactor, &pump->wait);
}

void pump_pause(struct pump *pump)
{
	batching_cancel(&pump->batching, pump->reactor, &pump->wait);
}

static bool wait_for_room(const struct pump *pump, int stop_fd, int patience_ms)
{
	struct pollfd fds[] = {{.fd = pump->to.fd, .events = POLLOUT}, {.fd = stop_fd, .events = POLLIN}};
	int ready = or_errno(poll(fds, ARRAY_SIZE(fds), patience_ms));
	return ready == -EINTR || (ready > 0 && fds[0].revents);
}

bool pump_drain(struct pump *pump, int stop_fd, int patience_ms)
{
	if (pump->from.fd < 0 || pump->to.fd < 0)
		return true;
	enum progress progress;
	do
		progress = step(pump);
	while (progress == MOVED ||
	       (progress == DESTINATION_FULL && wait_for_room(pump, stop_fd, patience_ms)));
	return progress != DESTINATION_FULL;
}

int pump_flush(struct pump *pump)
{
	const uint64_t goal = pump->read_bytes + unread_bytes(pump->from.fd);
	while (!pump->error && pump->read_bytes < goal && step(pump) == MOVED)
		;
	return pump->error;
}

size_t pump_drop_held(struct pump *pump)
{
	const size_t held = pump->end - pump->start;
	pump->start = pump->end;
	return held;
}

void pump_close(struct pump *pump)
{
	pump_pause(pump);
	user_stream_close(&pump->from);
	user_stream_close(&pump->to);
	free(TAKE(pump->data));
}
