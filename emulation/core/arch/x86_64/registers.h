#pragma once

#define SYSCALL_INSTRUCTION_BYTES 2

typedef uint16_t call_instruction;

static inline bool makes_call(call_instruction instruction)
{
	return instruction == 0x050f;
}

typedef struct user_regs_struct registers;

/* Negative outside a call. */
static inline int call_number_in(const registers *values)
{
	return (int)values->orig_rax;
}

static inline void call_arguments_in(const registers *values, uint64_t args[6])
{
	args[0] = values->rdi;
	args[1] = values->rsi;
	args[2] = values->rdx;
	args[3] = values->r10;
	args[4] = values->r8;
	args[5] = values->r9;
}

static inline long call_result_in(const registers *values)
{
	return (long)values->rax;
}

static inline uint64_t instruction_pointer_in(const registers *values)
{
	return values->rip;
}

static inline uint64_t stack_pointer_in(const registers *values)
{
	return values->rsp;
}

/* A number of -1 skips the call. */
static inline void put_call(registers *values, int number, const uint64_t args[6])
{
	values->orig_rax = (long)number;
	values->rdi = args[0];
	values->rsi = args[1];
	values->rdx = args[2];
	values->r10 = args[3];
	values->r8 = args[4];
	values->r9 = args[5];
}

static inline void put_call_result(registers *values, long result)
{
	values->rax = result;
}

static inline void put_instruction_pointer(registers *values, uint64_t address)
{
	values->rip = address;
}

static inline void put_no_call(registers *values)
{
	values->orig_rax = -1;
}

/* Has the task make the call that is in its registers once more, from the instruction. */
static inline void put_restart(registers *values)
{
	values->rax = values->orig_rax;
	values->rip -= SYSCALL_INSTRUCTION_BYTES;
	put_no_call(values);
}

/* Whether it has been put back to make its call again, by put_restart() or by the kernel. */
static inline bool is_rewound(const registers *values)
{
	return values->rcx == values->rip + SYSCALL_INSTRUCTION_BYTES;
}
