#include "supervisor/launch/table_rules.h"

#include <sys/mman.h>

#include "emulation/core/arch/registers.h"
#include "emulation/core/table.h"
#include "emulation/fast/fast_path.h"
#include "supervisor/launch/bpf.h"

#define TABLE_HIGH ((uint32_t)(TABLE_ADDRESS >> 32))
#define LOW(index) (offsetof(struct seccomp_data, args) + (index) * sizeof(uint64_t))
#define HIGH(index) (LOW(index) + sizeof(uint32_t))
#define LOAD(offset) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)
#define IF(test, value, then, otherwise) BPF_JUMP(BPF_JMP | (test), value, then, otherwise)
#define LOAD_UNTAGGED(offset) \
	LOAD(offset), BPF_STMT(BPF_ALU | BPF_AND | BPF_K, (uint32_t)(~ADDRESS_TAG_BITS >> 32))
#define KEEP BPF_STMT(BPF_MISC | BPF_TAX, 0)
#define ADD_KEPT BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0)

/* Targets of a jump: the rule's own action, or the next rule. */
enum {
	ACT = 254,
	SKIP
};

/* So a length that is rounded up to any size of page reaches the table only if it did before. */
_Static_assert((uint32_t)TABLE_ADDRESS == 0, "the rules compare by halves");

static void add_rule(struct buffer *program, const struct sock_filter *steps, uint8_t count, uint32_t action)
{
	for (uint8_t i = 0; i < count; i++) {
		struct sock_filter step = steps[i];
		step.jt = step.jt < ACT ? step.jt : count - i - 1 + (step.jt == SKIP);
		step.jf = step.jf < ACT ? step.jf : count - i - 1 + (step.jf == SKIP);
		add(program, step);
	}
	add_return(program, action);
}

/* Refuses that call if the range in those arguments touches the table. With a `flag`, only if the fourth has
 * it. */
static void add_range_guard(struct buffer *program, int number, int start, int length, uint32_t flag)
{
	// clang-format off
	const struct sock_filter steps[] = {
		LOAD(offsetof(struct seccomp_data, nr)), IF(BPF_JEQ, number, 0, SKIP),
		LOAD_UNTAGGED(HIGH(start)), IF(BPF_JGT, TABLE_HIGH, SKIP, 0),
		LOAD(offsetof(struct seccomp_data, arch)), IF(BPF_JEQ, NATIVE_AUDIT_ARCH, 0, SKIP),
		LOAD(LOW(3)), IF(BPF_JSET, flag, 0, flag ? SKIP : 0),
		LOAD_UNTAGGED(HIGH(start)), IF(BPF_JEQ, TABLE_HIGH, 0, 2),
		LOAD(LOW(start)), IF(BPF_JGE, TABLE_BYTES, SKIP, ACT),
		/* It starts below. The upper halves alone may reach it, or they do with the carry. */
		KEEP, LOAD(HIGH(length)), IF(BPF_JGE, TABLE_HIGH, ACT, 0),
		ADD_KEPT, IF(BPF_JGE, TABLE_HIGH, ACT, 0), IF(BPF_JEQ, TABLE_HIGH - 1, 0, SKIP),
		LOAD(LOW(start)), KEEP, LOAD(LOW(length)), ADD_KEPT, IF(BPF_JGE | BPF_X, 0, SKIP, ACT),
	};
	// clang-format on
	add_rule(program, steps, ARRAY_SIZE(steps), SECCOMP_RET_ERRNO | EPERM);
}

void add_approved_opens(struct buffer *program)
{
	// clang-format off
	const struct sock_filter steps[] = {
		LOAD(offsetof(struct seccomp_data, nr)), IF(BPF_JEQ, SYS_openat2, 0, SKIP),
		LOAD(offsetof(struct seccomp_data, arch)), IF(BPF_JEQ, NATIVE_AUDIT_ARCH, 0, SKIP),
		LOAD(LOW(0)), IF(BPF_JEQ, UINT32_MAX, 0, SKIP),
		LOAD(HIGH(1)), IF(BPF_JEQ, TABLE_HIGH, 0, SKIP),
		LOAD(HIGH(2)), IF(BPF_JEQ, TABLE_HIGH, 0, SKIP),
		LOAD(HIGH(3)), IF(BPF_JEQ, 0, 0, SKIP),
		LOAD(LOW(3)), IF(BPF_JEQ, HOW_BYTES, 0, SKIP),
		LOAD(LOW(1)), IF(BPF_JSET, ~(TABLE_BYTES - SLOT_ALIGNMENT), SKIP, 0),
		LOAD(LOW(2)), IF(BPF_JEQ, HOW_TO_LOOK * SLOT_ALIGNMENT, ACT, 0),
		IF(BPF_JSET, ~((HOW_TO_LOOK - 1) * SLOT_ALIGNMENT), SKIP, 0),
		LOAD(LOW(1)), IF(BPF_JGE, FIRST_SLOT_TO_LOOK, SKIP, ACT),
	};
	// clang-format on
	add_rule(program, steps, ARRAY_SIZE(steps), SECCOMP_RET_ALLOW);
}

bool is_approved_open(const struct call *call)
{
	const uint64_t slot = call->args[1] - TABLE_ADDRESS, how = call->args[2] - TABLE_ADDRESS,
		       to_look = HOW_TO_LOOK * SLOT_ALIGNMENT;
	return call->number == SYS_openat2 && fast_path_of(sandbox_of(call)) &&
	       syscall_entry_with(sandbox_of(call)->replaced_calls, SYS_openat2)->passes_if_approved &&
	       arg_int(call, 0) == -1 && call->args[3] == HOW_BYTES && (slot | how) % SLOT_ALIGNMENT == 0 &&
	       how <= to_look && slot < (how == to_look ? TABLE_BYTES : FIRST_SLOT_TO_LOOK);
}

/* shmat traps, and its handler checks. brk cannot go below the loader, which is above the table. */
void add_table_guards(struct buffer *program)
{
	add_range_guard(program, SYS_mmap, 0, 1, MAP_FIXED);
	add_range_guard(program, SYS_munmap, 0, 1, 0);
	add_range_guard(program, SYS_mprotect, 0, 1, 0);
	add_range_guard(program, SYS_madvise, 0, 1, 0);
	add_range_guard(program, SYS_mremap, 0, 1, 0);
	add_range_guard(program, SYS_mremap, 4, 2, MREMAP_FIXED);
}
