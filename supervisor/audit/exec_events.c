#include "supervisor/audit/call_events.h"

#include "emulation/core/events.h"
#include "emulation/core/table.h"
#include "vfs/hiding/glob.h"

#define NAMELESS "(a file with no name)"

static struct event describe(const struct call *call, struct vfs_node *node, struct buffer *path)
{
	if (node->parent)
		vfs_path(node, path);
	return (struct event){
		.kind = EVENT_EXEC,
		.pid = call->task->process->pid,
		.target = node->parent ? path->data : NAMELESS,
		.call = syscall_entry(call->number)->name,
		.node = node,
	};
}

static int judge(const struct call *call, struct vfs_node *node)
{
	struct sandbox *sandbox = sandbox_of(call);
	struct observer *observer = sandbox->observer;
	AUTO_BUFFER struct buffer path = {0};
	struct event event = describe(call, node, &path);
	if (observer->screen && !observer->screen(observer, &event))
		return -EACCES;
	if (!observer->allows_exec || observer->allows_exec(observer, &event))
		return 0;

	AUTO_FREE char *pattern = glob_quote(event.target);
	event.denied = true;
	event.why = "not an allowed program";
	event.flag = node->parent && !node->detached ? "--allow-exec" : NULL;
	event.flag_value = pattern;
	enum answer answer = event_ask(sandbox, &event);
	if (answer != ANSWER_NO)
		return answer == ANSWER_YES ? 0 : -EINPROGRESS;
	event.error = -EACCES;
	event_tell(sandbox, &event);
	return -EACCES;
}

static void show_first_program(struct observer *observer, struct vfs_node *node)
{
	struct vfs_opened opened;
	if (!observer->on_first_program || vfs_open(node, O_RDONLY, &opened))
		return;
	TAKE(observer->on_first_program)(observer, opened.fd);
	close(opened.fd);
}

int exec_permission(const struct call *call, const struct load_plan *plan)
{
	struct sandbox *sandbox = sandbox_of(call);
	if (!sandbox->observer)
		return 0;
	bool is_judged = sandbox->observer->screen || sandbox->observer->allows_exec;
	for (size_t i = 0; is_judged && i < plan->chain_length; i++) {
		int err = judge(call, plan->chain[i]);
		if (err)
			return err;
	}
	for (size_t i = 0; events_wanted(sandbox) && i < plan->chain_length; i++) {
		AUTO_BUFFER struct buffer path = {0};
		struct event event = describe(call, plan->chain[i], &path);
		if (!event_tell(sandbox, &event))
			return -EACCES;
	}
	show_first_program(sandbox->observer, plan->chain[0]);
	return 0;
}
