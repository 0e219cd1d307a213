/* See guest/arch/fast_frame.h. The frame is the guest's, and goes nowhere but into its own registers. */
#include <signal.h>

#include "emulation/core/memory.h"
#include "emulation/core/sandbox.h"
#include "emulation/fast/channel.h"
#include "emulation/fast/fast_path.h"

/* The result of the call, or -1 if it has had no effect yet. */
static long result_in(const struct fast_frame *frame, struct task *task)
{
	struct fd_info folder;
	if (frame->listed_bytes)
		return fd_info_read(task, (int)frame->args[0], &folder) == 0 && folder.position
			       ? (long)frame->listed_bytes
			       : -1;
	return same_label(&frame->wanted, &frame->received) ? frame->rights.fds[0] : -1;
}

/* Then no handler is about to run, and the call is left to go on. */
static bool has_blocked_signals(const struct fast_frame *frame, uint64_t signal_mask)
{
	const uint64_t cannot_be_blocked = 1U << (SIGKILL - 1) | 1U << (SIGSTOP - 1);
	return frame->signal_mask != UINT64_MAX && signal_mask == ~cannot_be_blocked;
}

static bool restore_from_frame(struct task *task, registers *values, uint64_t signal_mask)
{
	struct fast_frame frame;
	if (task_read(task, values->r15, &frame, sizeof(frame)) || has_blocked_signals(&frame, signal_mask))
		return false;
	values->rsp = values->r15 + FAST_FRAME_BYTES + FAST_RED_ZONE;
	put_call(values, -1, frame.args);
	long result = result_in(&frame, task);
	bool is_done = result >= 0;
	values->rax = is_done ? (uint64_t)result : frame.number;
	values->rip = frame.site + (is_done ? SYSCALL_INSTRUCTION_BYTES : 0);
	channel_recall(task);
	values->rbx = frame.rbx;
	values->rbp = frame.rbp;
	values->r12 = frame.r12;
	values->r13 = frame.r13;
	values->r14 = frame.r14;
	values->r15 = frame.r15;
	return true;
}

static bool leave_stub(const struct task *task, registers *values)
{
	int number;
	uint64_t site = fast_path_site_near(task, values->rip, &number);
	if (!site)
		return false;
	values->rip = number < 0 ? values->rcx : site;
	values->rax = number < 0 ? values->rax : (uint64_t)number;
	return true;
}

bool leave_fast_path(struct task *task, registers *values, uint64_t signal_mask)
{
	const struct fast_path *fast = fast_path_of(task->sandbox);
	if (!fast)
		return false;
	uint64_t offset = values->rip - fast->sandbox->loader.address;
	if (offset < fast->layout.entry || offset >= fast->layout.end)
		return call_number_in(values) < 0 && leave_stub(task, values);
	if (offset >= fast->layout.body && offset != fast->layout.leave)
		return restore_from_frame(task, values, signal_mask);
	values->rip = values->rcx;
	return true;
}
