/* The kernel shows less than this. supervisor/trap/arch/aarch64/ finds out the rest. */
#pragma once

#define SYSCALL_INSTRUCTION_BYTES 4
#define NUMBER_REGISTER 8
/* Set for one instruction after an indirect branch, which must then be one that BTI lets it land on. */
#define BRANCH_TYPE_BITS 0xc00ULL

typedef uint32_t call_instruction;

/* An svc, whatever its immediate. */
static inline bool makes_call(call_instruction instruction)
{
	return (instruction & 0xffe0001f) == 0xd4000001;
}

typedef struct {
	struct user_regs_struct user; /* in a call, x0 is its result */
	uint64_t first_argument;
	int32_t number;
	uint16_t is_rewound;
	uint16_t has_guessed_code; /* the kernel knows better how the call restarts */
} registers;

static inline int call_number_in(const registers *values)
{
	return values->number;
}

static inline void call_arguments_in(const registers *values, uint64_t args[6])
{
	args[0] = values->first_argument;
	for (int i = 1; i < 6; i++)
		args[i] = values->user.regs[i];
}

static inline long call_result_in(const registers *values)
{
	return (long)values->user.regs[0];
}

static inline uint64_t instruction_pointer_in(const registers *values)
{
	return values->user.pc;
}

static inline uint64_t stack_pointer_in(const registers *values)
{
	return values->user.sp;
}

static inline void put_call(registers *values, int number, const uint64_t args[6])
{
	values->number = number;
	values->first_argument = args[0];
	for (int i = 1; i < 6; i++)
		values->user.regs[i] = args[i];
}

static inline void put_call_result(registers *values, long result)
{
	values->has_guessed_code = false;
	values->user.regs[0] = result;
}

static inline void put_instruction_pointer(registers *values, uint64_t address)
{
	values->user.pc = address;
	values->user.pstate &= ~BRANCH_TYPE_BITS;
	values->is_rewound = false;
}

static inline void put_no_call(registers *values)
{
	values->number = -1;
	values->has_guessed_code = false;
}

static inline void put_restart(registers *values)
{
	values->user.regs[0] = values->first_argument;
	values->user.regs[NUMBER_REGISTER] = values->number;
	values->user.pc -= SYSCALL_INSTRUCTION_BYTES;
	values->is_rewound = true;
	put_no_call(values);
}

static inline bool is_rewound(const registers *values)
{
	return values->is_rewound;
}
