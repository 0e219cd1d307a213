/* What the table of system calls may let through to the host kernel. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include <sys/socket.h>

#include "emulation/core/call.h"
#include "emulation/core/table.h"
#include "emulation/proxied/table.h"
#include "guest/channel.h"
#include "supervisor/launch/filter.h"

#define MOST_CALLS 95
#define MOST_CALLS_AT_STRICT 70

/* These lists go by the kernel's signatures, and include calls that the table does not know. */
// clang-format off
static const char take_a_path[] =
	"access acct bpf chdir chmod chown chroot creat execve execveat faccessat faccessat2 fanotify_mark "
	"fchmodat fchmodat2 fchownat file_getattr file_setattr fsconfig fspick futimesat getxattr getxattrat "
	"inotify_add_watch lchown lgetxattr link linkat listxattr listxattrat llistxattr lremovexattr lsetxattr "
	"lstat mkdir mkdirat mknod mknodat mount mount_setattr move_mount mq_open mq_unlink name_to_handle_at "
	"newfstatat open open_by_handle_at open_tree open_tree_attr openat openat2 pivot_root quotactl readlink "
	"readlinkat removexattr removexattrat rename renameat renameat2 rmdir setxattr setxattrat stat statfs "
	"statx swapoff swapon symlink symlinkat truncate umount2 unlink unlinkat uselib utime utimensat utimes";
static const char take_an_address_from_memory[] = "bind connect sendmmsg sendmsg io_uring_enter";
static const char have_room_for_an_address[] =
	"accept accept4 getpeername getsockname recvfrom recvmmsg recvmsg sendto";
/* In a register, in memory, in a clock's id or by a pidfd. */
static const char can_name_a_process[] =
	"capget capset clock_adjtime clock_getres clock_gettime clock_nanosleep clock_settime fcntl futex "
	"get_robust_list getpgid getpriority getsid ioctl ioprio_get ioprio_set kcmp kill migrate_pages "
	"move_pages perf_event_open pidfd_getfd pidfd_open pidfd_send_signal prctl prlimit64 process_madvise "
	"process_mrelease process_vm_readv process_vm_writev ptrace rt_sigqueueinfo rt_tgsigqueueinfo "
	"sched_getaffinity sched_getattr sched_getparam sched_getscheduler sched_rr_get_interval "
	"sched_setaffinity sched_setattr sched_setparam sched_setscheduler setns setpgid setpriority tgkill "
	"timer_create tkill wait4 waitid";
// clang-format on

static bool is_in(const char *list, const char *name)
{
	AUTO_FREE char *words = xprintf(" %s ", list), *word = xprintf(" %s ", name);
	return strstr(words, word);
}

static bool can_pass(const struct syscall_entry *entry)
{
	return entry->treatment == TREAT_PASS || entry->pass_rules;
}

/* What is wrong with a line, or NULL. */
static const char *fault_of(const struct syscall_entry *entry)
{
	if (!can_pass(entry))
		return NULL;
	if (is_in(take_a_path, entry->name) || is_in(take_an_address_from_memory, entry->name))
		return "takes a path or an address, and so may never pass";
	if (is_in(have_room_for_an_address, entry->name) && entry->treatment == TREAT_PASS)
		return "may pass only with certain registers";
	bool needs_reason =
		is_in(have_room_for_an_address, entry->name) || is_in(can_name_a_process, entry->name);
	return needs_reason && !strstr(entry->note, "Safe: ") ? "needs \"Safe: \" and a reason in its note"
							      : NULL;
}

static void each_call_that_passes_is_justified(void **state UNUSED)
{
	for (int number = 0; number < SYSCALL_LIMIT; number++) {
		const struct syscall_entry *entries[] = {syscall_entry(number),
							 syscall_entry_with(strict_calls, number)};
		for (size_t i = 0; i < ARRAY_SIZE(entries); i++)
			if (fault_of(entries[i]))
				fail_msg("%s %s", entries[i]->name, fault_of(entries[i]));
	}
}

static void faulty_lines_are_found(void **state UNUSED)
{
	assert_non_null(fault_of(&(struct syscall_entry){"stat", TREAT_PASS, .note = "Safe: it only looks"}));
	assert_non_null(fault_of(&(struct syscall_entry){"sendto", TREAT_PASS, .note = "Safe: connected"}));
	assert_non_null(fault_of(&(struct syscall_entry){"kill", TREAT_PASS, .note = "For shells"}));
	assert_null(fault_of(&(struct syscall_entry){"kill", TREAT_TRAP, .note = ""}));
}

static void an_address_in_a_register_always_traps(void **state UNUSED)
{
	static const int calls[] = {SYS_sendto, SYS_recvfrom};
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		assert_int_equal(syscall_treatment(NULL, calls[i], (uint64_t[6]){0}), TREAT_PASS);
		for (int bit = 0; bit < 64; bit++)
			assert_int_equal(syscall_treatment(NULL, calls[i], (uint64_t[6]){[4] = 1ULL << bit}),
					 TREAT_TRAP);
	}
}

static void the_channels_rule_passes_no_other_flag(void **state UNUSED)
{
	for (int bit = 0; bit < 32; bit++) {
		const unsigned flag = 1U << bit;
		const uint64_t args[6] = {CHANNEL_FD, 0, MSG_DONTWAIT | flag, CHANNEL_MARK};
		assert_int_equal(syscall_treatment(NULL, SYS_recvmsg, args),
				 flag & (MSG_DONTWAIT | MSG_CMSG_CLOEXEC) ? TREAT_PASS : TREAT_TRAP);
	}
}

