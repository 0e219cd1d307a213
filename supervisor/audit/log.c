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

struct audit {
	const char *path;
	struct user_stream stream;
	struct sandbox *sandbox;
	struct buffer backlog;
	uint64_t written;
	struct timer batch_timer;
	int error;
};

static void fail(struct audit *audit, int err, const char *cause)
{
	notice("cannot write the audit to %s: %s", audit->path, cause);
	audit->error = err;
	if (audit->sandbox)
		sandbox_end_for(audit->sandbox, "error", EXIT_TRAPBOX_ERROR);
}

static void flush(struct audit *audit)
{
	while (audit->backlog.length && !audit->error) {
		int written = user_stream_write(&audit->stream, audit->backlog.data, audit->backlog.length);
		if (written == -EAGAIN)
			return;
		if (written <= 0) {
			fail(audit, written ?: -ENOSPC, strerror(-written ?: ENOSPC));
			return;
		}
		audit->written += written;
		buffer_drop_front(&audit->backlog, written);
	}
}

static void flush_soon(struct audit *audit)
{
	if (audit->sandbox && audit->backlog.length && !audit->error)
		timer_arm(audit->sandbox->reactor, &audit->batch_timer, BATCH_MS);
}

static void on_batch_timer(struct timer *timer)
{
	struct audit *audit = CONTAINER_OF(timer, struct audit, batch_timer);
	flush(audit);
	flush_soon(audit);
}

int audit_open(struct audit **opened, int fd, const char *path)
{
	AUTO_FREE struct audit *audit = NEW(struct audit);
	*audit = (struct audit){.path = path, .batch_timer.fire = on_batch_timer};
	int err = user_stream_open(&audit->stream, fd, O_WRONLY);
	if (err)
		return report_errno(err, "--audit %s", path);
	*opened = TAKE(audit);
	return 0;
}

void audit_attach(struct audit *audit, struct sandbox *sandbox)
{
	audit->sandbox = sandbox;
}

static bool end_line(struct audit *audit, bool is_urgent)
{
	event_line_end(&audit->backlog);
	if (is_urgent || audit->backlog.length >= BATCH_BYTES)
		flush(audit);
	if (!audit->error && audit->backlog.length > MAX_BACKLOG_BYTES)
		fail(audit, -ENOBUFS, "its reader is 16 MiB behind");
	if (!audit->error && audit->written > MAX_AUDIT_BYTES)
		fail(audit, -EFBIG, "this run has added 1 GiB to it");
	flush_soon(audit);
	return !audit->error;
}

static bool is_worth_a_line(const struct event *event)
{
	if (event->kind == EVENT_LOOK)
		return event->obstacle == OBSTACLE_HIDDEN;
	/* A search along a path is mostly these, and the fast path may answer them without us. */
	return event->kind != EVENT_OPEN || event->denied || event->error != -ENOENT;
}

bool audit_event(struct audit *audit, const struct event *event)
{
	if (audit->error || !is_worth_a_line(event))
		return !audit->error;
	/* Whether the host has such a file is not looked into while the guest runs. */
	bool denied = event->denied && event->obstacle != OBSTACLE_PRIVATE_FOLDER;
	event_line_begin(&audit->backlog, event);
	event_line_add(&audit->backlog, "verdict", denied ? "deny" : "allow");
	event_line_add(&audit->backlog, "why", denied || !event->obstacle ? event->why : NULL);
	return end_line(audit, denied || (event->kind != EVENT_OPEN && event->kind != EVENT_CHANGE));
}

void audit_exit(struct audit *audit, pid_t command, const char *reason, int exit_status)
{
	event_line_begin(&audit->backlog, &(struct event){EVENT_EXIT, command, .target = reason});
	event_line_add(&audit->backlog, "verdict", "allow");
	buffer_printf(&audit->backlog, ",\"exit_code\":%d", exit_status);
	end_line(audit, true);
}

int audit_close(struct audit *audit)
{
	if (!audit)
		return 0;
	if (audit->sandbox)
		timer_disarm(audit->sandbox->reactor, &audit->batch_timer);
	audit->sandbox = NULL;
	struct pollfd room = {.fd = audit->stream.fd, .events = POLLOUT};
	for (flush(audit); audit->backlog.length && !audit->error; flush(audit))
		if (poll(&room, 1, LAST_LINES_PATIENCE_MS) == 0)
			fail(audit, -ENOBUFS, "its reader has stopped");
	int err = audit->error;
	user_stream_close(&audit->stream);
	buffer_free(&audit->backlog);
	free(audit);
	return err;
}
