/* With --stats, each call that would pass stops at the tracer, is counted, and goes on untouched. */
#include "emulation/measure/stats.h"
#include "supervisor/launch/filter.h"
#include "supervisor/launch/table_rules.h"
#include "supervisor/trap/tracee.h"
#include "supervisor/trap/tracer.h"

bool counted_call_enter(struct task *task)
{
	unsigned long data;
	registers values;
	if (!event_message_get(task->tid, &data) || data != TRACE_DATA_OF_STATS ||
	    !registers_get(task, &values))
		return false;
	struct call call = {.task = task,
			    .number = call_number_in(&values),
			    .address = instruction_pointer_in(&values) - SYSCALL_INSTRUCTION_BYTES};
	call_arguments_in(&values, call.args);
	/* A guest's filter can give the same data, so only the registers decide that a call may go on. */
	if (syscall_treatment(task->sandbox->replaced_calls, call.number, call.args) != TREAT_PASS &&
	    !is_approved_open(&call))
		return false;
	/* Else it is a call that a handler, or the tracer, has put in the task's registers. */
	if (!tracee_of(task)->traced && !tracee_of(task)->diversion)
		stats_note_pass(&call, false);
	/* Linux lets any stop stand in for the one that was asked for. */
	if (task->is_held)
		tracer_interrupt(&call);
	return true;
}

void counted_calls_note_exec(struct task *task)
{
	registers values;
	if (registers_get(task, &values))
		stats_note_entry(task->process, instruction_pointer_in(&values));
}
