#include "supervisor/audit/log.h"

#include "supervisor/stdio/line_log.h"

struct audit_log {
	struct line_log lines;
};

int audit_log_open(struct audit_log **opened, int fd, const char *path)
{
	AUTO_FREE struct audit_log *log = NEW(struct audit_log);
	int err = line_log_open(&log->lines, fd, "audit", path);
	if (!err)
		*opened = TAKE(log);
	return err;
}

void audit_log_attach(struct audit_log *log, struct sandbox *sandbox)
{
	log->lines.sandbox = sandbox;
}

static bool end_line(struct audit_log *log, bool is_urgent)
{
	event_line_end(&log->lines.backlog);
	return line_log_added(&log->lines, is_urgent);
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
	if (log->lines.error || !is_worth_a_line(event))
		return !log->lines.error;
	/* Whether the host has such a file is not looked into while the guest runs. */
	bool denied = event->denied && event->obstacle != OBSTACLE_PRIVATE_FOLDER;
	event_line_begin(&log->lines.backlog, event);
	event_line_add(&log->lines.backlog, "verdict", denied ? "deny" : "allow");
	event_line_add(&log->lines.backlog, "why", denied || !event->obstacle ? event->why : NULL);
	return end_line(log, denied || (event->kind != EVENT_OPEN && event->kind != EVENT_CHANGE));
}

void audit_log_exit(struct audit_log *log, pid_t command, const char *reason, int exit_status)
{
	event_line_begin(&log->lines.backlog, &(struct event){EVENT_EXIT, command, .target = reason});
	event_line_add(&log->lines.backlog, "verdict", "allow");
	buffer_printf(&log->lines.backlog, ",\"exit_code\":%d", exit_status);
	end_line(log, true);
}

int audit_log_close(struct audit_log *log)
{
	int err = log ? line_log_close(&log->lines) : 0;
	free(log);
	return err;
}
