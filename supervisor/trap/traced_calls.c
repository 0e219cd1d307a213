/*
 * The transport for TRACE lines, and with --trap ptrace for TRAP lines too. The task is stopped, so its
 * registers can be rewritten.
 */
#include "emulation/core/dispatch.h"
#include "emulation/core/restarts.h"
#include "emulation/core/table.h"
#include "emulation/exec/swaps.h"
#include "emulation/measure/extra_traps.h"
#include "emulation/process/jobs.h"
#include "emulation/readers/readers.h"
#include "supervisor/trap/diversion.h"
#include "supervisor/trap/errands.h"
#include "supervisor/trap/ptrace/stopped_call.h"
#include "supervisor/trap/resume/following.h"
#include "supervisor/trap/tracer.h"

void task_resume(struct task *task, int signal)
{
	/* A stop that a pause keeps under this id may be the exec of another thread, which is still
	 * unchecked. */
	if (job_thread_of(task)->kept_stop)
		return;
	/* Once the sandbox has ended, nothing in it runs again: not even an image that a guest slipped in. */
	if (task->sandbox->ended || is_being_replaced(task) || ASK_HOOKS(keep_stopped, task))
		return;
	if (tracee_of(task)->owed_mask.is_owed && !tracee_of(task)->diversion) {
		signal_mask_set(task->tid, tracee_of(task)->owed_mask.mask);
		tracee_of(task)->owed_mask.is_owed = false;
	}
	/* Any stop stands in for the one that was asked for, so it is asked for after the call's last. */
	bool is_asked = task_reading(task)->is_asked && !tracee_of(task)->diversion;
	if ((tracee_of(task)->wants_stop || is_asked) && !tracee_of(task)->traced) {
		tracee_of(task)->wants_stop = false;
		tracee_interrupt(task);
	}
	tracee_of(task)->is_watched = ASK_HOOKS(task_resuming, task);
	tracee_of(task)->is_watched |= registers_need_call_stops(task);
	const bool is_in_our_call = tracee_of(task)->traced || task->retrace || tracee_of(task)->diversion;
	const bool follows_call = is_in_our_call || tracee_of(task)->is_watched || is_followed(task);
	if (!follows_call)
		tracee_of(task)->following.entered_ns = 0;
	if (!is_in_our_call && ASK_HOOKS(task_steps, task, signal))
		tracee_run(task, UNTIL_NEXT_INSTRUCTION, signal);
	else
		tracee_run(task, follows_call ? UNTIL_CALL : UNTIL_EVENT, signal);
}

/* Only we can reap the task, so its id is good even if it has been killed. */
static bool is_valid(const struct call *call UNUSED)
{
	return true;
}

static void interrupt(const struct call *call)
{
	tracee_of(call->task)->wants_stop = true;
}

/* With a listener, a call that is made again may be notified, and then we would wait for ourselves. */
static bool wait_for_signal(const struct call *call)
{
	if (!sandbox_of(call)->traps_by_ptrace || tracee_of(call->task)->traced->was_woken_in_vain)
		return false;
	if (tracee_of(call->task)->traced->state != PAUSED)
		borrow_pause(call->task);
	return true;
}

/* For a task that is stopped at the exit of a call, or at the entry of one that is to be skipped. */
static void give_result(struct task *task, long result)
{
	AUTO_FREE struct traced_call *traced = TAKE(tracee_of(task)->traced);
	task->retrace = RETRACE_NONE;
	if (result != -ERESTARTNOINTR)
		restart_end(task);
	put_call_result(&traced->at_entry, result);
	if (result == -ERESTARTNOINTR)
		put_restart(&traced->at_entry);
	else if (traced->state == STOPPED_AT_ENTRY)
		put_no_call(&traced->at_entry);
	/* The kernel restarts a call only on its way past signals. */
	else if (traced->is_skipped && is_restart_code(result))
		tracee_of(task)->wants_stop = true;
	registers_set(task, &traced->at_entry);
	if (traced->state == STOPPED_AT_ENTRY) {
		task_resume(task, 0);
	} else if (tracee_of(task)->diversion) {
		diversion_take_result(task, result);
	} else {
		following_at_exit(task);
		task_resume(task, 0);
	}
}

