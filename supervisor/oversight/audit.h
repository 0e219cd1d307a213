/* --audit: events as JSON lines. If they cannot be written, the sandbox ends. */
#pragma once

#include "supervisor/oversight/event_json.h"

struct audit;

/* Keeps a descriptor of its own. `path` is for messages, and must outlive it. */
int audit_open(struct audit **audit, int fd, const char *path);
/* Before the first event. */
void audit_attach(struct audit *audit, struct sandbox *sandbox);
/* False if the audit has failed. */
bool audit_event(struct audit *audit, const struct event *event);
bool audit_line(struct audit *audit, const json_t *line, bool is_urgent);
/* Writes out the rest, and frees. Any failure has been reported. */
int audit_close(struct audit *audit);
