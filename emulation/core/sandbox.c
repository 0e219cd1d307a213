#include "emulation/core/sandbox.h"

#include <time.h>

#include "base/clock.h"
#include "base/message.h"
#include "emulation/core/table.h"
#include "vfs/fs/devices/devices.h"
#include "vfs/fs/host/host.h"

void sandbox_init(struct sandbox *sandbox, struct reactor *reactor, int run_fd, uid_t uid, gid_t gid)
{
	*sandbox = (struct sandbox){.reactor = reactor, .uid = uid, .loader.shared_fd = -1, .gid = gid};
	clock_gettime(CLOCK_BOOTTIME, &sandbox->started);
	vfs_init(&sandbox->vfs, &host_lower, run_fd);
	sandbox->vfs.reactor = reactor;
	for (size_t i = 0; i < wiring.part_count; i++)
		if (wiring.parts[i]->sandbox_bytes)
			sandbox->states[i] = xalloc(wiring.parts[i]->sandbox_bytes);
	CALL_HOOKS(sandbox_init, sandbox);
}

void sandbox_make_strict(struct sandbox *sandbox)
{
	sandbox->is_strict = true;
	sandbox->replaced_calls = strict_calls;
}

void sandbox_destroy(struct sandbox *sandbox)
{
	while (sandbox->tasks)
		task_end(sandbox->tasks);
	HASH_FREE_ALL(sandbox->processes, free);
	CALL_HOOKS(sandbox_destroy, sandbox);
	terminals_destroy(&sandbox->vfs);
	vfs_destroy(&sandbox->vfs);
	for (size_t i = 0; i < wiring.part_count; i++)
		if (wiring.parts[i]->sandbox_bytes)
			free(TAKE(sandbox->states[i]));
}

void sandbox_end(struct sandbox *sandbox, int exit_status)
{
	if (!sandbox->ended)
		sandbox->exit_status = exit_status;
	sandbox->ended = true;
	CALL_HOOKS(sandbox_changed, sandbox);
	for (struct sandbox *child = sandbox->children; child; child = child->next)
		sandbox_end(child, EXIT_TRAPBOX_ERROR);
}

void sandbox_end_for(struct sandbox *sandbox, const char *reason, int exit_status)
{
	if (sandbox->end_reason)
		return;
	sandbox->end_reason = reason;
	sandbox->end_status = exit_status;
	sandbox_end(sandbox, exit_status);
}

uint64_t sandbox_uptime_ms(const struct sandbox *sandbox)
{
	struct timespec now;
	clock_gettime(CLOCK_BOOTTIME, &now);
	return ((now.tv_sec - sandbox->started.tv_sec) * NS_PER_SECOND + now.tv_nsec -
		sandbox->started.tv_nsec) /
	       NS_PER_MS;
}

struct sandbox *sandbox_next_in_tree(const struct sandbox *top, const struct sandbox *current)
{
	if (current->children)
		return current->children;
	while (current != top && !current->next)
		current = current->parent;
	return current == top ? NULL : current->next;
}

struct sandbox *sandbox_outermost(const struct sandbox *sandbox)
{
	while (sandbox->parent)
		sandbox = sandbox->parent;
	return (struct sandbox *)sandbox;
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