static void skip(struct task *task, long result)
{
	struct traced_call *traced = tracee_of(task)->traced;
	traced->is_skipped = true;
	traced->result = result;
	/* The filter would put ENOSYS in place of the result, and a restart needs the number back. */
	const bool waits_for_exit = tracee_of(task)->state == TRACEE_AT_CALL ||
				    (is_restart_code(result) && result != -ERESTARTNOINTR);
	if (traced->state == STOPPED_AT_ENTRY && waits_for_exit) {
		registers values = traced->at_entry;
		put_no_call(&values);
		registers_set(task, &values);
		traced->state = ANSWERED;
		task_resume(task, 0);
	} else if (traced->state == PAUSED) {
		traced->state = ANSWERED;
		tracee_interrupt(task);
	} else if (traced->state != LOST) {
		give_result(task, result);
	}
}

static void let_run(const struct call *call)
{
	struct task *task = call->task;
	struct traced_call *traced = tracee_of(task)->traced;
	if (!return_to_entry(task))
		return;
	registers changed = traced->at_entry;
	put_call(&changed, call->number, call->args);
	bool is_changed = memcmp(&changed, &traced->at_entry, sizeof(changed)) != 0;
	if (is_changed || traced->has_been_borrowed)
		registers_set(task, &changed);
	traced->state = ANSWERED;
	traced->awaits_entry_stop = entry_stop_follows_seccomp();
	if (!is_changed && !task->epilogue && !task->retrace)
		free(TAKE(tracee_of(task)->traced));
	task_resume(task, 0);
}

static void serve(struct task *task);

static void answer(const struct call *call, struct verdict verdict)
{
	struct task *task = call->task;
	if (verdict.kind == VERDICT_CONTINUE && !add_amended_filter(call, &verdict.value)) {
		let_run(call);
	} else if (task->retrace != RETRACE_WANTED) {
		skip(task, verdict.value);
	} else if (return_to_entry(task)) {
		task->retrace = RETRACE_RUNNING;
		serve(task);
	}
}

static const struct transport stops = {is_valid, deliver_fd, answer, interrupt, wait_for_signal};

static struct call call_of(struct task *task)
{
	const registers *values = &tracee_of(task)->traced->at_entry;
	struct call call = {.task = task, .number = call_number_in(values), .transport = &stops};
	call_arguments_in(values, call.args);
	if (syscall_entry(call.number)->treatment != TREAT_TRACE)
		call.address = instruction_pointer_in(values) - SYSCALL_INSTRUCTION_BYTES;
	return call;
}

static bool is_rewritten(const struct call *call)
{
	return syscall_entry_with(sandbox_of(call)->replaced_calls, call->number)->runs_as ||
	       syscall_entry(call->number)->runs_as;
}

/* A guest's own filter can ask for a tracer too. It gets what it would if there were none. */
static bool is_ours(const struct call *call)
{
	const struct sandbox *sandbox = sandbox_of(call);
	enum treatment treatment = syscall_treatment(sandbox->replaced_calls, call->number, call->args);
	/* A call that is to be rewritten can come as a notification first, by another filter or rule. */
	if (call->task->retrace)
		return treatment == TREAT_TRAP || is_rewritten(call);
	return treatment == TREAT_PASS ? is_extra_trap(sandbox, call->number, call->args)
				       : treatment != TREAT_FAIL;
}

static void serve(struct task *task)
{
	struct call call = call_of(task);
	/* Its own filters may have forbidden that call. */
	bool forges_mark = task->sandbox->traps_by_ptrace && call.args[5] == BORROWED_MARK;
	if (!forges_mark && !task->retrace && guard_delivery_socket(&call))
		return;
	if (!forges_mark && is_ours(&call))
		dispatch(&call);
	else
		call_answer(&call, reply_error(-ENOSYS));
}

static bool take_call(struct task *task)
{
	free(tracee_of(task)->traced);
	tracee_of(task)->traced = NEW(struct traced_call);
	task->epilogue = NULL;
	if (!registers_get(task, &tracee_of(task)->traced->at_entry))
		return false;
	task->stack_pointer = stack_pointer_in(&tracee_of(task)->traced->at_entry);
	tracee_of(task)->wants_stop |= task->is_held;
	return true;
}

static call_handler *handler_instead(struct task *task, const registers *values)
{
	return task->retrace || tracee_of(task)->diversion ? NULL : ASK_HOOKS(handler_at_entry, task, values);
}

