#include "supervisor/tracing/diversion.h"

static void set_up_call(const struct task *task)
{
	task->diversion->has_entered = false;
	registers_set(task->tid, &task->diversion->call);
}

void diversion_call(struct task *task, int number, const uint64_t args[6])
{
	struct diversion *diversion = task->diversion;
	diversion->call = diversion->own_registers;
	put_instruction_pointer(&diversion->call, diversion->site + SYSCALL_INSTRUCTION_BYTES);
	put_next_call(&diversion->call, number, args);
	set_up_call(task);
}

void diversion_end(struct task *task)
{
	registers_set(task->tid, &task->diversion->own_registers);
	free(TAKE(task->diversion));
}

void diversion_take_result(struct task *task, long result)
{
	if (result <= -ERESTARTSYS && result >= -ERESTARTNOHAND)
		set_up_call(task);
	else
		task->diversion->on_result(task, result);
	task_resume(task, 0);
}

void diversion_step(struct task *task)
{
	registers values;
	if (!task->diversion->has_entered) {
		task->diversion->has_entered = true;
		task_resume(task, 0);
	} else if (registers_get(task->tid, &values)) {
		diversion_take_result(task, call_result_in(&values));
	}
}
