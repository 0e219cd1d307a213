/* Taking a task out of the fast path; see guest/fast_frame.h. The frame is the guest's, and goes nowhere but
 * into its own registers. */
#include <signal.h>

#include "emulation/core/memory.h"
#include "emulation/core/sandbox.h"
#include "emulation/fast/arch/exit.h"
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

static bool leave_body(struct task *task, struct way_out *out, uint64_t offset, uint64_t signal_mask)
{
	const struct fast_layout *layout = &fast_path_of(task->sandbox)->layout;
	registers *values = &out->registers;
	struct fast_frame frame;
	if (task_read(task, frame_of_body(values), &frame, sizeof(frame)) ||
	    has_blocked_signals(&frame, signal_mask))
		return false;
	const long result = result_in(&frame, task);
	if (result < 0)
		out->fd_to_close = offset == layout->opened    ? (int)call_result_in(values)
				   : offset == layout->closing ? fd_about_to_be_closed(values)
							       : frame.held_fd;
	out->call_and_fault = task->sandbox->loader.address + layout->undo;
	give_up_stack(task, frame_of_body(values));
	channel_recall(task);
	restore_from_frame(task, &frame, values);
	if (result >= 0) {
		put_call_result(values, result);
		put_instruction_pointer(values, instruction_pointer_in(values) + SYSCALL_INSTRUCTION_BYTES);
	}
	return true;
}

bool leave_fast_path(struct task *task, struct way_out *out, uint64_t signal_mask)
{
	const struct fast_path *fast = fast_path_of(task->sandbox);
	if (!fast)
		return false;
	const struct fast_layout *layout = &fast->layout;
	registers *values = &out->registers;
	const uint64_t offset = instruction_pointer_in(values) - fast->sandbox->loader.address;
	if (offset < layout->entry || offset >= layout->end)
		return call_number_in(values) < 0 &&
		       (leave_hot_stub(task, values) || leave_image_stub(task, values));
	if (offset >= layout->body && offset != layout->release && offset != layout->leave)
		return leave_body(task, out, offset, signal_mask);
	if (offset == layout->tried ? has_taken_frame(values)
				    : offset > layout->tried && offset != layout->leave)
		give_up_stack(task, frame_at_edge(values));
	leave_edge(task, offset == layout->entry, values);
	return true;
}
