#include "emulation/dispatch.h"

#include "emulation/descriptors.h"
#include "emulation/file_events.h"
#include "emulation/handlers.h"
#include "emulation/sandbox.h"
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

static struct verdict run_handler(struct call *call)
{
	call_handler *handler = (unsigned)call->number < SYSCALL_LIMIT ? handlers[call->number] : NULL;
	if (!handler)
		return reply_error(-ENOSYS);
	for (int walk = 0; walk < MAX_WALKS; walk++) {
		vfs_tidy(&sandbox_of(call)->vfs);
		file_events_begin(call);
		struct verdict verdict = handler(call);
		file_events_end(call, verdict);
		if (verdict.kind != VERDICT_RESULT || verdict.value != -ESTALE)
			return verdict;
	}
	return reply_error(-ENOENT);
}

void dispatch(struct call *call)
{
	/* Its tid has been taken over by a thread that called exec. */
	if (call->task->parked)
		parked_abandon(call->task->parked);
	sandbox_of(call)->caller_tid = call->task->tid;
	struct verdict verdict = run_handler(call);
	/* A call that has ended the sandbox gets no answer, so that its thread does nothing more. */
	if (verdict.kind != VERDICT_PARKED && !sandbox_of(call)->ended)
		call_answer(call, verdict);
	guest_files_tidy(sandbox_of(call));
}
