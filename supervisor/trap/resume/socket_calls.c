/* Follows the tasks of a process that is watched for its sockets, and shows their calls to
 * emulation/net/calls/watch.h. */
#include "emulation/net/calls/watched_calls.h"
#include "supervisor/trap/resume/following.h"
#include "supervisor/trap/resume/resumption.h"

/* This call and the next, so that it is never let off between two. */
#define CALLS_AHEAD 2

struct followed_call {
	struct passing_call call;
	uint64_t stack_pointer;
	bool is_inside, must_not_wait;
};

TASK_STATE(followed_call_of, followed_call, socket_calls_part)

static bool is_interruption(long result)
{
	return result == -EINTR || is_restart_code(result);
}

/* A poll that was interrupted goes on as restart_syscall. */
static void describe(struct task *task, const registers *values, int number)
{
	struct followed_call *followed = followed_call_of(task);
	if (number == SYS_restart_syscall && stack_pointer_in(values) == followed->stack_pointer)
		number = followed->call.number;
	*followed = (struct followed_call){.call = {.task = task, .number = number},
					   .stack_pointer = stack_pointer_in(values)};
	call_arguments_in(values, followed->call.args);
}

static void note_entry(struct task *task, const registers *values)
{
	struct followed_call *followed = followed_call_of(task);
	describe(task, values, call_number_in(values));
	followed->is_inside = true;
	followed->must_not_wait = watch_call_entry(&followed->call);
}

/* Also where a stop has found it in a call whose entry was not seen. */
static void note_exit(struct task *task, registers *values)
{
	struct followed_call *followed = followed_call_of(task);
	const bool starts_again = is_rewound(values);
	const long result =
		starts_again || is_interruption(call_result_in(values)) ? -EINTR : call_result_in(values);
	/* Whoever borrows a task may run it past an exit. */
	if (stack_pointer_in(values) != followed->stack_pointer || tracee_of(task)->state != TRACEE_AT_CALL)
		followed->is_inside = followed->must_not_wait = false;
	if (!followed->is_inside) {
		if (call_number_in(values) < 0 || starts_again)
			return;
		describe(task, values, call_number_in(values));
	}
	followed->is_inside = followed->must_not_wait = false;
	followed->call.result = result;
	watch_call_exit(&followed->call);
	if (followed->call.result == result)
		return;
	if (starts_again)
		put_instruction_pointer(values, instruction_pointer_in(values) + SYSCALL_INSTRUCTION_BYTES);
	put_call_result(values, followed->call.result);
	put_no_call(values);
	registers_set(task, values);
	resumption_drop(task);
	task->retrace = RETRACE_NONE;
}

static bool look_at_stop(struct task *task)
{
	struct followed_call *followed = followed_call_of(task);
	struct tracee *tracee = tracee_of(task);
	registers values;
	if ((!is_watched_for_sockets(task) && !followed->is_inside) || tracee->diversion)
		return false;
	const bool is_at_call = tracee->state == TRACEE_AT_CALL;
	if (!tracee->traced && (is_at_call || tracee->state == TRACEE_AT_INTERRUPT) &&
	    registers_get(task, &values)) {
		if (is_at_call && tracee->following.entered_ns)
			note_entry(task, &values);
		else
			note_exit(task, &values);
	}
	if (followed->must_not_wait)
		tracee_interrupt(task);
	if (is_watched_for_sockets(task) || followed->is_inside)
		tracee->following.calls_left = MAX(tracee->following.calls_left, CALLS_AHEAD);
	return false;
}

struct part socket_calls_part = {
	.task_bytes = sizeof(struct followed_call),
	.hooks.task_resuming = look_at_stop,
};
