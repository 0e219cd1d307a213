#include "supervisor/audit/kill_rules.h"

#include <fnmatch.h>

#include "base/message.h"
#include "emulation/net/outside/rules.h"

#define NET_PREFIX "net:"
#define EXEC_PREFIX "exec:"
/* Matching takes the square of the length, so a longer path trips every pattern. */
#define MAX_JUDGED_PATH (2 * PATH_MAX)

struct kill_rule {
	const char *text;
	enum {
		WIRE_PATH,
		WIRE_NET,
		WIRE_PROGRAM
	} kind;
	struct hide_rules paths; /* patterns mean what they do to --hide, but judge the guest's paths */
	struct net_rule rule;
	struct program_list programs;
};

const char *kill_rule_check(const char *text)
{
	if (starts_with(text, NET_PREFIX))
		return net_rule_parse(text + strlen(NET_PREFIX), &(struct net_rule){0});
	if (starts_with(text, EXEC_PREFIX))
		return program_check(text + strlen(EXEC_PREFIX));
	return program_check(text) ? "expected GLOB, net:RULE or exec:PROGRAM" : NULL;
}

static void add_real_path(struct kill_rule *wire, struct vfs *vfs, const char *path)
{
	AUTO_FREE char *folder = path_parent(path);
	AUTO_BUFFER struct buffer real = {0};
	struct vfs_node *node;
	bool exists = view_find_node(vfs, path, &node) == 0;
	if (!exists && view_find_node(vfs, folder, &node))
		return;
	vfs_path(node, &real);
	if (!exists)
		buffer_printf(&real, "/%s", path_last_name(path));
	AUTO_FREE char *pattern = glob_quote(real.data);
	hide_add(&wire->paths, pattern, false);
}

static void set_path_wire(struct kill_rule *wire, const struct view *view, struct vfs *vfs)
{
	const char *text = wire->text;
	AUTO_FREE char *path = starts_with(text, "~/") ? path_join(view->home, text + 2) : xstrdup(text);
	hide_add(&wire->paths, path, false);
	if (*path == '/' && !strpbrk(path, "*?[\\"))
		add_real_path(wire, vfs, path);
	for (size_t i = 0; i < view->hidden.anchor_count; i++)
		hide_add_anchor(&wire->paths, view->hidden.anchors[i].guest_path,
				view->hidden.anchors[i].host_path);
}

int kill_rules_set(struct kill_rules *kill_rules, const struct view *view, struct vfs *vfs)
{
	for (size_t i = 0; i < view->policy->n_kill_on; i++) {
		const char *text = view->policy->kill_on[i], *problem = kill_rule_check(text);
		if (problem)
			return report_error("--kill-on %s: %s", text, problem);
		struct kill_rule wire = {.text = text};
		if (starts_with(text, NET_PREFIX)) {
			wire.kind = WIRE_NET;
			net_rule_parse(text + strlen(NET_PREFIX), &wire.rule);
		} else if (starts_with(text, EXEC_PREFIX)) {
			wire.kind = WIRE_PROGRAM;
			program_list_add(&wire.programs, text + strlen(EXEC_PREFIX), view, vfs);
		} else {
			set_path_wire(&wire, view, vfs);
		}
		APPEND(kill_rules->wires, kill_rules->count) = wire;
	}
	return 0;
}

/* A pattern that matches a folder covers all that is in it. */
static bool covers(const struct hide_rules *paths, const char *path, bool is_folder)
{
	if (!path || *path != '/')
		return false;
	if (strlen(path) > MAX_JUDGED_PATH)
		return true;
	for (AUTO_FREE char *step = xstrdup(path); *step; *strrchr(step, '/') = '\0', is_folder = true)
		if (hide_matches(paths, step, is_folder, false))
			return true;
	return false;
}

static bool trips_path(const struct kill_rule *wire, const struct event *event)
{
	if (event->kind != EVENT_OPEN && event->kind != EVENT_CHANGE && event->kind != EVENT_EXEC)
		return false;
	bool is_folder = !event->node || vfs_is_dir(event->node);
	if (covers(&wire->paths, event->target, is_folder) || covers(&wire->paths, event->spelled, is_folder))
		return true;
	/* Moving a folder must not carry a watched file away from its pattern. */
	return event->moved_from && event->moves_folder &&
	       !hide_is_same_below(&wire->paths, event->moved_from, event->target);
}

static bool trips_net(const struct net_rule *rule, const struct event *event)
{
	if (!event->host || (event->kind == EVENT_DNS && (rule->port || rule->kind == RULE_RANGE)))
		return false;
	struct endpoint endpoint = {.port = event->port};
	bool is_address = ip_parse(event->host, &endpoint.ip);
	return net_rule_matches(rule, is_address ? NULL : event->host, endpoint);
}

static bool has_name(const char *path, const char *pattern)
{
	return path && fnmatch(pattern, path_last_name(path), 0) == 0;
}

static bool trips_program(const struct kill_rule *wire, const struct event *event)
{
	const char *pattern = wire->text + strlen(EXEC_PREFIX);
	return event->kind == EVENT_EXEC &&
	       (has_name(event->target, pattern) || has_name(event->spelled, pattern) ||
		program_list_find(&wire->programs, event));
}

const char *kill_rules_find(const struct kill_rules *kill_rules, const struct event *event)
{
	for (const struct kill_rule *wire = kill_rules->wires; wire < kill_rules->wires + kill_rules->count;
	     wire++)
		if ((wire->kind == WIRE_PATH && trips_path(wire, event)) ||
		    (wire->kind == WIRE_NET && trips_net(&wire->rule, event)) ||
		    (wire->kind == WIRE_PROGRAM && trips_program(wire, event)))
			return wire->text;
	return NULL;
}

bool kill_rules_watch_name(const struct kill_rules *kill_rules, const char *name)
{
	for (const struct kill_rule *wire = kill_rules->wires; wire < kill_rules->wires + kill_rules->count;
	     wire++)
		if (wire->kind == WIRE_NET &&
		    net_rule_matches(&wire->rule, name, (struct endpoint){.port = wire->rule.port}))
			return true;
	return false;
}

void kill_rules_free(struct kill_rules *kill_rules)
{
	for (size_t i = 0; i < kill_rules->count; i++) {
		hide_rules_free(&kill_rules->wires[i].paths);
		program_list_free(&kill_rules->wires[i].programs);
	}
	free(kill_rules->wires);
}
