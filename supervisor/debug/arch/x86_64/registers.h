#pragma once

#define INTERRUPTS_FLAG 0x200
/* The extended state of the largest processors has 11 KiB. */
#define MAX_REGISTER_SET_BYTES (16 << 10)
#define CODE_OF_STEP_OVER_CALL TRAP_BRKPT
/* Whether the processor sees a change to code however it is written. */
#define CODE_CACHE_IS_COHERENT true

static inline void put_call_number(registers *values, int number)
{
	values->orig_rax = (long)number;
}

/* The opposite of put_restart(). The kernel does that again, on its way past signals. */
static inline void take_back_restart(registers *values)
{
	values->orig_rax = values->rax;
	values->rax = -ERESTARTNOINTR;
	values->rip += SYSCALL_INSTRUCTION_BYTES;
}

/* As execve leaves them. */
static inline void put_program_start(registers *values, uint64_t entry, uint64_t stack)
{
	*values = (registers){.orig_rax = SYS_execve,
			      .rip = entry,
			      .rsp = stack,
			      .eflags = INTERRUPTS_FLAG,
			      .cs = values->cs,
			      .ss = values->ss};
}
