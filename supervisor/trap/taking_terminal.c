/*
 * A session leader that opens a terminal gets it as its controlling one. The supervisor did the opening, so
 * before the task goes on it is made to call TIOCSCTTY, which it could just as well have called by itself.
 */
#include <sys/ioctl.h>

#include "supervisor/trap/diversion.h"

static void come_back(struct task *task, long result UNUSED)
{
	diversion_end(task);
}

void taking_terminal_begin(struct task *task)
{
	task->takes_terminal = false;
	struct diversion *diversion = NEW(struct diversion);
	diversion->on_result = come_back;
	if (!diversion_begin(task, diversion))
		return;
	diversion->site = instruction_pointer_in(&diversion->own_registers) - SYSCALL_INSTRUCTION_BYTES;
	diversion_call(task, SYS_ioctl, (uint64_t[6]){call_result_in(&diversion->own_registers), TIOCSCTTY});
}
