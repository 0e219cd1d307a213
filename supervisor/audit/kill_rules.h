/* --kill-on: which attempts end the sandbox. */
#pragma once

#include "supervisor/audit/programs.h"

struct tripwires {
	struct tripwire *wires;
	size_t count;
};

/* What is wrong with GLOB, net:RULE or exec:PROGRAM, or NULL. */
const char *tripwire_check(const char *text);
/* From the view's policy. Call once the mounts are there. Reports what is wrong. */
int tripwires_set(struct tripwires *tripwires, const struct view *view, struct vfs *vfs);
/* The text of the first one that the event trips, or NULL. */
const char *tripwires_find(const struct tripwires *tripwires, const struct event *event);
/* Whether a connection to some port of this name would trip one. */
bool tripwires_watch_name(const struct tripwires *tripwires, const char *name);
void tripwires_free(struct tripwires *tripwires);
