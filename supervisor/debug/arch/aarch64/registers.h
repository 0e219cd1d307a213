#pragma once

/* The matrix of the largest processors has 64 KiB. */
#define MAX_REGISTER_SET_BYTES (65 << 10)
#define CODE_OF_STEP_OVER_CALL SI_USER
#define CODE_CACHE_IS_COHERENT false

static inline void put_call_number(registers *values, int number)
{
	values->number = number;
}

static inline void take_back_restart(registers *values)
{
	values->number = (int)values->user.regs[NUMBER_REGISTER];
	put_call_result(values, -ERESTARTNOINTR);
	put_instruction_pointer(values, values->user.pc + SYSCALL_INSTRUCTION_BYTES);
}

static inline void put_program_start(registers *values, uint64_t entry, uint64_t stack)
{
	*values = (registers){.user = {.sp = stack, .pc = entry}, .number = SYS_execve};
}
