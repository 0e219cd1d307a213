/*
 * Makes one of the supervisor's calls go wrong. A site is a place in the code together with the depth of the
 * stack there, so a shared helper is a site for each of its callers. Sites are numbered as they are first
 * reached, and TRAPBOX_FAULT is a mode and a number:
 *
 *   once:N     the call at that site fails
 *   lasting:N  so does every later one at that site or, if descriptors or the disk ran out, that needs them
 *   kill:N     the guest that was last dealt with is killed just before the call
 *   after:NAME every call of that function fails, once a guest has made the call getpriority(77)
 *
 * It tells on stderr what it did, how many sites there were, and how many descriptors were left open.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/faults/other_kernels.h"

#define MAX_SITES (1 << 16)
#define MAX_DESCRIPTORS 4096
#define GO_AHEAD 77

enum resource {
	OTHER,
	DESCRIPTORS,
	DISK,
	NOTHING
};

static struct {
	enum {
		OFF,
		ONCE,
		LASTING,
		KILL,
		AFTER
	} mode;
	long target, site_count;
	const char *function;
	bool has_go_ahead;
	uintptr_t stack_top;
	uint64_t sites[MAX_SITES], failed_site;
	enum resource exhausted;
	pid_t guest;
} plan;

extern const char __executable_start[];

/* Every wrapped function takes and gives only integers and pointers, so one signature fits all. */
#define PARAMETERS long a, long b, long c, long d, long e, long f
#define ARGUMENTS a, b, c, d, e, f
#define WRAPPER(name)                   \
	long __real_##name(PARAMETERS); \
	long __wrap_##name(PARAMETERS)
#define GOES_WRONG(name, resource, error) \
	goes_wrong(name, resource, error, __builtin_return_address(0), __builtin_frame_address(0))

long __real_write(PARAMETERS);

static void tell(const char *what, long number)
{
	char line[128];
	int length = snprintf(line, sizeof(line), "\nfault: %s %#lx\n", what, number);
	__real_write(STDERR_FILENO, (long)line, length, 0, 0, 0);
}

static bool is_new(uint64_t site)
{
	size_t slot = site * 0x9e3779b97f4a7c15 >> 48;
	while (plan.sites[slot] && plan.sites[slot] != site)
		slot = (slot + 1) % MAX_SITES;
	if (plan.sites[slot] || plan.site_count == MAX_SITES - 1)
		return false;
	plan.sites[slot] = site;
	return true;
}

/* Only a tracee can be waited for, and its id is ours until we reap it. */
static void kill_guest(void)
{
	siginfo_t info = {0};
	const int flags = WEXITED | WNOHANG | WNOWAIT | __WALL;
	if (plan.guest <= 0 || waitid(P_PID, plan.guest, &info, flags) || kill(plan.guest, SIGKILL))
		return;
	for (int turn = 0;
	     turn < 100 && !waitid(P_PID, plan.guest, &info, flags) && info.si_code != CLD_KILLED; turn++)
		usleep(200);
}

static bool goes_wrong(const char *name, enum resource resource, int error, const char *from,
		       const void *frame)
{
	const uint64_t depth = plan.stack_top - (uintptr_t)frame, offset = from - __executable_start;
	if (strncmp(name, "process_vm_", strlen("process_vm_")) == 0 && kernel_refuses_memory()) {
		errno = EPERM;
		return true;
	}
	/* Such a kernel is also too old for the flag that tells of the fix. */
	if (strcmp(name, "pwritev2") == 0 && kernel_is("drops-replies")) {
		errno = EOPNOTSUPP;
		return true;
	}
	/* A helper that shares our memory has a stack of its own. */
	if (plan.mode == OFF || depth >> 23 || (resource == NOTHING && plan.mode != KILL))
		return false;
	const uint64_t site = depth << 32 ^ offset;
	bool fails = site == plan.failed_site || (resource != OTHER && resource == plan.exhausted) ||
		     (plan.has_go_ahead && strcmp(name, plan.function) == 0);
	if (is_new(site) && ++plan.site_count == plan.target) {
		/* Init is under its filter by then, and nobody would answer the write. */
		if (strcmp(name, "launch") != 0)
			tell(name, (long)offset);
		fails = plan.mode != KILL;
		if (plan.mode == KILL)
			kill_guest();
		if (plan.mode == LASTING) {
			plan.failed_site = site;
			plan.exhausted = resource;
		}
	}
	if (fails)
		errno = error;
	return fails;
}

/* With no way to say what went wrong, every ending would look unexplained. */
static bool is_message(const char *name, long first_argument)
{
	return (int)first_argument == STDERR_FILENO && strcmp(name, "write") == 0;
}

