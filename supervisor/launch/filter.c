#include "supervisor/launch/filter.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>

#include "emulation/core/arch/registers.h"
#include "emulation/core/table.h"
#include "emulation/fast/fast_path.h"
#include "emulation/measure/extra_traps.h"
#include "emulation/measure/stats.h"
#include "emulation/proxied/proxied.h"
#include "emulation/proxied/table.h"
#include "guest/protocol.h"
#include "supervisor/launch/bpf.h"
#include "supervisor/launch/table_rules.h"
#include "supervisor/trap/ptrace/delivery_socket.h"

extern const char direct_filter[], direct_filter_end[], proxied_filter[], proxied_filter_end[];
extern const char strict_direct_filter[], strict_direct_filter_end[], strict_proxied_filter[],
	strict_proxied_filter_end[];

static void add_trap(struct buffer *program, int number)
{
	add_load(program, offsetof(struct seccomp_data, nr));
	add_skip_unless(program, number, 3);
	add_load(program, offsetof(struct seccomp_data, arch));
	add_skip_unless(program, NATIVE_AUDIT_ARCH, 1);
	add(program, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF));
}

static void end_rule(struct buffer *program, int fd, int command, uint32_t action)
{
	add_skip_unless(program, fd, command < 0 ? 3 : 5);
	if (command >= 0) {
		add_load(program, offsetof(struct seccomp_data, args[1]));
		add_skip_unless(program, command, 3);
	}
	add_load(program, offsetof(struct seccomp_data, arch));
	add_skip_unless(program, NATIVE_AUDIT_ARCH, 1);
	add_return(program, action);
	add_load(program, offsetof(struct seccomp_data, nr));
}

/* Other calls get past without a look at their arguments, so that the kernel can still cache its verdict on
 * them. */
static void add_rule_for_output(struct buffer *program, int number, int command, uint32_t action)
{
	const uint8_t for_command = command == ANY_COMMAND ? 0 : 2;
	add_skip_unless(program, number, 7 + for_command);
	add_load(program, offsetof(struct seccomp_data, args[0]));
	add_jump(program, BPF_JEQ, STDOUT_FILENO, 1, 0);
	end_rule(program, STDERR_FILENO, command, action);
}

static void add_rule_for_reopened(struct buffer *program, int number, int command)
{
	const uint8_t for_command = command < 0 ? 0 : 2;
	add_skip_unless(program, number, 7 + for_command);
	add_load(program, offsetof(struct seccomp_data, args[0]));
	add(program, (struct sock_filter)BPF_STMT(BPF_ALU | BPF_AND | BPF_K, -REOPENED_FD_COUNT));
	end_rule(program, FIRST_REOPENED_FD, command, SECCOMP_RET_USER_NOTIF);
}

static void add_stream_call(struct buffer *program, int number, int command)
{
	if (command != IF_REOPENED)
		add_rule_for_output(program, number, command, SECCOMP_RET_USER_NOTIF);
	add_rule_for_reopened(program, number, command);
}

static void add_stream_calls(struct buffer *program)
{
	add_load(program, offsetof(struct seccomp_data, nr));
#define STREAM_CALL(name, command, handler) add_stream_call(program, SYS_##name, command);
#include "emulation/files/stream_calls.def"
#undef STREAM_CALL
}

/* With proxied I/O; see emulation/proxied/output.c. */
static void add_output_writes(struct buffer *program)
{
	add_load(program, offsetof(struct seccomp_data, nr));
	add_rule_for_output(program, SYS_write, ANY_COMMAND, SECCOMP_RET_ALLOW);
	add_rule_for_output(program, SYS_writev, ANY_COMMAND, SECCOMP_RET_ALLOW);
}

/* Not a notification: a signal cannot take a tracer's stop back, so every call goes on as it would have. */
static void trace_what_passes(const struct sock_fprog *program)
{
	for (struct sock_filter *each = program->filter; each < program->filter + program->len; each++)
		if (each->code == (BPF_RET | BPF_K) && each->k == SECCOMP_RET_ALLOW)
			each->k = SECCOMP_RET_TRACE | TRACE_DATA_OF_STATS;
}

/* What the build made of the table, after the one rule that lets a call pass by its memory. */
static void add_calls(struct buffer *program, struct filter_kind kind)
{
	static const char *const built[2][2][2] = {
		{{direct_filter, direct_filter_end}, {proxied_filter, proxied_filter_end}},
		{{strict_direct_filter, strict_direct_filter_end},
		 {strict_proxied_filter, strict_proxied_filter_end}},
	};
	const char *const *bounds = built[kind.is_strict][kind.is_proxied];
	if (kind.has_table &&
	    syscall_entry_with(replaced_calls_for(kind.is_strict, kind.is_proxied), SYS_openat2)
		    ->passes_if_approved)
		add_approved_opens(program);
	buffer_add(program, bounds[0], (uintptr_t)bounds[1] - (uintptr_t)bounds[0]);
}

