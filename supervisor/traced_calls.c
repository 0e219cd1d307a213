/* The transport for TRACE lines: the task is stopped, so its registers can be rewritten. */
#include "emulation/dispatch.h"
#include "emulation/table.h"
#include "supervisor/arch/registers.h"
#include "supervisor/tracer.h"

struct traced_call {
	registers at_entry;
	bool is_skipped;
	long result; /* of a skipped call */
};

void task_resume(const struct task *task, int signal)
{
	/* Once the sandbox has ended, nothing in it runs again: not even an image that a guest slipped in. */
	bool follows_call = task->traced || task->retrace || task->borrowed || task->resumed_wait.deadline_ms;
	if (!task->sandbox->ended)
		ptrace(follows_call ? PTRACE_SYSCALL : PTRACE_CONT, task->tid, 0, (long)signal);
}

/* Only we can reap the task, so its id is good even if it has been killed. */
static bool is_valid(const struct call *call UNUSED)
{
	return true;
}

static int install_fd(const struct call *call UNUSED, int fd UNUSED, int number UNUSED,
		      bool close_on_exec UNUSED)
{
	return -ENOSYS;
}

static void answer(const struct call *call, struct verdict verdict)
{
	struct task *task = call->task;
	struct traced_call *traced = task->traced;
	registers changed = traced->at_entry;
	traced->is_skipped = verdict.kind != VERDICT_CONTINUE;
	traced->result = verdict.value;
	put_call(&changed, traced->is_skipped ? -1 : call->number, call->args);
	bool needs_exit_stop = task->epilogue || memcmp(&changed, &traced->at_entry, sizeof(changed)) != 0;
	if (traced->is_skipped) {
		put_call_result(&changed, verdict.value);
		/* To be restarted, a call needs its number back. */
		needs_exit_stop = verdict.value <= -ERESTARTSYS && verdict.value >= -ERESTARTNOHAND;
	}
	registers_set(task->tid, &changed);
	if (!needs_exit_stop && !task->retrace)
		free(TAKE(task->traced));
	task_resume(task, 0);
}

static const struct transport stops = {is_valid, install_fd, answer, tracer_interrupt};

static struct call call_of(struct task *task)
{
	struct call call = {
		.task = task, .number = call_number_in(&task->traced->at_entry), .transport = &stops};
	call_arguments_in(&task->traced->at_entry, call.args);
	return call;
}

void traced_call_enter(struct task *task)
{
	free(task->traced);
	task->traced = NEW(struct traced_call);
	task->epilogue = NULL;
	if (!registers_get(task->tid, &task->traced->at_entry))
		return;
	task->stack_pointer = stack_pointer_in(&task->traced->at_entry);
	struct call call = call_of(task);
	/* A guest's own filter can ask for a tracer too. It gets what it would if there were none. */
	if (syscall_treatment(call.number, call.args, task->sandbox->proxy) ==
	    (task->retrace ? TREAT_TRAP : TREAT_TRACE))
		dispatch(&call);
	else
		call_answer(&call, reply_error(-ENOSYS));
}

void traced_call_enter_again(struct task *task)
{
	task->retrace = RETRACE_RUNNING;
	traced_call_enter(task);
}

void traced_call_exit(struct task *task)
{
	registers now;
	task->retrace = RETRACE_NONE;
	if (!registers_get(task->tid, &now))
		return;
	if (task->traced) {
		struct call call = call_of(task);
		long result = task->traced->is_skipped ? task->traced->result : call_result_in(&now);
		call_epilogue *epilogue = TAKE(task->epilogue);
		AUTO_FREE void *data = TAKE(task->epilogue_data);
		vfs_tidy(&task->sandbox->vfs);
		if (epilogue)
			epilogue(&call, &result, data);
		put_call_result(&task->traced->at_entry, result);
		registers_set(task->tid, &task->traced->at_entry);
		free(TAKE(task->traced));
	}
	task_resume(task, 0);
}
