/* Takes back the interruptions that a program would not have seen outside the sandbox. */
#include <poll.h>

#include "emulation/core/fd/descriptors.h"
#include "emulation/core/memory.h"
#include "emulation/core/restarts.h"
#include "emulation/core/table.h"
#include "emulation/measure/extra_traps.h"
#include "supervisor/trap/lost_replies.h"
#include "supervisor/trap/tracee.h"
#include "supervisor/trap/tracer.h"

/*
 * The last call of this number was continued, so this may be that one, really interrupted. But if it would
 * not wait, it is a new one. And if it would not wait now, it is as if the signal had come just before it.
 */
static bool cannot_wait(struct task *task, int number, int fd)
{
	bool reads = number == SYS_read || number == SYS_readv;
	struct descriptor descriptor;
	if (!(reads || number == SYS_write || number == SYS_writev) || descriptor_find(task, fd, &descriptor))
		return false;
	if (S_ISREG(descriptor.host.st_mode) || (descriptor_flags(task, fd) & O_NONBLOCK))
		return true;
	AUTO_CLOSE int end = S_ISFIFO(descriptor.host.st_mode)
				     ? descriptor_reopen(task, fd, file_id_of(&descriptor.host),
							 (reads ? O_RDONLY : O_WRONLY) | O_NONBLOCK)
				     : -1;
	return end >= 0 && poll(&(struct pollfd){end, reads ? POLLIN : POLLOUT, 0}, 1, 0) > 0;
}

bool was_never_received(struct task *task, const registers *values)
{
	const int number = call_number_in(values);
	uint64_t args[6];
	call_arguments_in(values, args);
	/* A signal can take back a notification, but not a stop. */
	if (number < 0 || call_result_in(values) != -ERESTARTSYS || task->sandbox->traps_by_ptrace)
		return false;
	if (is_extra_trap(task->sandbox, number, args)) {
		if (!extra_trap_may_wait(number, args))
			return true;
	} else if (syscall_treatment(task->sandbox->replaced_calls, number, args) != TREAT_TRAP) {
		return false;
	}
	return number != task->blocking_call || cannot_wait(task, number, (int)args[0]);
}

void mend_interrupted_call(struct task *task, registers *values)
{
	/* Else it would have run to its end. So it has done nothing, and can start again. */
	if (!was_never_received(task, values))
		return;
	lost_reply_suspect(task, values);
	restart_begin(task);
	put_call_result(values, -ERESTARTNOINTR);
	registers_set(task, values);
}
