#include "supervisor/stdio/line_log.h"

#include <poll.h>

#include "base/message.h"

#define BATCH_BYTES (32 << 10)
#define BATCH_MS 50
#define MAX_BACKLOG_BYTES (16 << 20)
#define MAX_LOG_BYTES ((uint64_t)1 << 30)
#define LAST_LINES_PATIENCE_MS 5000

static void fail(struct line_log *log, int err, const char *cause)
{
	notice("cannot write the %s to %s: %s", log->option, log->path, cause);
	log->error = err;
	if (log->sandbox)
		sandbox_end_for(log->sandbox, "error", EXIT_TRAPBOX_ERROR);
}

static void flush(struct line_log *log)
{
	while (log->backlog.length && !log->error) {
		int written = user_stream_write(&log->stream, log->backlog.data, log->backlog.length);
		if (written == -EAGAIN)
			return;
		if (written <= 0) {
			fail(log, written ?: -ENOSPC, strerror(-written ?: ENOSPC));
			return;
		}
		log->written += written;
		buffer_drop_front(&log->backlog, written);
	}
}

static void flush_soon(struct line_log *log)
{
	if (log->sandbox && log->backlog.length && !log->error)
		timer_arm(log->sandbox->reactor, &log->batch_timer, BATCH_MS);
}

static void on_batch_timer(struct timer *timer)
{
	struct line_log *log = CONTAINER_OF(timer, struct line_log, batch_timer);
	flush(log);
	flush_soon(log);
}

int line_log_open(struct line_log *log, int fd, const char *option, const char *path)
{
	*log = (struct line_log){option, path, .batch_timer.fire = on_batch_timer};
	int err = user_stream_open(&log->stream, fd, O_WRONLY);
	return err ? report_errno(err, "--%s %s", option, path) : 0;
}

bool line_log_added(struct line_log *log, bool is_urgent)
{
	if (is_urgent || log->backlog.length >= BATCH_BYTES)
		flush(log);
	if (!log->error && log->backlog.length > MAX_BACKLOG_BYTES)
		fail(log, -ENOBUFS, "its reader is 16 MiB behind");
	if (!log->error && log->written > MAX_LOG_BYTES)
		fail(log, -EFBIG, "this run has added 1 GiB to it");
	flush_soon(log);
	return !log->error;
}

int line_log_close(struct line_log *log)
{
	if (log->sandbox)
		timer_disarm(log->sandbox->reactor, &log->batch_timer);
	log->sandbox = NULL;
	struct pollfd room = {.fd = log->stream.fd, .events = POLLOUT};
	for (flush(log); log->backlog.length && !log->error; flush(log))
		if (poll(&room, 1, LAST_LINES_PATIENCE_MS) == 0)
			fail(log, -ENOBUFS, "its reader has stopped");
	user_stream_close(&log->stream);
	buffer_free(&log->backlog);
	return log->error;
}
