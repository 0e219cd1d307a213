#include "supervisor/nesting/news.h"

#include <poll.h>

#define BATCH_BYTES (32 << 10)
#define BATCH_MS 20

static void flush(struct news_writer *writer)
{
	struct buffer *backlog = &writer->backlog;
	if (!backlog->length || writer->room.state != IO_IDLE)
		return;
	int written = or_errno(write(writer->room.fd, backlog->data, backlog->length));
	buffer_drop_front(backlog, written >= 0 ? (size_t)written : written == -EAGAIN ? 0 : backlog->length);
	if (backlog->length)
		reactor_start(writer->reactor, &writer->room);
}

static void on_room(struct io_op *op, int result)
{
	struct news_writer *writer = CONTAINER_OF(op, struct news_writer, room);
	if (result < 0)
		buffer_free(&writer->backlog);
	flush(writer);
	if (!writer->backlog.length && writer->drained)
		writer->drained(writer);
}

static void on_batch_timer(struct timer *timer)
{
	flush(CONTAINER_OF(timer, struct news_writer, batch));
}

int news_writer_open(struct news_writer *writer, struct reactor *reactor)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK))
		return or_errno(-1);
	writer->reactor = reactor;
	writer->room = (struct io_op){.kind = IO_POLL, .fd = ends[1], .events = POLLOUT, .done = on_room};
	writer->batch.fire = on_batch_timer;
	return ends[0];
}

bool news_send(struct news_writer *writer, const Trapbox__ChildNews *news, bool is_urgent)
{
	struct buffer *backlog = &writer->backlog;
	if (backlog->length > MAX_NEWS_BACKLOG_BYTES && !news->outcome)
		return false;
	const uint32_t size = trapbox__child_news__get_packed_size(news);
	buffer_add(backlog, &size, sizeof(size));
	trapbox__child_news__pack(news, (uint8_t *)buffer_reserve(backlog, size));
	buffer_set_length(backlog, backlog->length + size);
	if (is_urgent || backlog->length >= BATCH_BYTES)
		flush(writer);
	else
		timer_arm(writer->reactor, &writer->batch, BATCH_MS);
	return true;
}

void news_writer_close(struct news_writer *writer)
{
	if (!writer->reactor)
		return;
	timer_disarm(writer->reactor, &writer->batch);
	reactor_cancel(writer->reactor, &writer->room);
	close_fd(&writer->room.fd);
	buffer_free(&writer->backlog);
}

Trapbox__ChildNews *news_take(const struct buffer *bytes, size_t *offset)
{
	uint32_t size;
	const size_t left = bytes->length - *offset;
	if (left < sizeof(size))
		return NULL;
	memcpy(&size, bytes->data + *offset, sizeof(size));
	if (left - sizeof(size) < size)
		return NULL;
	*offset += sizeof(size) + size;
	return trapbox__child_news__unpack(NULL, size, (const uint8_t *)bytes->data + *offset - size);
}

Trapbox__ChildEvent news_from_event(const struct event *event)
{
	return (Trapbox__ChildEvent){
		.base = PROTOBUF_C_MESSAGE_INIT(&trapbox__child_event__descriptor),
		.kind = event->kind,
		.pid = event->pid,
		.sandbox = event->sandbox,
		.target = (char *)event->target,
		.denied = event->denied,
		.why = (char *)event->why,
		.flag = (char *)event->flag,
		.flag_value = (char *)event->flag_value,
		.host = (char *)event->host,
		.port = event->port,
		.call = (char *)event->call,
		.spelled = (char *)event->spelled,
		.moved_from = (char *)event->moved_from,
		.moves_folder = event->moves_folder,
		.error = event->error,
		.obstacle = event->obstacle,
		.method = (char *)event->method,
		.path = (char *)event->path,
		.status = event->status,
		.carried_secret = event->carried_secret,
	};
}

struct event news_to_event(const Trapbox__ChildEvent *event)
{
	return (struct event){
		.kind = event->kind,
		.pid = event->pid,
		.sandbox = event->sandbox,
		.target = event->target,
		.denied = event->denied,
		.why = event->why,
		.flag = event->flag,
		.flag_value = event->flag_value,
		.host = event->host,
		.port = event->port,
		.call = event->call,
		.spelled = event->spelled,
		.moved_from = event->moved_from,
		.moves_folder = event->moves_folder,
		.error = event->error,
		.obstacle = event->obstacle,
		.method = event->method,
		.path = event->path,
		.status = event->status,
		.carried_secret = event->carried_secret,
	};
}
