/*
 * Every task stops at the entry and the exit of each call, and is looked at as it leaves those stops. By then
 * the tracer has put the program's own registers back. A call that starts again is one line.
 */
#include <linux/ptrace.h>

#include "supervisor/stdio/line_log.h"
#include "supervisor/strace/call_text.h"
#include "supervisor/strace/strace.h"
#include "supervisor/trap/tracee.h"

struct strace_process {
	uint64_t loader_entry; /* 0 once the program itself has made a call */
};

/* The call that has begun, and has no line yet. */
struct open_call {
	struct call_text text;
	bool is_open, was_interrupted;
	uint64_t instruction_pointer, stack_pointer;
};

SANDBOX_STATE(own_log, line_log, strace_part)
PROCESS_STATE(strace_process, strace_process, strace_part)
TASK_STATE(open_call_of, open_call, strace_part)

/* NULL unless it is on. */
static struct line_log *log_of(const struct task *task)
{
	struct line_log *log = own_log(sandbox_outermost(task->sandbox));
	return log->sandbox ? log : NULL;
}

int strace_start(struct sandbox *sandbox, int fd, const char *path)
{
	int err = line_log_open(own_log(sandbox), fd, "strace", path);
	if (!err)
		own_log(sandbox)->sandbox = sandbox;
	return err;
}

int strace_finish(struct sandbox *sandbox)
{
	return own_log(sandbox)->sandbox ? line_log_close(own_log(sandbox)) : 0;
}

static void write_line(const struct task *task, const char *text)
{
	struct line_log *log = log_of(task);
	if (!log || log->error)
		return;
	buffer_printf(&log->backlog, "%-5d %s\n", task->tid, text);
	line_log_added(log, false);
}

/* `result` is NULL if the call has not returned. */
static void close_call(struct task *task, const long *result)
{
	struct open_call *open = open_call_of(task);
	if (!open->is_open)
		return;
	call_text_end(&open->text, task, result);
	if (!result && open->was_interrupted)
		buffer_add_text(&open->text.line, " (interrupted)");
	write_line(task, buffer_text(&open->text.line));
	buffer_free(&open->text.line);
	*open = (struct open_call){0};
}

/* Init's code and the loader's are not the guest's, but the exec of the command is worth a line. */
static bool is_own_call(const struct task *task, const registers *values)
{
	struct strace_process *process = strace_process(task->process);
	if (!task->process->program)
		return call_number_in(values) != SYS_execve;
	if (instruction_pointer_in(values) - process->loader_entry >= task->sandbox->loader.bytes)
		process->loader_entry = 0;
	return process->loader_entry;
}

static void note_entry(struct task *task, const registers *values)
{
	struct open_call *open = open_call_of(task);
	const bool goes_on = open->is_open && stack_pointer_in(values) == open->stack_pointer &&
			     instruction_pointer_in(values) == open->instruction_pointer;
	if (goes_on || call_number_in(values) < 0 || tracee_of(task)->traced)
		return;
	close_call(task, NULL);
	if (is_own_call(task, values))
		return;
	*open = (struct open_call){.text.number = call_number_in(values),
				   .is_open = true,
				   .instruction_pointer = instruction_pointer_in(values),
				   .stack_pointer = stack_pointer_in(values)};
	call_arguments_in(values, open->text.args);
	call_text_begin(&open->text, task);
}

static void note_exit(struct task *task, const registers *values)
{
	struct open_call *open = open_call_of(task);
	const long result = call_result_in(values);
	open->was_interrupted =
		open->text.number != SYS_rt_sigreturn &&
		(is_rewound(values) || is_restart_code(result) || tracee_of(task)->following.resumption);
	if (!open->was_interrupted && !tracee_of(task)->traced)
		close_call(task, &result);
}

/* gVisor gives no message. On the way into a call, the result reads ENOSYS. */
static bool is_at_entry(const struct task *task, const registers *values)
{
	unsigned long message = 0;
	event_message_get(task->tid, &message);
	return message == PTRACE_EVENTMSG_SYSCALL_ENTRY ||
	       (message != PTRACE_EVENTMSG_SYSCALL_EXIT && call_result_in(values) == -ENOSYS);
}

static bool look_at_stop(struct task *task)
{
	registers values;
	if (!log_of(task))
		return false;
	if (tracee_of(task)->state != TRACEE_AT_CALL || tracee_of(task)->diversion ||
	    !registers_get(task, &values))
		return true;
	if (is_at_entry(task, &values))
		note_entry(task, &values);
	else
		note_exit(task, &values);
	return true;
}

static void note_loader(struct task *task)
{
	registers values;
	if (log_of(task) && registers_get(task, &values))
		strace_process(task->process)->loader_entry = instruction_pointer_in(&values);
}

static void note_signal(const struct task *task, int signal)
{
	if (signal && log_of(task) && task->process->program)
		write_line(task, short_printf("--- %s ---", signal_text(signal).text).text);
}

static void end_task(struct task *task)
{
	close_call(task, NULL);
}

static void destroy(struct sandbox *sandbox)
{
	strace_finish(sandbox);
}

struct part strace_part = {
	.sandbox_bytes = sizeof(struct line_log),
	.process_bytes = sizeof(struct strace_process),
	.task_bytes = sizeof(struct open_call),
	.hooks.sandbox_destroy = destroy,
	.hooks.task_resuming = look_at_stop,
	.hooks.task_new_program = note_loader,
	.hooks.task_signalled = note_signal,
	.hooks.task_end = end_task,
};
