#include "emulation/core/dispatch.h"

#include "emulation/core/fd/descriptors.h"
#include "emulation/core/idle.h"
#include "emulation/core/postponed.h"
#include "emulation/core/restarts.h"
#include "emulation/core/table.h"

#define MAX_WALKS 4

static struct verdict run_handler(struct call *call)
{
	call_handler *handler = (unsigned)call->number < SYSCALL_LIMIT ? wiring.handlers[call->number] : NULL;
	if (handler)
		return handler(call);
	return reply_error(
		-(syscall_entry_with(sandbox_of(call)->replaced_calls, call->number)->error ?: ENOSYS));
}

struct verdict dispatch_by_table(struct call *call)
{
	const struct syscall_entry *replaced = sandbox_of(call)->is_strict ? strict_calls : NULL;
	return syscall_treatment(replaced, call->number, call->args) == TREAT_PASS ? reply_continue()
										   : run_handler(call);
}

static struct verdict serve(struct call *call)
{
	struct verdict verdict;
	return ASK_HOOKS(serve_instead, call, &verdict) ? verdict : run_handler(call);
}

static struct verdict attempt(struct call *call, struct copy_wait *wait)
{
	for (int walk = 0; walk < MAX_WALKS; walk++) {
		vfs_tidy(&sandbox_of(call)->vfs);
		call->opens_to_change = call->comes_again = call->has_free_descriptor = false;
		call->known_folder = NULL;
		CALL_HOOKS(attempt_begin, call);
		struct verdict verdict = call_run_copying(call, serve, wait);
		CALL_HOOKS(attempt_end, call, verdict);
		if (verdict.kind != VERDICT_RESULT || verdict.value != -ESTALE)
			return verdict;
	}
	return reply_error(-ENOENT);
}

static struct verdict run(struct call *call, struct copy_wait *wait)
{
	current_request.caller = call->task->tid;
	FOR_SELF_AND_ANCESTORS(sandbox, sandbox_of(call))
		idle_note_request(sandbox);
	CALL_HOOKS(request_begin, sandbox_of(call));
	CALL_HOOKS(call_begin, call);
	const struct verdict verdict = attempt(call, wait);
	copy_wait_end(wait);
	CALL_HOOKS(call_end, call, verdict);
	return verdict;
}

static void run_and_answer(struct call *call, struct copy_wait *wait)
{
	const struct verdict verdict = run(call, wait);
	if (call->task->retrace)
		restart_begin(call->task);
	else if (!sandbox_of(call)->ended)
		restart_end(call->task);
	/* A call that has ended the sandbox gets no answer, so that its thread does nothing more. */
	if (verdict.kind != VERDICT_PARKED && !sandbox_of(call)->ended)
		call_answer(call, verdict);
	guest_files_tidy(sandbox_of(call));
}

void dispatch(struct call *call)
{
	/* It is about to be killed. */
	if (sandbox_of(call)->ended)
		return;
	/* Its tid has been taken over by a thread that called exec. */
	if (call->task->parked)
		parked_abandon(call->task->parked);
	if (!ASK_HOOKS(call_intercept, call))
		run_and_answer(call, &(struct copy_wait){0});
}

void dispatch_again(struct call *call, struct copy_wait *wait)
{
	call->is_repeated = true;
	if (!sandbox_of(call)->ended)
		run_and_answer(call, wait);
}
