#include "emulation/core/rewrite.h"

#include <time.h>

#include "emulation/core/memory.h"

struct verdict reply_as(struct call *call, int number, const uint64_t args[6])
{
	if (!THE_HOOK(is_in_traced_call, call->task))
		return reply_retrace(call);
	call->number = number;
	memmove(call->args, args, sizeof(call->args));
	call->task->retrace = RETRACE_RUNNING;
	return reply_continue();
}

static void start_again(struct call *call UNUSED, long *result, void *data UNUSED)
{
	*result = *result ?: -ERESTARTNOINTR;
}

struct verdict reply_as_with(struct call *call, int number, const uint64_t args[6], const void *bytes,
			     size_t size, call_epilogue *after)
{
	const uint64_t address = call_scratch(call, size);
	const bool is_placed = guest_write(call, address, bytes, size) == 0;
	/* A stack grows only when its own task touches it. */
	const struct verdict verdict =
		is_placed ? reply_as(call, number, args)
			  : reply_as(call, SYS_clock_gettime, (uint64_t[6]){CLOCK_MONOTONIC, address});
	return verdict.kind == VERDICT_CONTINUE
		       ? reply_continue_then(call, is_placed ? after : start_again, NULL)
		       : verdict;
}
