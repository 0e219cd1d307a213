#include "supervisor/stdio/pump.h"

#include <poll.h>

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
		int size = user_stream_read(&pump->from, pump->data, PUMP_BUFFER_SIZE);
		if (size <= 0)
			return size == -EAGAIN ? SOURCE_EMPTY : fail(pump, size);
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
	bool holds_data = pump->start < pump->end;
	pump->wait = (struct io_op){.kind = IO_POLL,
				    .fd = holds_data ? pump->to.fd : pump->from.fd,
				    .events = holds_data ? POLLOUT : POLLIN,
				    .done = on_ready};
	reactor_start(pump->reactor, &pump->wait);
}

void pump_pause(struct pump *pump)
{
	reactor_cancel(pump->reactor, &pump->wait);
}

static bool wait_for_room(const struct pump *pump, int stop_fd, int patience_ms)
{
	struct pollfd fds[] = {{.fd = pump->to.fd, .events = POLLOUT}, {.fd = stop_fd, .events = POLLIN}};
	int ready = or_errno(poll(fds, ARRAY_SIZE(fds), patience_ms));
	return ready == -EINTR || (ready > 0 && fds[0].revents);
}

void pump_drain(struct pump *pump, int stop_fd, int patience_ms)
{
	if (pump->from.fd < 0 || pump->to.fd < 0)
		return;
	enum progress progress;
	do
		progress = step(pump);
	while (progress == MOVED ||
	       (progress == DESTINATION_FULL && wait_for_room(pump, stop_fd, patience_ms)));
}

void pump_close(struct pump *pump)
{
	pump_pause(pump);
	user_stream_close(&pump->from);
	user_stream_close(&pump->to);
	free(TAKE(pump->data));
}
