/* Has a stopped task make the calls that move its readers (emulation/readers/readers.h), and notice nothing.
 */

#include "emulation/core/memory.h"
#include "emulation/readers/readers.h"
#include "supervisor/trap/diversion.h"

struct moving {
	struct diversion diversion;
	int own_blocking_call;
	/* The top of its stack stands in for a lock's description, since what is below may not be mapped. */
	struct flock own_stack;
	bool has_changed_stack;
};

static struct moving *moving_of(const struct task *task)
{
	return CONTAINER_OF(tracee_of(task)->diversion, struct moving, diversion);
}

static void come_back(struct task *task)
{
	const struct moving *moving = moving_of(task);
	task->blocking_call = moving->own_blocking_call;
	diversion_end(task);
}

static void take_step(struct task *task, long result)
{
	struct moving *moving = moving_of(task);
	const uint64_t top = stack_pointer_in(&moving->diversion.own_registers);
	if (moving->has_changed_stack)
		task_write(task, top, &moving->own_stack, sizeof(moving->own_stack));
	moving->has_changed_stack = false;
	const struct planned_call *next = move_plan_next(task, result);
	if (!next) {
		come_back(task);
		return;
	}
	struct planned_call call = *next;
	if (call.number == SYS_fcntl && task_read(task, top, &moving->own_stack, sizeof(call.lock)) == 0) {
		moving->has_changed_stack = true;
		call.args[2] = task_write(task, top, &call.lock, sizeof(call.lock)) ? 0 : top;
	}
	diversion_call(task, call.number, call.args);
}

static void set_out(struct task *task)
{
	struct moving *moving = NEW(struct moving);
	*moving = (struct moving){{.site = process_reading(task->process)->call_site, .on_result = take_step},
				  .own_blocking_call = task->blocking_call};
	if (!diversion_begin(task, &moving->diversion))
		return;
	task_reading(task)->is_moving_fds = true;
	take_step(task, 0);
}

static void check_call_site(const struct task *task)
{
	uint64_t *site = &process_reading(task->process)->call_site;
	call_instruction instruction;
	int err = task_read(task, *site, &instruction, sizeof(instruction));
	if (err ? err != -ESRCH : !makes_call(instruction))
		*site = 0;
}

bool moving_readers_keep_stopped(struct task *task)
{
	if (!task_reading(task)->is_asked || tracee_of(task)->traced || tracee_of(task)->diversion)
		return false;
	if (task_reading(task)->plan)
		check_call_site(task);
	const enum stop_order order = readers_at_stop(task);
	/* The call starts again, and asks again. */
	if (order != STOP_ENDS)
		task->retrace = RETRACE_NONE;
	if (order == STOP_FOR_MOVE)
		set_out(task);
	return order == STOP_LASTS;
}
