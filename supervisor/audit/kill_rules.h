/* --kill-on: which attempts end the sandbox. */
#pragma once

#include "supervisor/audit/programs.h"

struct kill_rules {
	struct kill_rule *wires;
	size_t count;
};

/* What is wrong with GLOB, net:RULE or exec:PROGRAM, or NULL. */
const char *kill_rule_check(const char *text);
/* From the view's policy. Call once the mounts are there. Reports what is wrong. */
int kill_rules_set(struct kill_rules *kill_rules, const struct view *view, struct vfs *vfs);
/* The text of the first one that the event trips, or NULL. */
const char *kill_rules_find(const struct kill_rules *kill_rules, const struct event *event);
/* Whether a connection to some port of this name would trip one. */
bool kill_rules_watch_name(const struct kill_rules *kill_rules, const char *name);
void kill_rules_free(struct kill_rules *kill_rules);
