/* What the table of system calls may let through to the host kernel unseen. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include <sys/socket.h>

#include "emulation/core/table.h"
#include "emulation/proxied/table.h"
#include "guest/channel.h"

#define MAX_PASSING_CALLS 130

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
		const struct syscall_entry *entry = syscall_entry(number);
		if (fault_of(entry))
			fail_msg("%s %s", entry->name, fault_of(entry));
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

static void few_calls_can_pass_and_proxied_io_adds_none(void **state UNUSED)
{
	int count = 0;
	for (int number = 0; number < SYSCALL_LIMIT; number++) {
		count += can_pass(syscall_entry(number));
		assert_true(can_pass(syscall_entry(number)) ||
			    !can_pass(syscall_entry_with(proxied_calls, number)));
	}
	assert_in_range(count, 1, MAX_PASSING_CALLS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_call_that_passes_is_justified),
		cmocka_unit_test(faulty_lines_are_found),
		cmocka_unit_test(an_address_in_a_register_always_traps),
		cmocka_unit_test(the_channels_rule_passes_no_other_flag),
		cmocka_unit_test(few_calls_can_pass_and_proxied_io_adds_none),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
