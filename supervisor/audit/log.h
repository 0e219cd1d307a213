/* --audit: events as JSON lines. If they cannot be written, the sandbox ends. */
#pragma once

#include "supervisor/audit/event_json.h"

struct audit_log;

/* Keeps a descriptor of its own. `path` is for messages, and must outlive it. */
int audit_log_open(struct audit_log **opened, int fd, const char *path);
/* Before the first event. */
void audit_log_attach(struct audit_log *log, struct sandbox *sandbox);
/* False if the audit has failed. */
bool audit_log_event(struct audit_log *log, const struct event *event);
void audit_log_exit(struct audit_log *log, pid_t command, const char *reason, int exit_status);
/* Writes out the rest, and frees. Any failure has been reported. */
int audit_log_close(struct audit_log *log);
