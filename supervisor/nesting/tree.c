/* A child in the tree of sandboxes. It ends with its parent, and with the process that asked for it. */
#include "base/message.h"
#include "emulation/limits/limits.h"
#include "supervisor/nesting/child.h"
#include "supervisor/nesting/child_parts.h"

struct sandbox *nest_find_child(const struct sandbox *parent, uint64_t number)
{
	struct sandbox *child = parent->children;
	while (child && child->number != number)
		child = child->next;
	return child;
}

unsigned sandbox_depth(const struct sandbox *sandbox)
{
	return sandbox ? 1 + sandbox_depth(sandbox->parent) : 0;
}

void nesting_forbid(struct sandbox *sandbox)
{
	nest_of(sandbox)->is_forbidden = true;
}

int nest_check_room(struct sandbox *parent)
{
	if (nest_of(parent)->is_forbidden)
		return report_error("this sandbox cannot start another: it was not given --nesting on");
	const struct sandbox *outermost = sandbox_outermost(parent);
	unsigned children = 0;
	FOR_EACH_IN_TREE(sandbox, outermost)
		children += sandbox != outermost;
	if (sandbox_depth(parent) >= MAX_SANDBOX_DEPTH)
		return report_error("sandboxes can be nested at most %d deep", MAX_SANDBOX_DEPTH);
	if (children >= MAX_CHILD_SANDBOXES)
		return report_error("at most %d sandboxes can run inside another at one time",
				    MAX_CHILD_SANDBOXES);
	return 0;
}

void nest_join(struct sandbox *child, struct sandbox *parent, pid_t owner)
{
	child->parent = parent;
	child->number = ++nest_of(sandbox_outermost(parent))->last_number;
	child->owner = owner;
	DL_APPEND(parent->children, child);
}

void nest_leave(struct sandbox *child)
{
	struct sandbox *parent = child->parent;
	limits_of(parent)->ended_user_ns += limits_of(child)->ended_user_ns;
	limits_of(parent)->ended_system_ns += limits_of(child)->ended_system_ns;
	limits_of(parent)->peak_memory = MAX(limits_of(parent)->peak_memory, limits_of(child)->peak_memory);
	zombies_hand_over(child, parent);
	DL_DELETE(parent->children, child);
	nest_note_change(parent);
}

void nest_note_change(struct sandbox *sandbox)
{
	struct child *child = sandbox->parent && sandbox->ended ? child_of(sandbox) : NULL;
	if (child && (child->stage == CHILD_LIVE || child->stage == CHILD_FINISHED) &&
	    child->ending.state == IO_IDLE)
		reactor_post(sandbox->reactor, &child->ending);
}

void nest_note_process_end(struct process *process)
{
	for (struct sandbox *child = process->sandbox->children; child; child = child->next)
		if (child->owner == process->pid)
			sandbox_end(child, EXIT_TRAPBOX_ERROR);
}
