#include "emulation/fast/arch/exit.h"

#define CARRY_FLAG 1

uint64_t frame_of_body(const registers *values)
{
	return values->r15;
}

uint64_t frame_at_edge(const registers *values)
{
	return values->r11;
}

bool has_taken_frame(const registers *values)
{
	return !(values->eflags & CARRY_FLAG);
}

int fd_about_to_be_closed(const registers *values)
{
	return (int)values->rdi;
}

void restore_from_frame(const struct task *task UNUSED, const struct fast_frame *frame, registers *values)
{
	put_call(values, -1, frame->args);
	values->rax = frame->number;
	values->rip = frame->site;
	values->rbx = frame->saved[0];
	values->rbp = frame->saved[1];
	values->r12 = frame->saved[2];
	values->r13 = frame->saved[3];
	values->r14 = frame->saved[4];
	values->r15 = frame->saved[5];
	values->rsp = frame->saved[6];
}

void leave_edge(const struct task *task UNUSED, bool is_at_entry UNUSED, registers *values)
{
	values->rip = values->rcx;
}
