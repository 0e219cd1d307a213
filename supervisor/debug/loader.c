/* Keeping the loader and the fast path from a debugger, to which an exec ends where the program starts. */
#include "base/clock.h"
#include "emulation/core/host_task.h"
#include "emulation/core/postponed.h"
#include "emulation/exec/plan.h"
#include "emulation/exec/state.h"
#include "guest/protocol.h"
#include "supervisor/debug/arch/registers.h"
#include "supervisor/debug/debuggee.h"

#define STAT_START_OF_CODE 26
#define PATIENCE_MS 500

static bool may_exec(const struct call *call)
{
	const struct task *each = call->task->process->threads;
	while (each && !debuggee_of(each)->is_kept)
		each = each->next_thread;
	return !each || monotonic_ms() >= debuggee_of(call->task)->loading.held_until_ms;
}

/*
 * A debugger lets threads go on one by one, and gives up if an exec takes the next away meanwhile. On Linux
 * it is too quick for that. Here each request traps, so the exec waits a little for the other threads.
 */
bool loading_hold_back(struct call *call, struct verdict *verdict)
{
	if ((call->number != SYS_execve && call->number != SYS_execveat) || !debuggee_of(call->task)->tracer)
		return false;
	uint64_t *until_ms = &debuggee_of(call->task)->loading.held_until_ms;
	*until_ms = *until_ms ?: monotonic_ms() + PATIENCE_MS;
	call->comes_again = !may_exec(call);
	if (call->comes_again)
		*verdict = call_postpone(call, may_exec);
	return call->comes_again;
}

void loading_note_former_id(const struct task *task)
{
	if (debuggee_of(task)->tracer)
		debuggee_of(task)->loading.former_tid = task->tid;
}

void loading_begin(struct task *task)
{
	struct debuggee *debuggee = debuggee_of(task);
	memset(debug_process(task->process)->loader_code, 0,
	       sizeof(debug_process(task->process)->loader_code));
	if (!debuggee->tracer)
		return;
	/* On Linux they would stay pending until the exec is over. */
	if (!debuggee->loading.is_under_way && signal_mask_get(task->tid, &debuggee->loading.own_mask))
		signal_mask_set(task->tid, UINT64_MAX);
	debuggee->loading.is_under_way = true;
	debuggee->loading.entry = 0;
}

void loading_note_plan(struct task *task)
{
	if (debuggee_of(task)->tracer)
		process_exec(task->process)->plan->tells_of_start = true;
}

void loading_at_entry(struct task *task, const registers *values)
{
	uint64_t args[6];
	call_arguments_in(values, args);
	if (call_number_in(values) != SYS_gettid || args[0] != GETTID_TELLS_OF_START)
		return;
	debuggee_of(task)->loading.entry = args[1];
	debuggee_of(task)->loading.stack = args[2];
}

bool loading_finish(struct task *task)
{
	struct debuggee *debuggee = debuggee_of(task);
	registers values;
	if (!debuggee->loading.entry || !registers_get(task, &values))
		return false;
	put_program_start(&values, debuggee->loading.entry, debuggee->loading.stack);
	registers_set(task, &values);
	signal_mask_set(task->tid, debuggee->loading.own_mask);
	debuggee->event_message = debuggee->loading.former_tid ?: task->tid;
	memset(&debuggee->loading, 0, sizeof(debuggee->loading));
	return true;
}

/* To the kernel, the loader is the program. */
bool runs_our_code(const struct task *task, const registers *values)
{
	uint64_t *code = debug_process(task->process)->loader_code;
	if (!code[1])
		host_status_fields(task->tid, STAT_START_OF_CODE, 2, code);
	return instruction_pointer_in(values) >= code[0] && instruction_pointer_in(values) <= code[1];
}
