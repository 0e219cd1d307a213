#include "supervisor/audit/log.h"

#include <poll.h>

#include "base/message.h"
#include "supervisor/stdio/user_stream.h"

/* Opens and changes that were allowed are written in batches. */
#define BATCH_BYTES (32 << 10)
#define BATCH_MS 50
#define MAX_BACKLOG_BYTES (16 << 20)
#define MAX_AUDIT_BYTES ((uint64_t)1 << 30)
#define LAST_LINES_PATIENCE_MS 5000

struct audit_log {
	const char *path;
	struct user_stream stream;
	struct sandbox *sandbox;
	struct buffer backlog;
	uint64_t written;
	struct timer batch_timer;
	int error;
};

static void fail(struct audit_log *log, int err, const char *cause)
{
	notice("cannot write the audit to %s: %s", log->path, cause);
	log->error = err;
	if (log->sandbox)
		sandbox_end_for(log->sandbox, "error", EXIT_TRAPBOX_ERROR);
}

static void flush(struct audit_log *log)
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

static void flush_soon(struct audit_log *log)
{
	if (log->sandbox && log->backlog.length && !log->error)
		timer_arm(log->sandbox->reactor, &log->batch_timer, BATCH_MS);
}

static void on_batch_timer(struct timer *timer)
{
	struct audit_log *log = CONTAINER_OF(timer, struct audit_log, batch_timer);
	flush(log);
	flush_soon(log);
}

int audit_log_open(struct audit_log **opened, int fd, const char *path)
{
	AUTO_FREE struct audit_log *log = NEW(struct audit_log);
	*log = (struct audit_log){.path = path, .batch_timer.fire = on_batch_timer};
	int err = user_stream_open(&log->stream, fd, O_WRONLY);
	if (err)
		return report_errno(err, "--audit %s", path);
	*opened = TAKE(log);
	return 0;
}

void audit_log_attach(struct audit_log *log, struct sandbox *sandbox)
{
	log->sandbox = sandbox;
}

static bool end_line(struct audit_log *log, bool is_urgent)
{
	event_line_end(&log->backlog);
	if (is_urgent || log->backlog.length >= BATCH_BYTES)
		flush(log);
	if (!log->error && log->backlog.length > MAX_BACKLOG_BYTES)
		fail(log, -ENOBUFS, "its reader is 16 MiB behind");
	if (!log->error && log->written > MAX_AUDIT_BYTES)
		fail(log, -EFBIG, "this run has added 1 GiB to it");
	flush_soon(log);
	return !log->error;
}

static bool is_worth_a_line(const struct event *event)
{
	if (event->kind == EVENT_LOOK)
		return event->obstacle == OBSTACLE_HIDDEN;
	/* A search along a path is mostly these, and the fast path may answer them without us. */
	return event->kind != EVENT_OPEN || event->denied || event->error != -ENOENT;
}

bool audit_log_event(struct audit_log *log, const struct event *event)
{
	if (log->error || !is_worth_a_line(event))
		return !log->error;
	/* Whether the host has such a file is not looked into while the guest runs. */
	bool denied = event->denied && event->obstacle != OBSTACLE_PRIVATE_FOLDER;
	event_line_begin(&log->backlog, event);
	event_line_add(&log->backlog, "verdict", denied ? "deny" : "allow");
	event_line_add(&log->backlog, "why", denied || !event->obstacle ? event->why : NULL);
	return end_line(log, denied || (event->kind != EVENT_OPEN && event->kind != EVENT_CHANGE));
}

void audit_log_exit(struct audit_log *log, pid_t command, const char *reason, int exit_status)
{
	event_line_begin(&log->backlog, &(struct event){EVENT_EXIT, command, .target = reason});
	event_line_add(&log->backlog, "verdict", "allow");
	buffer_printf(&log->backlog, ",\"exit_code\":%d", exit_status);
	end_line(log, true);
}

int audit_log_close(struct audit_log *log)
{
	if (!log)
		return 0;
	if (log->sandbox)
		timer_disarm(log->sandbox->reactor, &log->batch_timer);
	log->sandbox = NULL;
	struct pollfd room = {.fd = log->stream.fd, .events = POLLOUT};
	for (flush(log); log->backlog.length && !log->error; flush(log))
		if (poll(&room, 1, LAST_LINES_PATIENCE_MS) == 0)
			fail(log, -ENOBUFS, "its reader has stopped");
	int err = log->error;
	user_stream_close(&log->stream);
	buffer_free(&log->backlog);
	free(log);
	return err;
}
