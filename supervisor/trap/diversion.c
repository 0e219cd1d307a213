#include "supervisor/trap/diversion.h"

static void set_up_call(const struct task *task)
{
	tracee_of(task)->diversion->has_entered = false;
	registers_set(task, &tracee_of(task)->diversion->call);
}

bool diversion_begin(struct task *task, struct diversion *diversion)
{
	vectors_save(task, &diversion->own_vectors);
	if (registers_get(task, &diversion->own_registers) &&
	    signal_mask_get(task->tid, &diversion->own_signal_mask) && signal_mask_set(task->tid, UINT64_MAX))
		tracee_of(task)->diversion = TAKE(diversion);
	free(diversion);
	return tracee_of(task)->diversion;
}

void diversion_call(struct task *task, int number, const uint64_t args[6])
{
	struct diversion *diversion = tracee_of(task)->diversion;
	diversion->call = diversion->own_registers;
	/* Only at its own instruction does Arm tell whether that call goes on as restart_syscall. */
	if (!will_restart(&diversion->call))
		put_instruction_pointer(&diversion->call, diversion->site + SYSCALL_INSTRUCTION_BYTES);
	put_next_call(&diversion->call, number, args);
	set_up_call(task);
}

void diversion_end(struct task *task)
{
	signal_mask_set(task->tid, tracee_of(task)->diversion->own_signal_mask);
	registers_set(task, &tracee_of(task)->diversion->own_registers);
	vectors_restore(task, &tracee_of(task)->diversion->own_vectors);
	free(TAKE(tracee_of(task)->diversion));
}

void diversion_take_result(struct task *task, long result)
{
	if (is_restart_code(result))
		set_up_call(task);
	else
		tracee_of(task)->diversion->on_result(task, result);
	task_resume(task, 0);
}

void diversion_step(struct task *task)
{
	registers values;
	if (!tracee_of(task)->diversion->has_entered) {
		tracee_of(task)->diversion->has_entered = true;
		task_resume(task, 0);
	} else if (registers_get(task, &values)) {
		diversion_take_result(task, call_result_in(&values));
	}
}
