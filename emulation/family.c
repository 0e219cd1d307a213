#include "emulation/family.h"

#include "base/message.h"
#include "emulation/sandbox.h"

struct sandbox *sandbox_next_in_tree(const struct sandbox *top, const struct sandbox *current)
{
	if (current->family.children)
		return current->family.children;
	while (current != top && !current->family.next)
		current = current->family.parent;
	return current == top ? NULL : current->family.next;
}

struct sandbox *sandbox_outermost(struct sandbox *sandbox)
{
	while (sandbox->family.parent)
		sandbox = sandbox->family.parent;
	return sandbox;
}

struct task *task_find_in_tree(const struct sandbox *top, pid_t tid)
{
	FOR_EACH_IN_TREE(sandbox, top) {
		struct task *task = task_find(sandbox, tid);
		if (task)
			return task;
	}
	return NULL;
}

size_t tasks_in_tree(const struct sandbox *top)
{
	size_t count = 0;
	FOR_EACH_IN_TREE(sandbox, top)
		count += HASH_COUNT(sandbox->tasks);
	return count;
}

struct sandbox *family_find_child(const struct sandbox *parent, uint64_t number)
{
	struct sandbox *child = parent->family.children;
	while (child && child->family.number != number)
		child = child->family.next;
	return child;
}

unsigned family_depth(const struct sandbox *sandbox)
{
	return sandbox ? 1 + family_depth(sandbox->family.parent) : 0;
}

int family_check_room(struct sandbox *parent)
{
	const struct sandbox *outermost = sandbox_outermost(parent);
	unsigned children = 0;
	FOR_EACH_IN_TREE(sandbox, outermost)
		children += sandbox != outermost;
	if (family_depth(parent) >= MAX_SANDBOX_DEPTH)
		return report_error("sandboxes can be nested at most %d deep", MAX_SANDBOX_DEPTH);
	if (children >= MAX_CHILD_SANDBOXES)
		return report_error("at most %d sandboxes can run inside another at one time",
				    MAX_CHILD_SANDBOXES);
	return 0;
}

void family_join(struct sandbox *child, struct sandbox *parent, pid_t owner)
{
	child->family.parent = parent;
	child->family.serve_request = parent->family.serve_request;
	child->family.number = ++sandbox_outermost(parent)->family.last_number;
	child->family.owner = owner;
	DL_APPEND2(parent->family.children, child, family.prev, family.next);
}

void family_leave(struct sandbox *child)
{
	struct sandbox *parent = child->family.parent;
	parent->limits.ended_user_ns += child->limits.ended_user_ns;
	parent->limits.ended_system_ns += child->limits.ended_system_ns;
	parent->limits.peak_memory = MAX(parent->limits.peak_memory, child->limits.peak_memory);
	zombies_hand_over(child, parent);
	DL_DELETE2(parent->family.children, child, family.prev, family.next);
	family_note_change(parent);
}

void family_note_change(struct sandbox *sandbox)
{
	if (sandbox->ended && sandbox->family.ending && sandbox->family.ending->state == IO_IDLE)
		reactor_post(sandbox->reactor, sandbox->family.ending);
}

void family_note_process_end(const struct process *process)
{
	for (struct sandbox *child = process->sandbox->family.children; child; child = child->family.next)
		if (child->family.owner == process->pid)
			sandbox_end(child, EXIT_TRAPBOX_ERROR);
}
