#include "emulation/dispatch.h"

#include "emulation/descriptors.h"
#include "emulation/exec/plan.h"
#include "emulation/extra_traps.h"
#include "emulation/fast/fast_path.h"
#include "emulation/fast/forecast.h"
#include "emulation/file_events.h"
#include "emulation/handlers.h"
#include "emulation/postponed.h"
#include "emulation/proxied/proxied.h"
#include "emulation/readers/readers.h"
#include "emulation/sandbox.h"
#include "emulation/stats.h"
#include "emulation/stream_files.h"
#include "emulation/table.h"

#define MAX_WALKS 4

#undef TRAP
#undef TRACE
#undef TRAP_UNLESS
#undef TRACE_UNLESS
#define TRAP(name, note) [__NR_##name] = sys_##name,
#define TRACE(name, note) [__NR_##name] = sys_##name,
#define TRAP_UNLESS(name, rules, note) [__NR_##name] = sys_##name,
#define TRACE_UNLESS(name, rules, note) [__NR_##name] = sys_##name,

static call_handler *const handlers[SYSCALL_LIMIT] = {
#include "emulation/syscalls.def"
};

#define PROXY_TRAP(name, rules) [__NR_##name] = proxied_##name,
#define PROXY_TRACE(name) [__NR_##name] = proxied_##name,

static call_handler *const proxied_handlers[SYSCALL_LIMIT] = {
#include "emulation/proxied/syscalls.def"
};

struct verdict dispatch_directly(struct call *call)
{
	/* The filter for direct I/O would have let it pass unseen. */
	if (syscall_treatment(call->number, call->args, false) == TREAT_PASS)
		return reply_continue();
	return handlers[call->number](call);
}

static call_handler *handler_of(const struct call *call)
{
	if ((unsigned)call->number >= SYSCALL_LIMIT)
		return NULL;
	return (sandbox_of(call)->proxy ? proxied_handlers[call->number] : NULL) ?: handlers[call->number];
}

static struct verdict attempt(struct call *call, struct copy_wait *wait)
{
	call_handler *handler = handler_of(call);
	if (!handler)
		return reply_error(-ENOSYS);
	for (int walk = 0; walk < MAX_WALKS; walk++) {
		vfs_tidy(&sandbox_of(call)->vfs);
		file_events_begin(call);
		struct verdict verdict = call_run_copying(call, handler, wait);
		file_events_end(call, verdict);
		if (verdict.kind != VERDICT_RESULT || verdict.value != -ESTALE)
			return verdict;
	}
	return reply_error(-ENOENT);
}

static struct verdict run_handler(struct call *call)
{
	struct copy_wait wait = {0};
	struct verdict verdict = attempt(call, &wait);
	copy_wait_end(&wait);
	return verdict;
}

/* The registers that let it pass cannot change, and the filter never looks at anything else. */
static void continue_extra_trap(const struct call *call)
{
	if (sandbox_of(call)->stats)
		stats_note_pass(call, true);
	call_answer(call, extra_trap_may_wait(call->number, call->args) ? reply_continue()
									: reply_continue_at_once());
}

static void begin(const struct call *call)
{
	current_request.caller = call->task->tid;
	FOR_SELF_AND_ANCESTORS(sandbox, sandbox_of(call))
		idle_note_request(sandbox);
	/* Any other call shows that the loader has what it needs. It closes half a delivery before it asks
	 * again. */
	if (call->number != SYS_prctl && call->number != SYS_close)
		load_plan_free(TAKE(call->task->process->plan));
	if (sandbox_of(call)->proxy)
		proxy_tidy(sandbox_of(call));
	lanes_tell_taken(sandbox_of(call));
}

static void end(const struct call *call, struct verdict verdict)
{
	fast_path_note_task(call->task);
	scout_go_on(call->task);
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
	if (is_on_errand(call->task)) {
		call_answer(call, errand_serve(call));
		return;
	}
	readers_note_call(call);
	struct verdict verdict;
	if (stream_file_serve(call, &verdict)) {
		end(call, verdict);
		return;
	}
	if (is_extra_trap(sandbox_of(call), call->number, call->args)) {
		continue_extra_trap(call);
		return;
	}
	if (sandbox_of(call)->proxy && proxy_guard_output(call, &verdict)) {
		call_answer(call, verdict);
		return;
	}
	begin(call);
	end(call, sandbox_of(call)->stats ? stats_serve(call, run_handler) : run_handler(call));
}

void dispatch_again(struct call *call, struct copy_wait *wait)
{
	if (sandbox_of(call)->ended)
		return;
	begin(call);
	end(call, attempt(call, wait));
}
