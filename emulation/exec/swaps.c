#include "emulation/exec/swaps.h"

#include <signal.h>
#include <stdio.h>

#include "base/message.h"
#include "emulation/core/host_task.h"
#include "emulation/core/memory.h"
#include "emulation/core/sandbox.h"
#include "emulation/exec/state.h"

#define MAX_MAPS_BYTES (16 << 20)

/* Itself, or the process of the outermost sandbox that asked for its sandbox. NULL if that has gone. */
static const struct process *answerable_for(const struct process *process)
{
	while (process && process->sandbox->parent)
		process = process_find(process->sandbox->parent, process->sandbox->owner);
	return process && process->thread_count ? process : NULL;
}

void exec_note_spoiled(struct task *task)
{
	kill(task->process->pid, SIGKILL);
	process_exec(task->process)->is_spoiled = true;
	const struct process *culprit = answerable_for(task->process);
	if (!culprit || process_exec(task->process)->may_swap)
		return;
	MESSAGES_TO(task->sandbox->messages);
	notice("killed process %d: its exec failed, or another thread interfered with it",
	       task->process->pid);
	FOR_EACH_IN_TREE(member, culprit->sandbox)
		FOR_EACH_PROCESS(process, member) {
			const struct process *other = answerable_for(process);
			process_exec(process)->may_swap |= other && other->job == culprit->job;
		}
}

bool has_unchecked_image(const struct process *process)
{
	for (const struct task *task = process->threads; task; task = task->next_thread)
		if (is_in_exec(task))
			return true;
	return process_exec(process)->is_spoiled;
}

/* Such an exec has taken the first thread's id by the time that it fails. */
bool exec_failed_in_place_of(struct task *first)
{
	struct host_status status;
	for (struct task *task = first->tid == first->process->pid ? first->process->threads : NULL; task;
	     task = task->next_thread)
		if (task != first && is_in_exec(task) && host_status_read(task->tid, &status)) {
			exec_note_spoiled(task);
			return true;
		}
	return false;
}

/* It has exited, or waits in vfork for a child that has the same memory. */
static bool is_still(const struct task *task)
{
	struct host_status status;
	return task_is_in_vfork(task) || (host_status_read(task->tid, &status) == 0 && status.state == 'Z');
}

static bool has_memory_to_itself(const struct task *task)
{
	FOR_EACH_TASK(other, task->sandbox)
		if (other != task && other->process->memory_id == task->process->memory_id &&
		    !is_still(other))
			return false;
	return true;
}

/* Even a private mapping of a file changes when the file is cut short and written again. */
static bool is_private_and_anonymous(const struct task *task, uint64_t address, size_t size)
{
	AUTO_BUFFER struct buffer maps = {0};
	if (read_file_at(AT_FDCWD, short_printf("/proc/%d/maps", task->tid).text, &maps, MAX_MAPS_BYTES))
		return false;
	FOR_EACH_LINE(line, &maps) {
		char *rest;
		const uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
		char sharing = 0;
		int inode_at = 0;
		if (start <= address && address + size <= end)
			return sscanf(rest, " %*3c%c %*s %*s %n", &sharing, &inode_at) == 1 &&
			       sharing == 'p' && starts_with(rest + inode_at, "0 ");
	}
	return false;
}

static bool holds(const struct call *call, uint64_t address, const char *path)
{
	struct short_text found;
	return guest_read(call, address, found.text, strlen(path) + 1) == 0 &&
	       memcmp(found.text, path, strlen(path) + 1) == 0;
}

int exec_place_path(const struct call *call, const char *path, uint64_t *address)
{
	const struct task *task = call->task;
	const size_t size = strlen(path) + 1;
	const bool is_guarded = process_exec(task->process)->may_swap;
	if (!is_guarded && holds(call, *address, path))
		return 0;
	*address = call_scratch(call, size);
	if (is_guarded && !(has_memory_to_itself(task) && is_private_and_anonymous(task, *address, size)))
		return -EPERM;
	return guest_write(call, *address, path, size);
}
