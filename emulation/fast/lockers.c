/*
 * To close any descriptor of a file is to drop the process's record locks on it, and the fast path closes
 * what it has opened if it must give up. So a process that sets such a lock opens no more files by approval.
 */
#include "base/clock.h"
#include "emulation/core/memory.h"
#include "emulation/core/postponed.h"
#include "emulation/fast/fast_path.h"

/* A fork copies the frames of threads that the child does not have. */
#define PATIENCE_MS 200

static void mark(struct process *process)
{
	fast_process(process)->has_record_locks = true;
	fast_path_of(process->sandbox)->cache->has_lockers = true;
	for (struct task *task = process->threads; task; task = task->next_thread)
		fast_path_note_task(task);
}

static bool has_open_under_way(const struct task *task)
{
	const uint64_t stacks = task->sandbox->loader.address + PRIVATE_OFFSET;
	struct fast_frame frame;
	for (uint64_t top = 2 * (uint64_t)FAST_STACK_BYTES; top <= PRIVATE_OFFSET; top += FAST_STACK_BYTES)
		if (task_read(task, stacks + top - sizeof(frame), &frame, sizeof(frame)) == 0 &&
		    frame.is_taken && (frame.number == SYS_openat || frame.number == SYS_open))
			return true;
	return false;
}

static bool may_lock(const struct call *call)
{
	struct fast_process *own = fast_process(call->task->process);
	if (own->first_lock_due_ms &&
	    (monotonic_ms() >= own->first_lock_due_ms || !has_open_under_way(call->task)))
		own->first_lock_due_ms = 0;
	return !own->first_lock_due_ms;
}

bool lockers_hold_back(struct call *call, struct verdict *verdict)
{
	struct process *process = call->task->process;
	if (call->number != SYS_fcntl || (arg_int(call, 1) != F_SETLK && arg_int(call, 1) != F_SETLKW) ||
	    !sandbox_of(call)->vfs.cache)
		return false;
	if (!fast_process(process)->has_record_locks) {
		mark(process);
		fast_process(process)->first_lock_due_ms =
			process->thread_count > 1 ? monotonic_ms() + PATIENCE_MS : 0;
	}
	call->comes_again = !may_lock(call);
	if (call->comes_again)
		*verdict = call_postpone(call, may_lock);
	return call->comes_again;
}

/* Locks belong to a table of descriptors. */
void lockers_note_birth(struct task *parent, struct task *task, uint64_t clone_flags)
{
	fast_process(task->process)->has_record_locks = false;
	fast_process(task->process)->first_lock_due_ms = 0;
	if (!(clone_flags & CLONE_FILES) || !task->sandbox->vfs.cache)
		return;
	mark(parent->process);
	mark(task->process);
}
