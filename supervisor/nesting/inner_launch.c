/* The process that becomes the child's init. It has the parent's filter and Landlock domain already. */
#include <linux/close_range.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "base/message.h"
#include "supervisor/launch/filter.h"
#include "supervisor/launch/launch.h"
#include "supervisor/nesting/inner.h"

static void require(long result, const char *step)
{
	if (result >= 0)
		return;
	report_errno(errno, "cannot start the sandbox: %s", step);
	_exit(EXIT_TRAPBOX_ERROR);
}

static _Noreturn void become_init(const struct inner *inner, const struct guest_stdio *stdio,
				  char **arguments)
{
	sigset_t all;
	sigfillset(&all);
	require(sigprocmask(SIG_SETMASK, &all, NULL), "sigprocmask");
	require(setsid(), "setsid");
	if (stdio->terminal >= 0)
		require(ioctl(stdio->fds[stdio->terminal], TIOCSCTTY, 0), "TIOCSCTTY");
	/* gVisor has no such switch. */
	if (inner->grant.forbids_huge_pages && prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) && errno != EINVAL)
		require(-1, "turning off huge pages");
	require(syscall(SYS_close_range, STDERR_FILENO + 1, INT_MAX, CLOSE_RANGE_CLOEXEC), "close_range");
	for (int fd = 0; fd < 3; fd++) {
		if (stdio->fds[fd] >= 0)
			require(dup2(stdio->fds[fd], fd), "dup2");
		else
			close(fd);
	}
	if (inner->grant.lacks_traps) {
		struct surroundings around = {0};
		inner_look_around(&around);
		/* Where there is no table, the parent's filter still traps each open. */
		const struct sock_fprog traps = filter_make_for_child((struct filter_kind){
			inner->grant.is_strict, inner->grant.is_proxied, true, around.traps_by_ptrace});
		if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &traps, FILTER_FOR_CHILD))
			_exit(errno);
	}
	syscall(SYS_execveat, inner->grant.loader, "", arguments, inner->command->environment,
		AT_ENTER_CHILD);
	/* The child has ended already, and its outcome says why. */
	_exit(errno == ESRCH ? 0 : errno);
}

pid_t inner_launch(const struct inner *inner, const struct guest_stdio *stdio)
{
	AUTO_FREE char **arguments = launch_init_arguments(inner->command);
	pid_t pid = or_errno(fork());
	if (pid == 0)
		become_init(inner, stdio, arguments);
	return pid < 0 ? report_errno(pid, "cannot start the sandbox: fork") : pid;
}
