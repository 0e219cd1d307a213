/* Where guests' debuggers meet the tracer. */
#include "supervisor/debug/debuggee.h"

static bool is_watched(struct task *task)
{
	const struct debug_process *state = debug_process(task->process);
	return (has_debuggees(task->process) && state->wait_filter != FILTER_IS_ADDED) ||
	       state->written_count || debuggee_is_watched(task);
}

/* Linux leaves the result of a call that a debugger has skipped as that has set it. Our filter would not. */
static struct verdict keep_result(struct call *call)
{
	registers values;
	return reply_result(registers_get(call->task, &values) ? call_result_in(&values) : -ENOSYS);
}

static call_handler *handler_at_entry(struct task *task, const registers *values)
{
	const int number = call_number_in(values);
	uint64_t args[6];
	call_arguments_in(values, args);
	if (number == -1 && debuggee_of(task)->tracer)
		return keep_result;
	if (number == SYS_wait4 || number == SYS_waitid)
		return handler_of_wait(task, number);
	const bool writes = number == SYS_write || number == SYS_pwrite64;
	return writes && is_memory_file(task, (int)args[0]) ? serve_memory_write : NULL;
}

static int may_fork(const struct call *call)
{
	const struct task *tracer = debuggee_of(call->task)->tracer;
	return tracer && debugger_is_full(tracer->process) ? -EAGAIN : 0;
}

static void note_birth(struct task *parent, struct task *task, uint64_t clone_flags)
{
	if (!parent)
		return;
	if (parent->process != task->process) {
		memory_files_inherit(parent->process, task->process);
		debug_process(task->process)->wait_filter = debug_process(parent->process)->wait_filter;
	}
	debuggee_note_birth(parent, task, clone_flags);
}

static void note_new_image(struct task *task)
{
	memory_files_forget(task->process);
	loading_begin(task);
}

static void end_process(struct process *process)
{
	memory_files_forget(process);
	while (debug_process(process)->reports)
		report_remove(process, debug_process(process)->reports);
}

static bool is_kept(const struct task *task)
{
	return debuggee_of(task)->is_kept;
}

static pid_t tracer_of(const struct task *task)
{
	return debuggee_of(task)->tracer ? debuggee_of(task)->tracer->tid : 0;
}

struct part debug_part = {
	.process_bytes = sizeof(struct debug_process),
	.task_bytes = sizeof(struct debug_task),
	.hooks.task_may_fork = may_fork,
	.hooks.task_birth = note_birth,
	.hooks.task_adds_filter = wait_filter_note_other,
	.hooks.task_new_image = note_new_image,
	.hooks.task_new_program = loading_note_plan,
	.hooks.task_losing_id = loading_note_former_id,
	.hooks.process_reaping = debuggee_note_reaping,
	.hooks.task_exited = debuggee_note_exit,
	.hooks.task_end = debug_end_task,
	.hooks.process_end = end_process,
	.hooks.serve_instead = loading_hold_back,
	.hooks.call_end = debuggee_note_served,
	.hooks.task_resuming = is_watched,
	.hooks.task_steps = debuggee_steps,
	.hooks.keep_at_call = debuggee_keep_at_entry,
	.hooks.handler_at_entry = handler_at_entry,
	.hooks.keep_at_signal = debuggee_keep_at_signal,
	.hooks.keep_stopped = debuggee_keep_stopped,
	.hooks.is_kept_stopped = is_kept,
	.hooks.guest_tracer = tracer_of,
	.hooks.open_memory = memory_file_open,
};