struct sock_fprog filter_make_of_kind(struct filter_kind kind, const bool also_trapped[SYSCALL_LIMIT])
{
	struct buffer bytes = {0};
	if (kind.has_table)
		add_table_guards(&bytes);
	for (int number = 0; number < SYSCALL_LIMIT; number++)
		if (also_trapped[number])
			add_trap(&bytes, number);
	if (kind.is_proxied && !kind.traps_by_ptrace)
		add_output_writes(&bytes);
	add_stream_calls(&bytes);
	add_calls(&bytes, kind);
	return (struct sock_fprog){bytes.length / sizeof(struct sock_filter), (void *)bytes.data};
}

struct sock_fprog filter_make(const struct sandbox *sandbox)
{
	const struct filter_kind kind = {sandbox->is_strict, proxied_io_of(sandbox), fast_path_of(sandbox),
					 sandbox->traps_by_ptrace};
	const struct sock_fprog program = filter_make_of_kind(kind, own_extra_traps(sandbox)->by_number);
	if (stats_of(sandbox))
		trace_what_passes(&program);
	return program;
}

struct sock_fprog filter_make_for_child(struct filter_kind kind)
{
	struct buffer bytes = {0};
	if (kind.is_proxied && !kind.traps_by_ptrace)
		add_output_writes(&bytes);
	add_calls(&bytes, kind);
	struct sock_fprog program = {bytes.length / sizeof(struct sock_filter), (void *)bytes.data};
	for (struct sock_filter *each = program.filter; each < program.filter + program.len; each++)
		if (each->code == (BPF_RET | BPF_K) && each->k == SECCOMP_RET_USER_NOTIF)
			each->k = SECCOMP_RET_TRACE;
	return program;
}

/* Traces that call if the argument may be the delivery socket, or whatever its arguments are if `index` is
 * -1. */
static void add_guard(struct buffer *program, int number, int index, int delivery)
{
	add_load(program, offsetof(struct seccomp_data, nr));
	add_skip_unless(program, number, index < 0 ? 3 : 7);
	if (index >= 0) {
		add_load(program, offsetof(struct seccomp_data, args) + index * sizeof(uint64_t));
		add(program, (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, delivery, 0, 5));
		add(program,
		    (struct sock_filter)BPF_STMT(BPF_ALU | BPF_AND | BPF_K, DELIVERY_SOCKET_STRIDE - 1));
		add_skip_unless(program, delivery % DELIVERY_SOCKET_STRIDE, 3);
	}
	add_load(program, offsetof(struct seccomp_data, arch));
	add_skip_unless(program, NATIVE_AUDIT_ARCH, 1);
	add_return(program, SECCOMP_RET_TRACE);
}

static void add_delivery_socket_guard(struct buffer *program, int delivery)
{
	static const int users[] = {SYS_close, SYS_dup2, SYS_dup3, SYS_fcntl, SYS_ioctl};
	for (size_t i = 0; i < ARRAY_SIZE(users); i++)
		add_guard(program, users[i], 0, delivery);
	add_guard(program, SYS_dup2, 1, delivery);
	add_guard(program, SYS_dup3, 1, delivery);
	add_guard(program, SYS_close_range, -1, delivery);
}

/* A call that is not in the table fails here, since an errno outranks whatever an outer filter says. */
static void add_trace_if_known(struct buffer *program)
{
	add_load(program, offsetof(struct seccomp_data, nr));
	bool is_known = syscall_entry(0)->name;
	for (int number = 1; number <= SYSCALL_LIMIT; number++) {
		if (is_known == (syscall_entry(number)->name != NULL))
			continue;
		add(program, (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, number, 1, 0));
		add_return(program, is_known ? SECCOMP_RET_TRACE : SECCOMP_RET_ERRNO | ENOSYS);
		is_known = !is_known;
	}
	add_return(program, SECCOMP_RET_ERRNO | ENOSYS);
}

void filter_trap_by_ptrace(struct sock_fprog *program, int delivery_socket_number)
{
	struct buffer bytes = {0};
	if (delivery_socket_number >= 0)
		add_delivery_socket_guard(&bytes, delivery_socket_number);
	for (unsigned i = 0; i < program->len; i++) {
		const struct sock_filter *each = &program->filter[i];
		bool notifies = each->code == (BPF_RET | BPF_K) && each->k == SECCOMP_RET_USER_NOTIF;
		add(&bytes,
		    notifies ? (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, program->len - i - 1) : *each);
	}
	add_trace_if_known(&bytes);
	free(program->filter);
	*program = (struct sock_fprog){bytes.length / sizeof(struct sock_filter), (void *)bytes.data};
}
