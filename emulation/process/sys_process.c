/* Process groups, pidfds, and the calls by which a process sets itself up. */
#include <sched.h>
#include <sys/prctl.h>

#include "emulation/core/handlers.h"
#include "emulation/core/sandbox.h"
#include "emulation/core/table.h"
#include "emulation/process/credentials.h"

static bool is_guest(const struct call *call, pid_t pid)
{
	return task_find(sandbox_of(call), pid) || process_find(sandbox_of(call), pid);
}

struct verdict sys_setpgid(struct call *call)
{
	if (arg_int(call, 1) < 0 || !is_guest(call, arg_int(call, 0)))
		return reply_error(arg_int(call, 1) < 0 ? -EINVAL : -ESRCH);
	/* The kernel accepts only the caller and its children, and only a group in their session. */
	return reply_continue_at_once();
}

struct verdict sys_setsid(struct call *call)
{
	CALL_HOOKS(process_new_session, call->task->process);
	/* It has no arguments. */
	return reply_continue_at_once();
}

/* Checked afterwards, since a zombie's pid may be freed at any moment. */
static struct verdict reply_if_guest(const struct call *call, long result)
{
	return reply_result(result >= 0 && is_guest(call, arg_int(call, 0)) ? result : -ESRCH);
}

struct verdict sys_getpgid(struct call *call)
{
	return reply_if_guest(call, getpgid(arg_int(call, 0)));
}

struct verdict sys_getsid(struct call *call)
{
	return reply_if_guest(call, getsid(arg_int(call, 0)));
}

struct verdict sys_pidfd_open(struct call *call)
{
	pid_t pid = arg_int(call, 0);
	if (pid <= 0 || (arg_flags(call, 1) & ~(O_NONBLOCK | PIDFD_OF_THREAD)))
		return reply_error(-EINVAL);
	if (!is_guest(call, pid))
		return reply_error(-ESRCH);
	AUTO_CLOSE int fd = or_errno(syscall(SYS_pidfd_open, pid, arg_flags(call, 1)));
	/* Again, in case it was a zombie and has been reaped. */
	return is_guest(call, pid) ? reply_fd(call, take_fd(&fd), true) : reply_error(-ESRCH);
}

struct verdict sys_get_robust_list(struct call *call)
{
	pid_t tid = arg_int(call, 0);
	/* The id is in a register, and the caller's own cannot become another's while it is in the call. */
	if (!tid || tid == call->task->tid)
		return reply_continue_at_once();
	return reply_error(is_guest(call, tid) ? -EPERM : -ESRCH);
}

struct verdict sys_fork(struct call *call)
{
	int err = ASK_HOOKS(task_may_fork, call);
	/* All that decides what the child is and shares is in registers. */
	return err ? reply_error(err) : reply_continue_at_once();
}

struct verdict sys_vfork(struct call *call)
{
	return sys_fork(call);
}

struct verdict sys_clone(struct call *call)
{
	return arg_flags(call, 0) & ~ALLOWED_CLONE_FLAGS ? reply_error(-EPERM) : sys_fork(call);
}

struct verdict sys_unshare(struct call *call)
{
	if (call->args[0] & ~(uint64_t)(CLONE_FS | CLONE_FILES | CLONE_SYSVSEM))
		return reply_error(-EPERM);
	if (call->args[0] & CLONE_FS)
		task_unshare_fs(call->task);
	if ((call->args[0] & CLONE_FILES) && call->task->process->thread_count > 1)
		call->task->process->has_several_tables = true;
	/* The flags are in a register, and name no namespace. */
	return reply_continue_at_once();
}

/* A filter can only take calls away, and the flags that could ask for a listener are in a register. */
static struct verdict add_filter(const struct call *call)
{
	CALL_HOOKS(task_adds_filter, call);
	return reply_continue_at_once();
}

struct verdict sys_seccomp(struct call *call)
{
	const unsigned harmless =
		SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
	/* It only writes to the caller's memory. */
	if (arg_int(call, 0) == SECCOMP_GET_ACTION_AVAIL)
		return reply_continue_at_once();
	if (arg_int(call, 0) != SECCOMP_SET_MODE_FILTER || (arg_flags(call, 1) & ~harmless))
		return reply_error(-EINVAL);
	/* Libraries probe for support with no filter. */
	return call->args[2] ? add_filter(call) : reply_error(-EFAULT);
}

struct verdict sys_personality(struct call *call UNUSED)
{
	return reply_error(-EPERM);
}

/* As a kernel answers that was built without the feature. */
struct verdict sys_arch_prctl(struct call *call UNUSED)
{
	return reply_error(-EINVAL);
}

struct verdict sys_prctl(struct call *call)
{
	switch (arg_int(call, 0)) {
	case PR_GET_NAME:
	case PR_SET_THP_DISABLE:
		/* These concern only the caller's own name and memory. */
		return reply_continue_at_once();
	case PR_SET_SECCOMP:
		return add_filter(call);
	case PR_GET_DUMPABLE:
		return reply_result(call->task->process->dumpable);
	case PR_SET_DUMPABLE:
		/* The real flag would lock the supervisor out. No guest can trace another or dump core
		 * anyway. */
		if (call->args[1] > 1)
			return reply_error(-EINVAL);
		call->task->process->dumpable = arg_int(call, 1);
		return reply_result(0);
	default:
		return reply_result(capability_prctl(call));
	}
}
