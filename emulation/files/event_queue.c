#include "emulation/files/event_queue.h"

#include <poll.h>
#include <sys/ioctl.h>

#include "base/files.h"
#include "emulation/core/memory.h"

#define MAX_SHARED_BYTES ((size_t)128 << 20)

static const struct inotify_event *event_at(const struct event_queue *queue, size_t offset)
{
	return (const struct inotify_event *)(queue->events.data + offset);
}

static size_t size_at(const struct event_queue *queue, size_t offset)
{
	return sizeof(struct inotify_event) + event_at(queue, offset)->len;
}

static void drop_first(struct event_queue *queue)
{
	const size_t size = size_at(queue, queue->first);
	queue->has_overflow &= !(event_at(queue, queue->first)->mask & IN_Q_OVERFLOW);
	*queue->shared_bytes -= size;
	queue->first += size;
	queue->unsent = MAX(queue->unsent, queue->first);
	if (--queue->count && queue->first < queue->events.length / 2)
		return;
	buffer_drop_front(&queue->events, queue->first);
	queue->unsent -= queue->first;
	queue->newest -= MIN(queue->newest, queue->first);
	queue->first = 0;
	if (!queue->count)
		buffer_free(&queue->events);
}

/* All but the last `unread` bytes of what was sent, the guest has read from the pipe. */
static void drop_all_sent_but(struct event_queue *queue, size_t unread)
{
	while (queue->unsent - queue->first > unread)
		drop_first(queue);
}

static void drop_read(struct event_queue *queue)
{
	int unread;
	if (queue->unsent > queue->first && ioctl(queue->pipe.fd, FIONREAD, &unread) == 0)
		drop_all_sent_but(queue, unread);
}

/* With no events asked for, the poll ends only when the guest has closed its end. */
static void fill_pipe(struct event_queue *queue)
{
	while (queue->unsent < queue->events.length &&
	       write(queue->pipe.fd, event_at(queue, queue->unsent), size_at(queue, queue->unsent)) > 0)
		queue->unsent += size_at(queue, queue->unsent);
	const unsigned events = queue->unsent < queue->events.length ? POLLOUT : 0;
	if (queue->pipe.state != IO_IDLE && queue->pipe.events == events)
		return;
	reactor_cancel(queue->reactor, &queue->pipe);
	queue->pipe.events = events;
	reactor_start(queue->reactor, &queue->pipe);
}

static int empty_pipe(struct event_queue *queue)
{
	drop_read(queue);
	if (queue->unsent == queue->first)
		return 0;
	AUTO_CLOSE int reader = reopen_fd(queue->pipe.fd, O_RDONLY | O_NONBLOCK);
	if (reader < 0)
		return -ENOMEM;
	char packet[MAX_EVENT_BYTES];
	size_t unread = 0;
	for (ssize_t size;
	     unread < queue->unsent - queue->first && (size = read(reader, packet, sizeof(packet))) > 0;)
		unread += size;
	drop_all_sent_but(queue, unread);
	queue->unsent = queue->first;
	return 0;
}

static void on_pipe_ready(struct io_op *op, int result)
{
	struct event_queue *queue = CONTAINER_OF(op, struct event_queue, pipe);
	if (result < 0 || (result & POLLERR)) {
		queue->on_closed(queue);
		return;
	}
	drop_read(queue);
	fill_pipe(queue);
}

int event_queue_open(struct event_queue *queue)
{
	int ends[2];
	/* gVisor has no packet mode, and without it a read could tear an event. */
	if (pipe2(ends, O_DIRECT | O_NONBLOCK | O_CLOEXEC))
		return errno == EINVAL ? -ENOSYS : or_errno(-1);
	queue->pipe = (struct io_op){.kind = IO_POLL, .fd = ends[1], .done = on_pipe_ready};
	fill_pipe(queue);
	return ends[0];
}

void event_queue_close(struct event_queue *queue)
{
	reactor_cancel(queue->reactor, &queue->pipe);
	close(queue->pipe.fd);
	*queue->shared_bytes -= queue->events.length - queue->first;
	buffer_free(&queue->events);
}

/* As on Linux, it then merges with that one, whatever their cookies. */
static bool repeats_newest(const struct event_queue *queue, int watch, uint32_t mask, const char *name)
{
	const struct inotify_event *newest = queue->count ? event_at(queue, queue->newest) : NULL;
	return newest && newest->wd == watch && newest->mask == mask &&
	       streq(newest->len ? newest->name : "", name);
}

static void append(struct event_queue *queue, struct inotify_event *event, const char *name)
{
	const size_t length = strnlen(name, NAME_MAX);
	event->len = length ? roundup(length + 1, sizeof(*event)) : 0;
	const bool pipe_is_full = queue->unsent < queue->events.length;
	queue->newest = queue->events.length;
	buffer_add(&queue->events, event, sizeof(*event));
	memcpy(memset(buffer_reserve(&queue->events, event->len), 0, event->len), name, length);
	buffer_set_length(&queue->events, queue->events.length + event->len);
	*queue->shared_bytes += sizeof(*event) + event->len;
	queue->count++;
	if (!pipe_is_full)
		fill_pipe(queue);
}

void event_queue_add(struct event_queue *queue, int watch, uint32_t mask, uint32_t cookie, const char *name)
{
	drop_read(queue);
	if ((mask & IN_Q_OVERFLOW) || queue->count >= MAX_QUEUED_EVENTS ||
	    *queue->shared_bytes >= MAX_SHARED_BYTES) {
		if (!queue->has_overflow)
			append(queue, &(struct inotify_event){.wd = -1, .mask = IN_Q_OVERFLOW}, "");
		queue->has_overflow = true;
	} else if (!repeats_newest(queue, watch, mask, name)) {
		append(queue, &(struct inotify_event){.wd = watch, .mask = mask, .cookie = cookie}, name);
	}
}

size_t event_queue_size(struct event_queue *queue)
{
	drop_read(queue);
	return queue->events.length - queue->first;
}

long event_queue_read(struct event_queue *queue, const struct call *call, uint64_t address, size_t room)
{
	int err = empty_pipe(queue);
	if (err || !queue->count)
		return err ?: -EAGAIN;
	size_t size = 0, count = 0;
	for (; count < queue->count && size + size_at(queue, queue->first + size) <= room; count++)
		size += size_at(queue, queue->first + size);
	err = count ? guest_write(call, address, event_at(queue, queue->first), size) : -EINVAL;
	/* As on Linux, a bad address costs one event. */
	for (count = err ? MIN(count, 1) : count; count; count--)
		drop_first(queue);
	fill_pipe(queue);
	return err ?: (long)size;
}
