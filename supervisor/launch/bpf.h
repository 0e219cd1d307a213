/* Putting a seccomp filter together at run time. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include "base/buffer.h"

static inline void add(struct buffer *program, struct sock_filter instruction)
{
	buffer_add(program, &instruction, sizeof(instruction));
}

static inline void add_load(struct buffer *program, uint32_t offset)
{
	add(program, (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset));
}

static inline void add_skip_unless(struct buffer *program, uint32_t value, uint8_t instructions)
{
	add(program, (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, instructions));
}

static inline void add_return(struct buffer *program, uint32_t action)
{
	add(program, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action));
}

static inline void add_jump(struct buffer *program, uint16_t test, uint32_t value, uint8_t if_true,
			    uint8_t if_false)
{
	add(program, (struct sock_filter)BPF_JUMP(BPF_JMP | test | BPF_K, value, if_true, if_false));
}
