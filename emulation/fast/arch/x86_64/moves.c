#include "emulation/fast/arch/x86_64/moves.h"

#define LONG_MOVE_BYTES 5
#define MAX_RUN_BYTES (MOVES_REACH - 4)
#define MOVES_OF_SURE_RUN 3

enum {
	XOR = 0x31,
	EXTEND = 0x63,
	STORE = 0x89,
	LOAD = 0x8b,
	LEA = 0x8d,
	MOV_TO_EAX = 0xb8, /* plus the register */
	STORE_CONSTANT = 0xc7,
};

struct move {
	size_t length; /* 0 if it is another instruction */
	bool sets_rax, clears_rax;
};

static bool is_rex(uint8_t byte)
{
	return (byte & 0xf0) == 0x40;
}

/* With the ModRM byte. 0 for one that counts from rip, or has no base. */
static size_t operand_length(const uint8_t *modrm)
{
	const unsigned mode = *modrm >> 6, has_index = mode != 3 && (*modrm & 7) == 4;
	if (mode == 0 && (modrm[has_index] & 7) == 5)
		return 0;
	return 1 + has_index + (mode == 1 ? 1 : mode == 2 ? 4 : 0);
}

/* It reads no further than the syscall instruction's own two bytes. */
static struct move decode(const uint8_t *code)
{
	const size_t prefix = is_rex(*code);
	const uint8_t rex = prefix ? *code : 0, opcode = code[prefix], *modrm = code + prefix + 1;
	if ((opcode & ~7) == MOV_TO_EAX && !(rex & 8))
		return (struct move){prefix + LONG_MOVE_BYTES, opcode == MOV_TO_EAX && !(rex & 1), false};
	const bool is_direct = *modrm >= 0xc0, names_rax = !(*modrm & 0x38) && !(rex & 4),
		   operand_is_rax = is_direct && !(*modrm & 7) && !(rex & 1);
	if (opcode == STORE_CONSTANT && (*modrm & 0xf8) == 0xc0)
		return (struct move){prefix + 6, operand_is_rax, false};
	const bool sets_operand = opcode == STORE || (opcode == XOR && is_direct);
	if ((!sets_operand && opcode != LOAD && opcode != EXTEND && (opcode != LEA || is_direct)) ||
	    !operand_length(modrm))
		return (struct move){0};
	return (struct move){prefix + 1 + operand_length(modrm), sets_operand ? operand_is_rax : names_rax,
			     opcode == XOR && operand_is_rax && names_rax};
}

struct run {
	unsigned count; /* 0 unless only moves lead to the syscall instruction */
	size_t last_length;
	bool sets_rax, clears_rax;
};

static struct run follow(const uint8_t *code, const uint8_t *syscall)
{
	struct run run = {0};
	for (struct move move; code < syscall && (move = decode(code)).length; code += move.length)
		run = (struct run){run.count + 1, move.length, run.sets_rax || move.sets_rax,
				   move.sets_rax ? move.clears_rax : run.clears_rax};
	return code == syscall ? run : (struct run){0};
}

/* After a prefix, or as the operands of `movl $N, -0x48(...)`, the same bytes would mean something else. */
static bool is_move_of_number(const uint8_t *code)
{
	return *code == MOV_TO_EAX && !code[3] && !code[4] && !is_rex(code[-1]) && code[-1] != 0x66 &&
	       !(code[-2] == STORE_CONSTANT && (code[-1] & 0xf8) == 0x40) &&
	       !(code[-3] == STORE_CONSTANT && code[-2] == 0x44);
}

/* A load from the stack, or a store to the first argument there. Neither can fault. */
static bool is_move_on_stack(const uint8_t *code)
{
	return (*code & 0xfb) == 0x48 && (code[2] & 0xc7) == 0x44 && code[3] == 0x24 &&
	       (code[1] == LOAD || (code[1] == STORE && code[4] == 8));
}

size_t find_long_move(const uint8_t *syscall, int *number)
{
	size_t on_stack = 0;
	*number = -1;
	for (size_t distance = LONG_MOVE_BYTES; distance <= MAX_RUN_BYTES; distance++) {
		const uint8_t *code = syscall - distance;
		const bool sets_number = is_move_of_number(code);
		if ((!sets_number && !is_move_on_stack(code)) || !follow(code, syscall).count)
			continue;
		const struct run rest = follow(code + LONG_MOVE_BYTES, syscall);
		if (sets_number && !rest.sets_rax) {
			*number = code[1] | code[2] << 8;
			return distance;
		}
		*number = rest.clears_rax ? 0 : *number;
		on_stack = on_stack ?: sets_number ? 0 : distance;
	}
	return on_stack;
}

size_t find_short_move(const uint8_t *syscall)
{
	for (size_t distance = MAX_RUN_BYTES; distance; distance--) {
		const struct run run = follow(syscall - distance, syscall);
		/* Between registers, so that it cannot fault. */
		if (run.count >= MOVES_OF_SURE_RUN)
			return run.last_length <= 3 && syscall[-1] >= 0xc0 &&
					       (syscall[-2] == STORE || syscall[-2] == XOR)
				       ? run.last_length
				       : 0;
	}
	return 0;
}
