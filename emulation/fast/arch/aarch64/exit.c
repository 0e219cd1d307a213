#include "emulation/fast/arch/exit.h"

#include "emulation/core/memory.h"
#include "emulation/fast/arch/aarch64/stub.h"

#define FLAG_BITS 0xf0000000ULL
#define LINK_REGISTER 30

uint64_t frame_of_body(const registers *values)
{
	return values->user.regs[28];
}

uint64_t frame_at_edge(const registers *values)
{
	return values->user.regs[16] - offsetof(struct fast_frame, is_taken);
}

bool has_taken_frame(const registers *values)
{
	return !values->user.regs[17];
}

int fd_about_to_be_closed(const registers *values)
{
	return (int)call_result_in(values);
}

static void reload(const struct task *task, registers *values)
{
	uint64_t kept[2] = {0};
	task_read(task, values->user.sp + KEPT_BY_STUB, kept, sizeof(kept));
	values->user.regs[16] = kept[0];
	values->user.regs[LINK_REGISTER] = kept[1];
}

/* x30 is at one of the stub's two ways back, whose branch tells where the site is. */
void leave_shared_jump(const struct task *task, registers *values)
{
	const uint64_t address = values->user.regs[LINK_REGISTER] + sizeof(uint32_t);
	uint32_t branch = 0;
	task_read(task, address, &branch, sizeof(branch));
	reload(task, values);
	put_no_call(values);
	put_instruction_pointer(values, branch_target(address, branch));
}

void leave_edge(const struct task *task, bool is_at_entry, registers *values)
{
	if (!is_at_entry)
		task_read(task, values->user.sp + KEPT_BY_ENTRY, &values->user.regs[17], sizeof(uint64_t));
	leave_shared_jump(task, values);
}

void restore_from_frame(const struct task *task, const struct fast_frame *frame, registers *values)
{
	memcpy(values->user.regs, frame->saved, sizeof(values->user.regs));
	values->user.sp = frame->saved[ARRAY_SIZE(values->user.regs)];
	values->user.pstate = (values->user.pstate & ~FLAG_BITS) | (frame->saved[SAVED_FLAGS] & FLAG_BITS);
	leave_edge(task, false, values);
}

bool leave_stub_of(const struct task *task, const struct site *site, bool has_own_jump, registers *values)
{
	const uint64_t offset = values->user.pc - site->stub;
	if (offset >= (has_own_jump ? MAX_STUB_BYTES : sizeof(struct stub)))
		return false;
	if (offset >= sizeof(struct stub)) {
		leave_shared_jump(task, values);
		return true;
	}
	if (offset == offsetof(struct stub, miss) || offset == offsetof(struct stub, hit))
		reload(task, values);
	const bool is_done = offset >= offsetof(struct stub, hit);
	put_instruction_pointer(values,
				offset ? site->syscall + is_done * SYSCALL_INSTRUCTION_BYTES : site->start);
	return true;
}
