/*
 * A session leader that opens a terminal gets it as its controlling one. The supervisor did the opening, so
 * before the task goes on it is made to call TIOCSCTTY, which it could just as well have called by itself.
 */
#include <sys/ioctl.h>

#include "supervisor/arch/registers.h"
#include "supervisor/tracing/tracer.h"

struct borrowed_task {
	registers own_registers;
	uint64_t own_signal_mask;
	bool has_entered;
};

void taking_terminal_begin(struct task *task)
{
	AUTO_FREE struct borrowed_task *borrowed = NEW(struct borrowed_task);
	task->takes_terminal = false;
	if (!registers_get(task->tid, &borrowed->own_registers) ||
	    !signal_mask_get(task->tid, &borrowed->own_signal_mask))
		return;
	/* No handler may see the borrowed registers. */
	signal_mask_set(task->tid, UINT64_MAX);
	registers values = borrowed->own_registers;
	put_next_call(&values, SYS_ioctl, (uint64_t[6]){call_result_in(&values), TIOCSCTTY});
	registers_set(task->tid, &values);
	task->borrowed = TAKE(borrowed);
}

void taking_terminal_step(struct task *task)
{
	struct borrowed_task *borrowed = task->borrowed;
	if (borrowed->has_entered) {
		registers_set(task->tid, &borrowed->own_registers);
		signal_mask_set(task->tid, borrowed->own_signal_mask);
		free(TAKE(task->borrowed));
	} else {
		borrowed->has_entered = true;
	}
	task_resume(task, 0);
}
