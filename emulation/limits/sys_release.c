/* The calls that give up much memory at once. They trap only so that it is measured first: see memory.c. */
#include <sys/mman.h>

#include "emulation/core/handlers.h"
#include "emulation/limits/meters.h"

/* All that these calls take is in registers, and concerns only the caller. */
struct verdict sys_munmap(struct call *call)
{
	limits_note_unmapping(call->task);
	return reply_continue_at_once();
}

/* Advice that is not listed gets the answer of a kernel that was built without it. */
struct verdict sys_madvise(struct call *call)
{
	return arg_int(call, 2) == MADV_DONTNEED ? sys_munmap(call) : reply_error(-EINVAL);
}

struct verdict sys_exit_group(struct call *call)
{
	limits_note_leaving(call->task);
	return reply_continue_at_once();
}

struct verdict sys_exit(struct call *call)
{
	return call->task->process->thread_count > 1 ? reply_continue_at_once() : sys_exit_group(call);
}