static void just_the_marked_calls_can_be_absent(void **state UNUSED)
{
	const bool has_older_forms = SYS_open < SYSCALL_LIMIT;
	for (int number = 0; number < ROW_LIMIT; number++)
		if (usual_calls[number].name &&
		    (number >= SYSCALL_LIMIT) != (usual_calls[number].is_x86_only && !has_older_forms))
			fail_msg("%s is marked wrongly", usual_calls[number].name);
}

static int syscalls_reaching_kernel(const struct syscall_entry *replaced)
{
	int count = 0;
	for (int number = 0; number < SYSCALL_LIMIT; number++)
		count += syscall_reaches_kernel(syscall_entry_with(replaced, number));
	return count;
}

static void few_calls_reach_the_kernel(void **state UNUSED)
{
	assert_in_range(syscalls_reaching_kernel(NULL), 1, MOST_CALLS);
	assert_in_range(syscalls_reaching_kernel(strict_proxied_calls), 1, MOST_CALLS_AT_STRICT);
}

static void strict_and_proxied_io_only_take_away(void **state UNUSED)
{
	const struct syscall_entry *const steps[][2] = {{NULL, strict_calls},
							{NULL, proxied_calls},
							{strict_calls, strict_proxied_calls},
							{proxied_calls, strict_proxied_calls}};
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		for (int number = 0; number < SYSCALL_LIMIT; number++) {
			const struct syscall_entry *wide = syscall_entry_with(steps[i][0], number),
						   *narrow = syscall_entry_with(steps[i][1], number);
			if (can_pass(narrow) > can_pass(wide) ||
			    syscall_reaches_kernel(narrow) > syscall_reaches_kernel(wide))
				fail_msg("step %zu lets %s through", i, narrow->name);
		}
}

/* Follows both ways wherever the filter tests anything but the call's number. */
static bool can_allow(const struct sock_fprog *program, uint32_t number)
{
	enum {
		WITH_NUMBER = 1,
		WITH_OTHER = 2
	};
	AUTO_FREE uint8_t *reached = memset(xalloc(program->len + 1), 0, program->len + 1);
	reached[0] = WITH_OTHER;
	for (unsigned at = 0; at < program->len; at++) {
		const struct sock_filter step = program->filter[at];
		uint8_t *next = &reached[at + 1];
		if (!reached[at])
			continue;
		if (BPF_CLASS(step.code) == BPF_RET) {
			if (step.k == SECCOMP_RET_ALLOW || BPF_RVAL(step.code) != BPF_K)
				return true;
		} else if (BPF_CLASS(step.code) != BPF_JMP) {
			const bool loads_number = step.code == (BPF_LD | BPF_W | BPF_ABS) &&
						  step.k == offsetof(struct seccomp_data, nr);
			*next |= loads_number ? WITH_NUMBER : WITH_OTHER;
		} else if (BPF_OP(step.code) == BPF_JA) {
			next[step.k] |= reached[at];
		} else {
			const bool holds = BPF_OP(step.code) == BPF_JEQ   ? number == step.k
					   : BPF_OP(step.code) == BPF_JGT ? number > step.k
					   : BPF_OP(step.code) == BPF_JGE ? number >= step.k
									  : number & step.k;
			next[holds ? step.jt : step.jf] |= reached[at];
			next[holds ? step.jf : step.jt] |=
				BPF_SRC(step.code) == BPF_X ? reached[at] : reached[at] & WITH_OTHER;
		}
	}
	return false;
}

static void the_whole_filter_passes_just_what_is_counted(void **state UNUSED)
{
	static const bool none[SYSCALL_LIMIT];
	for (int bits = 0; bits < 16; bits++) {
		const struct filter_kind kind = {bits & 1, bits & 2, bits & 4, bits & 8};
		struct sock_fprog program = filter_make_of_kind(kind, none);
		if (kind.traps_by_ptrace)
			filter_trap_by_ptrace(&program, -1);
		for (int number = 0; number < 2 * SYSCALL_LIMIT; number++) {
			const struct syscall_entry *entry = syscall_entry_with(
				replaced_calls_for(kind.is_strict, kind.is_proxied), number);
			if (can_allow(&program, number) ? !syscall_reaches_kernel(entry) : can_pass(entry))
				fail_msg("filter %d and the table disagree about call %d", bits, number);
		}
		free(program.filter);
	}
}

static struct verdict delivered;

static void deliver(const struct call *call UNUSED, struct verdict verdict)
{
	delivered = verdict;
}

static void no_other_call_can_be_continued(void **state UNUSED)
{
	static struct sandbox sandbox = {.replaced_calls = strict_proxied_calls};
	static struct task task = {.sandbox = &sandbox};
	int continued = 0;
	for (int number = 0; number < SYSCALL_LIMIT; number++) {
		call_answer(
			&(struct call){&task, number, .transport = &(struct transport){.answer = deliver}},
			reply_continue());
		continued += delivered.kind == VERDICT_CONTINUE;
		if (!syscall_reaches_kernel(syscall_entry_with(strict_proxied_calls, number)))
			assert_true(delivered.kind == VERDICT_RESULT && delivered.value < 0);
	}
	assert_in_range(continued, MOST_CALLS_AT_STRICT / 2, MOST_CALLS_AT_STRICT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_call_that_passes_is_justified),
		cmocka_unit_test(faulty_lines_are_found),
		cmocka_unit_test(an_address_in_a_register_always_traps),
		cmocka_unit_test(the_channels_rule_passes_no_other_flag),
		cmocka_unit_test(just_the_marked_calls_can_be_absent),
		cmocka_unit_test(few_calls_reach_the_kernel),
		cmocka_unit_test(strict_and_proxied_io_only_take_away),
		cmocka_unit_test(the_whole_filter_passes_just_what_is_counted),
		cmocka_unit_test(no_other_call_can_be_continued),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
