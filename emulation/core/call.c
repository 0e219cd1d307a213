#include "emulation/core/call.h"
#include "base/broker.h"
#include "base/clock.h"
#include "base/message.h"
#include "emulation/core/fd/errands.h"
#include "emulation/core/table.h"
#include "guest/channel.h"

#define RED_ZONE 128

bool call_may_run(const struct call *call)
{
	return syscall_may_run(sandbox_of(call)->replaced_calls, call->number, call->args);
}

static struct verdict refuse_to_continue(const struct call *call)
{
	static bool has_told;
	const struct syscall_entry *entry =
		syscall_entry_with(sandbox_of(call)->replaced_calls, call->number);
	if (!entry->error && !has_told) {
		has_told = true;
		report_error("a bug: %s was about to reach the kernel, which its line does not allow",
			     entry->name);
	}
	return reply_error(-(entry->error ?: ENOSYS));
}

void call_answer(const struct call *call, struct verdict verdict)
{
	if (verdict.kind == VERDICT_CONTINUE && !call_may_run(call))
		verdict = refuse_to_continue(call);
	bool may_block = verdict.kind == VERDICT_CONTINUE ? !verdict.value : verdict.value == -ERESTARTSYS;
	call->task->blocking_call = may_block ? call->number : -1;
	call->task->ended_call =
		verdict.kind == VERDICT_RESULT && verdict.value == -ERESTARTNOHAND ? call->number : -1;
	call->task->continued_ns = verdict.kind == VERDICT_CONTINUE ? monotonic_ns() : 0;
	call->transport->answer(call, verdict);
}

int call_install_fd(const struct call *call, int fd, bool close_on_exec)
{
	int number = call->transport->install_fd(call, fd, -1, close_on_exec);
	/* Ours make way for the last descriptors that the limit allows. */
	int hidden = number == -EMFILE ? ASK_HOOKS(fd_to_give_up, call->task) : 0;
	if (hidden)
		number = call_replace_fd(call, fd, hidden, close_on_exec);
	else if (number >= CROWDED_FD && number < CHANNEL_FD)
		make_way_for_descriptors(call);
	return number == -EBADF ? -EMFILE : number;
}

int call_replace_fd(const struct call *call, int fd, int number, bool close_on_exec)
{
	return number < 0 ? -EBADF : call->transport->install_fd(call, fd, number, close_on_exec);
}

int call_lift_limit(const struct call *call, int number, struct rlimit *own_limit)
{
	pid_t tid = call->task->tid;
	if (prlimit(tid, RLIMIT_NOFILE, NULL, own_limit) || own_limit->rlim_max <= (rlim_t)number)
		return -EMFILE;
	const struct rlimit lifted = {(rlim_t)number + 1, own_limit->rlim_max};
	return own_limit->rlim_cur > (rlim_t)number ? 0 : broker_set_rlimit(tid, RLIMIT_NOFILE, &lifted);
}

void call_restore_limit(const struct call *call, const struct rlimit *own_limit)
{
	struct rlimit now;
	if (prlimit(call->task->tid, RLIMIT_NOFILE, NULL, &now) || now.rlim_cur != own_limit->rlim_cur)
		broker_set_rlimit(call->task->tid, RLIMIT_NOFILE, own_limit);
}

int call_place_fd(const struct call *call, int fd, int number)
{
	struct rlimit own_limit;
	int err = call_lift_limit(call, number, &own_limit);
	if (err)
		return err;
	int installed = call_replace_fd(call, fd, number, false);
	call_restore_limit(call, &own_limit);
	return installed;
}

struct verdict reply_fd(const struct call *call, int fd, bool close_on_exec)
{
	AUTO_CLOSE int owned = fd;
	struct verdict verdict = reply_error(fd);
	if (fd < 0 || ASK_HOOKS(fd_reply_instead, call, fd, close_on_exec, &verdict))
		return verdict;
	return reply_result(call_install_fd(call, fd, close_on_exec));
}

struct verdict reply_continue_then(struct call *call, call_epilogue *after, void *data)
{
	free(call->task->epilogue_data);
	call->task->epilogue = after;
	call->task->epilogue_data = data;
	return reply_continue();
}

struct verdict reply_retrace(const struct call *call)
{
	call->task->retrace = RETRACE_WANTED;
	call->transport->interrupt(call);
	return reply_error(-ERESTARTNOINTR);
}

uint64_t scratch_below(uint64_t stack_pointer, size_t size)
{
	return (stack_pointer - RED_ZONE - size) & ~(uint64_t)15;
}

uint64_t call_scratch(const struct call *call, size_t size)
{
	return scratch_below(call->task->stack_pointer, size);
}
