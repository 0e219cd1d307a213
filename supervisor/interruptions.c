/* Takes back the interruptions that a program would not have seen outside the sandbox. */
#include "emulation/table.h"
#include "supervisor/arch/registers.h"
#include "supervisor/tracer.h"

/*
 * Linux drops an ignored signal at once, but queues it for a traced task, so it ends waits such as
 * epoll_wait that always give EINTR. With this result they still do if a handler runs, and else go on.
 */
static bool may_resume_wait(int number)
{
	return number != SYS_close && number != SYS_connect;
}

void mend_interrupted_call(struct task *task)
{
	registers values;
	if (!registers_get(task->tid, &values) || call_number_in(&values) < 0)
		return;
	int number = call_number_in(&values);
	uint64_t args[6];
	call_arguments_in(&values, args);
	long result = call_result_in(&values);
	/* We never received it, or it would have run to its end. So it has done nothing, and can start again.
	 */
	if (result == -ERESTARTSYS && number != task->blocking_call &&
	    syscall_treatment(number, args) == TREAT_TRAP)
		put_call_result(&values, -ERESTARTNOINTR);
	else if (result == -EINTR && may_resume_wait(number))
		put_call_result(&values, -ERESTARTNOHAND);
	else
		return;
	registers_set(task->tid, &values);
}
