#include "supervisor/filter.h"

#include <linux/seccomp.h>

#include "emulation/table.h"
#include "supervisor/arch/registers.h"

extern const char direct_filter[], direct_filter_end[], proxied_filter[], proxied_filter_end[];

static void add(struct buffer *program, struct sock_filter instruction)
{
	buffer_add(program, &instruction, sizeof(instruction));
}

static void add_load(struct buffer *program, uint32_t offset)
{
	add(program, (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset));
}

static void add_skip_unless(struct buffer *program, uint32_t value, uint8_t instructions)
{
	add(program, (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, instructions));
}

static void add_trap(struct buffer *program, int number)
{
	add_load(program, offsetof(struct seccomp_data, nr));
	add_skip_unless(program, number, 3);
	add_load(program, offsetof(struct seccomp_data, arch));
	add_skip_unless(program, NATIVE_AUDIT_ARCH, 1);
	add(program, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF));
}

/* Not a notification: a signal cannot take a tracer's stop back, so every call goes on as it would have. */
static void trace_what_passes(const struct sock_fprog *program)
{
	for (struct sock_filter *each = program->filter; each < program->filter + program->len; each++)
		if (each->code == (BPF_RET | BPF_K) && each->k == SECCOMP_RET_ALLOW)
			each->k = SECCOMP_RET_TRACE | TRACE_DATA_OF_STATS;
}

struct sock_fprog filter_make(const struct sandbox *sandbox)
{
	struct buffer bytes = {0};
	for (int number = 0; sandbox->extra_traps && number < SYSCALL_LIMIT; number++)
		if (sandbox->extra_traps[number])
			add_trap(&bytes, number);
	const char *start = sandbox->proxy ? proxied_filter : direct_filter;
	const char *end = sandbox->proxy ? proxied_filter_end : direct_filter_end;
	buffer_add(&bytes, start, (uintptr_t)end - (uintptr_t)start);
	struct sock_fprog program = {bytes.length / sizeof(struct sock_filter), (void *)bytes.data};
	if (sandbox->stats)
		trace_what_passes(&program);
	return program;
}
