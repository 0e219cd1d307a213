/* --audit: events as JSON lines. If they cannot be written, the sandbox ends. */
#pragma once

#include "supervisor/audit/event_json.h"

struct audit;

/* Keeps a descriptor of its own. `path` is for messages, and must outlive it. */
int audit_open(struct audit **opened, int fd, const char *path);
/* Before the first event. */
void audit_attach(struct audit *audit, struct sandbox *sandbox);
/* False if the audit has failed. */
bool audit_event(struct audit *audit, const struct event *event);
void audit_exit(struct audit *audit, pid_t command, const char *reason, int exit_status);
/* Writes out the rest, and frees. Any failure has been reported. */
int audit_close(struct audit *audit);
