/* Has a stopped task make the calls that move its readers (emulation/readers/readers.h), and notice nothing.
 */
#include <signal.h>

#include "emulation/memory.h"
#include "emulation/readers/readers.h"
#include "supervisor/tracing/diversion.h"

struct trip {
	struct diversion diversion;
	uint64_t own_signal_mask;
	int own_blocking_call;
	/* The top of its stack stands in for a lock's description, since what is below may not be mapped. */
	struct flock own_stack;
	bool has_lent_stack;
	/* The kernel forgets a restartable sequence when the task runs elsewhere, and would not abort it. */
	uint64_t sequence_address, own_sequence;
};

static struct trip *trip_of(const struct task *task)
{
	return CONTAINER_OF(task->diversion, struct trip, diversion);
}

static void come_back(struct task *task)
{
	const struct trip *trip = trip_of(task);
	if (trip->own_sequence)
		task_write(task, trip->sequence_address, &trip->own_sequence, sizeof(trip->own_sequence));
	signal_mask_set(task->tid, trip->own_signal_mask);
	task->blocking_call = trip->own_blocking_call;
	diversion_end(task);
}

static void take_step(struct task *task, long result)
{
	struct trip *trip = trip_of(task);
	const uint64_t top = stack_pointer_in(&trip->diversion.own_registers);
	if (trip->has_lent_stack)
		task_write(task, top, &trip->own_stack, sizeof(trip->own_stack));
	trip->has_lent_stack = false;
	const struct errand_call *next = errand_next(task, result);
	if (!next) {
		come_back(task);
		return;
	}
	struct errand_call call = *next;
	if (call.number == SYS_fcntl && task_read(task, top, &trip->own_stack, sizeof(call.lock)) == 0) {
		trip->has_lent_stack = true;
		call.args[2] = task_write(task, top, &call.lock, sizeof(call.lock)) ? 0 : top;
	}
	diversion_call(task, call.number, call.args);
}

/* All others are blocked, so this is a fault, or the verdict of a filter. No handler may see our registers.
 */
static void take_signal(struct task *task, int signal)
{
	if (signal != SIGSTOP)
		kill(task->tid, SIGKILL);
}

static void set_out(struct task *task)
{
	AUTO_FREE struct trip *trip = NEW(struct trip);
	*trip = (struct trip){
		{.site = task->process->reading.call_site, .on_result = take_step, .on_signal = take_signal},
		.own_blocking_call = task->blocking_call,
		.sequence_address = restartable_sequence_address(task->tid)};
	if (!registers_get(task->tid, &trip->diversion.own_registers) ||
	    !signal_mask_get(task->tid, &trip->own_signal_mask) || !signal_mask_set(task->tid, UINT64_MAX))
		return;
	if (trip->sequence_address)
		task_read(task, trip->sequence_address, &trip->own_sequence, sizeof(trip->own_sequence));
	task->diversion = &TAKE(trip)->diversion;
	take_step(task, 0);
}

static void check_call_site(const struct task *task)
{
	uint64_t *site = &task->process->reading.call_site;
	uint16_t instruction;
	int err = task_read(task, *site, &instruction, sizeof(instruction));
	if (err ? err != -ESRCH : instruction != SYSCALL_INSTRUCTION)
		*site = 0;
}

bool errands_keep_stopped(struct task *task)
{
	if (!task->reading.is_asked || task->traced || task->borrowed || is_on_errand(task))
		return false;
	if (task->reading.errand)
		check_call_site(task);
	const enum stop_order order = readers_at_stop(task);
	/* The call starts again, and asks again. */
	if (order != STOP_ENDS)
		task->retrace = RETRACE_NONE;
	if (order == STOP_FOR_ERRAND)
		set_out(task);
	return order == STOP_LASTS;
}