#define ALLOCATES(name)                                                                                      \
	WRAPPER(name)                                                                                        \
	{                                                                                                    \
		return plan.mode != KILL && GOES_WRONG(#name, OTHER, ENOMEM) ? 0 : __real_##name(ARGUMENTS); \
	}
#define FAILS(name, resource, error)                                               \
	WRAPPER(name)                                                              \
	{                                                                          \
		return !is_message(#name, a) && GOES_WRONG(#name, resource, error) \
			       ? -1                                                \
			       : __real_##name(ARGUMENTS);                         \
	}
#define WATCHED(name)                            \
	WRAPPER(name)                            \
	{                                        \
		plan.guest = (pid_t)b;           \
		GOES_WRONG(#name, NOTHING, 0);   \
		return __real_##name(ARGUMENTS); \
	}
#include "calls.def"

WRAPPER(fcntl)
{
	const bool duplicates = (int)b == F_DUPFD || (int)b == F_DUPFD_CLOEXEC;
	const bool allocates = (int)b == F_SETPIPE_SZ || (int)b == F_OFD_SETLK || (int)b == F_SETLK;
	if ((duplicates && GOES_WRONG("fcntl", DESCRIPTORS, EMFILE)) ||
	    (allocates && GOES_WRONG("fcntl", OTHER, ENOMEM)))
		return -1;
	return __real_fcntl(ARGUMENTS);
}

WRAPPER(ioctl)
{
	if (GOES_WRONG("ioctl", (unsigned)b == SECCOMP_IOCTL_NOTIF_ADDFD ? OTHER : NOTHING, ENOMEM))
		return -1;
	kernel_before_ioctl(b, (void *)c);
	long result = __real_ioctl(ARGUMENTS);
	if ((int)result == 0)
		kernel_after_ioctl(b, (void *)c);
	if ((unsigned)b == SECCOMP_IOCTL_NOTIF_RECV && (int)result == 0) {
		const struct seccomp_notif *call = (void *)c;
		plan.guest = (pid_t)call->pid;
		plan.has_go_ahead |= plan.mode == AFTER && call->data.nr == SYS_getpriority &&
				     call->data.args[0] == GO_AHEAD;
	}
	return result;
}

/* A seventh argument would be on the stack. Only the launch has one. */
long __real_syscall(PARAMETERS, long g);
long __wrap_syscall(PARAMETERS, long g)
{
	const char *name = a == SYS_execveat ? "launch" : "syscall";
	const bool opens = a == SYS_openat2 || a == SYS_pidfd_open || (a == SYS_landlock_create_ruleset && b);
	const bool allocates = a == SYS_clone || a == SYS_seccomp || a == SYS_landlock_add_rule ||
			       a == SYS_landlock_restrict_self || a == SYS_io_uring_register ||
			       a == SYS_execveat;
	if ((opens && GOES_WRONG(name, DESCRIPTORS, EMFILE)) ||
	    (allocates && GOES_WRONG(name, OTHER, ENOMEM)))
		return -1;
	const long result = __real_syscall(ARGUMENTS, g);
	return a == SYS_landlock_create_ruleset && !b && result > 0 && kernel_is("landlock-1") ? 1 : result;
}

WRAPPER(io_uring_submit)
{
	return GOES_WRONG("io_uring_submit", OTHER, EAGAIN) ? -EAGAIN : __real_io_uring_submit(ARGUMENTS);
}

static long count_descriptors(void)
{
	long count = 0;
	for (int fd = 0; fd < MAX_DESCRIPTORS; fd++)
		count += (int)__real_fcntl(fd, F_GETFD, 0, 0, 0, 0) >= 0;
	return count;
}

int __real_main(int argc, char **argv);
int __wrap_main(int argc, char **argv)
{
	static const char *const modes[] = {
		[ONCE] = "once:", [LASTING] = "lasting:", [KILL] = "kill:", [AFTER] = "after:"};
	const char *wish = getenv("TRAPBOX_FAULT") ?: "";
	const long inherited = count_descriptors();
	plan.stack_top = (uintptr_t)__builtin_frame_address(0);
	for (int mode = ONCE; mode <= AFTER; mode++) {
		if (strncmp(wish, modes[mode], strlen(modes[mode])) != 0)
			continue;
		plan.function = wish + strlen(modes[mode]);
		plan.target = strtol(plan.function, NULL, 10);
		plan.mode = mode;
	}
	int status = __real_main(argc, argv);
	plan.mode = OFF;
	tell("sites", plan.site_count);
	tell("leaked", count_descriptors() - inherited);
	return status;
}