/* With no handler, by its line. */
static void serve_by(struct task *task, call_handler *handler)
{
	struct call call = call_of(task);
	if (handler)
		call_answer(&call, handler(&call));
	else
		serve(task);
}

void traced_call_enter(struct task *task)
{
	const struct traced_call *traced = tracee_of(task)->traced;
	/* Its handler has just seen these very registers, and let it continue. */
	if (traced && traced->precedes_filter && traced->state == ANSWERED)
		task_resume(task, 0);
	else if (take_call(task))
		serve_by(task, handler_instead(task, &tracee_of(task)->traced->at_entry));
}

static void serve_at_entry(struct task *task, call_handler *handler)
{
	if (!take_call(task))
		return;
	tracee_of(task)->traced->precedes_filter = true;
	serve_by(task, handler);
}

bool traced_call_is_notified(const struct call *call, struct verdict *verdict)
{
	const struct traced_call *traced = tracee_of(call->task)->traced;
	if (!traced || traced->state != ANSWERED || !(traced->is_skipped || traced->precedes_filter))
		return false;
	*verdict = !traced->is_skipped && call_may_run(call) ? reply_continue() : reply_error(-ENOSYS);
	return true;
}

static void go_past_call_stop(struct task *task)
{
	if (task->retrace == RETRACE_RUNNING)
		task->retrace = RETRACE_NONE;
	/* Linux lets any stop stand in for the one that was asked for. */
	tracee_of(task)->wants_stop |=
		task->is_held || task->takes_terminal || errand_of(task)->is_pending || task->retrace;
	task_resume(task, 0);
}

static struct verdict start_again(struct call *call UNUSED)
{
	return reply_result(-ERESTARTNOINTR);
}

static void go_in(struct task *task, const registers *values)
{
	following_at_entry(task, values);
	call_handler *handler = filter_would_miss_change(task) ? start_again : handler_instead(task, values);
	if (handler) {
		serve_at_entry(task, handler);
	} else if (task->retrace == RETRACE_WANTED) {
		task->retrace = RETRACE_RUNNING;
		traced_call_enter(task);
	} else {
		go_past_call_stop(task);
	}
}

void traced_call_go_in(struct task *task)
{
	registers values;
	if (registers_get(task, &values))
		go_in(task, &values);
}

static void finish(struct task *task)
{
	registers now;
	struct traced_call *traced = tracee_of(task)->traced;
	if (!registers_get(task, &now))
		return;
	struct call call = call_of(task);
	long result = traced->is_skipped ? traced->result : call_result_in(&now);
	/* No call that it can become ends so, unless a signal has taken its notification back. */
	if (result == -ERESTARTSYS && !traced->is_skipped && is_rewritten(&call))
		result = -ERESTARTNOINTR;
	call_epilogue *epilogue = TAKE(task->epilogue);
	AUTO_FREE void *data = TAKE(task->epilogue_data);
	task->retrace = RETRACE_NONE;
	vfs_tidy(&task->sandbox->vfs);
	if (epilogue)
		epilogue(&call, &result, data);
	give_result(task, result);
}

/* The task is followed, or is to be traced when it has started its call again. */
static void step_untraced(struct task *task)
{
	registers values;
	if (!registers_get(task, &values))
		return;
	/* On the way into a call, the result reads ENOSYS. */
	const bool is_entry = call_result_in(&values) == -ENOSYS && !tracee_of(task)->following.entered_ns;
	if (!is_entry) {
		following_at_exit(task);
		go_past_call_stop(task);
	} else if (!ASK_HOOKS(keep_at_call, task)) {
		go_in(task, &values);
	}
}

void traced_call_step(struct task *task)
{
	struct traced_call *traced = tracee_of(task)->traced;
	if (exec_failed_in_place_of(task))
		return;
	if (!traced) {
		step_untraced(task);
	} else if (traced->awaits_entry_stop) {
		traced->awaits_entry_stop = false;
		task_resume(task, 0);
	} else if (traced->state == PAUSED) {
		traced->state = STOPPED_AT_EXIT;
		/* The signal stays pending, so it cannot pause again, and is watched as with a listener. */
		traced->was_woken_in_vain = task->parked && parked_was_woken_in_vain(task->parked);
		if (task->parked && !traced->was_woken_in_vain)
			parked_interrupt(task->parked);
	} else if (traced->state == ANSWERED) {
		finish(task);
	}
}
