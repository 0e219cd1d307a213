/* See guest/arch/fast_frame.h. The frame is the guest's, and goes nowhere but into its own registers. */
#include <signal.h>

#include "emulation/core/memory.h"
#include "emulation/core/sandbox.h"
#include "emulation/fast/channel.h"
#include "emulation/fast/fast_path.h"

#define CARRY_FLAG 1

/* The result of the call, or -1 if it has had no effect yet. */
static long result_in(const struct fast_frame *frame, struct task *task)
{
	struct fd_info folder;
	if (frame->listed_bytes)
		return fd_info_read(task, (int)frame->args[0], &folder) == 0 && folder.position
			       ? (long)frame->listed_bytes
			       : -1;
	return frame->rights.fds[0];
}

/* Then no handler is about to run, and the call is left to go on. */
static bool has_blocked_signals(const struct fast_frame *frame, uint64_t signal_mask)
{
	const uint64_t cannot_be_blocked = 1U << (SIGKILL - 1) | 1U << (SIGSTOP - 1);
	return frame->signal_mask != UINT64_MAX && signal_mask == ~cannot_be_blocked;
}

static void give_up_stack(const struct task *task, uint64_t frame)
{
	task_write(task, frame + offsetof(struct fast_frame, is_taken), &(uint32_t){0}, sizeof(uint32_t));
}

static bool restore_from_frame(struct task *task, struct way_out *out, uint64_t signal_mask)
{
	const struct fast_layout *layout = &fast_path_of(task->sandbox)->layout;
	registers *values = &out->registers;
	const uint64_t offset = values->rip - task->sandbox->loader.address;
	struct fast_frame frame;
	if (task_read(task, values->r15, &frame, sizeof(frame)) || has_blocked_signals(&frame, signal_mask))
		return false;
	const long result = result_in(&frame, task);
	const bool is_done = result >= 0;
	if (!is_done)
		out->fd_to_close = offset == layout->opened    ? (int)values->rax
				   : offset == layout->closing ? (int)values->rdi
							       : frame.held_fd;
	out->call_and_fault = task->sandbox->loader.address + layout->undo;
	give_up_stack(task, values->r15);
	values->rsp = frame.rsp;
	put_call(values, -1, frame.args);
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
	const uint64_t place =
		hot_site_place_for(task, values->rip) ?: image_place_for(task, values->rip, values->rcx);
	values->rip = place ?: values->rip;
	return place;
}

bool leave_fast_path(struct task *task, struct way_out *out, uint64_t signal_mask)
{
	const struct fast_path *fast = fast_path_of(task->sandbox);
	if (!fast)
		return false;
	const struct fast_layout *layout = &fast->layout;
	registers *values = &out->registers;
	const uint64_t offset = values->rip - fast->sandbox->loader.address;
	if (offset < layout->entry || offset >= layout->end)
		return call_number_in(values) < 0 && leave_stub(task, values);
	if (offset >= layout->body && offset != layout->release && offset != layout->leave)
		return restore_from_frame(task, out, signal_mask);
	if (offset == layout->tried ? !(values->eflags & CARRY_FLAG)
				    : offset > layout->tried && offset != layout->leave)
		give_up_stack(task, values->r11);
	values->rip = values->rcx;
	return true;
}
