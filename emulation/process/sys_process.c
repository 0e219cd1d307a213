/* Process groups, pidfds, and the calls by which a process sets itself up. */
#include <linux/close_range.h>
#include <linux/sched.h>
#include <sched.h>
#include <sys/prctl.h>

#include "emulation/core/handlers.h"
#include "emulation/core/host_task.h"
#include "emulation/core/memory.h"
#include "emulation/core/rewrite.h"
#include "emulation/core/sandbox.h"
#include "emulation/core/table.h"
#include "emulation/process/credentials.h"

#define NAMESPACE_FLAGS                                                                               \
	(CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | \
	 CLONE_NEWNET | CLONE_NEWTIME)

static bool is_guest(const struct call *call, pid_t pid)
{
	return task_find(sandbox_of(call), pid) || process_find(sandbox_of(call), pid);
}

struct verdict sys_setpgid(struct call *call)
{
	const pid_t group = arg_int(call, 1) ?: arg_int(call, 0);
	if (group < 0 || !is_guest(call, arg_int(call, 0)))
		return reply_error(group < 0 ? -EINVAL : -ESRCH);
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
static struct verdict ask_about(const struct call *call, pid_t pid, pid_t (*ask)(pid_t))
{
	pid = pid_on_host(sandbox_of(call), pid) ?: call->task->tid;
	const pid_t answer = ask(pid);
	return reply_result(answer >= 0 && is_guest(call, pid) ? answer : -ESRCH);
}

struct verdict sys_getpgid(struct call *call)
{
	return ask_about(call, arg_int(call, 0), getpgid);
}

struct verdict sys_getpgrp(struct call *call)
{
	return ask_about(call, 0, getpgid);
}

struct verdict sys_getsid(struct call *call)
{
	return ask_about(call, arg_int(call, 0), getsid);
}

struct verdict sys_getppid(struct call *call)
{
	struct host_status status;
	return reply_result(host_status_read(call->task->tid, &status)
				    ?: parent_as_shown(call->task->process, status.parent));
}

struct verdict sys_pidfd_open(struct call *call)
{
	pid_t pid = pid_on_host(sandbox_of(call), arg_int(call, 0));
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
	pid_t tid = pid_on_host(sandbox_of(call), arg_int(call, 0));
	if (tid && tid != call->task->tid)
		return reply_error(is_guest(call, tid) ? -EPERM : -ESRCH);
	uint64_t head, size;
	int err = or_errno(syscall(SYS_get_robust_list, call->task->tid, &head, &size));
	return reply_result(err ?: guest_write(call, call->args[2], &size, sizeof(size)) ?: guest_write(call, call->args[1], &head, sizeof(head)));
}

/* All that decides what the child is and shares is in registers. */
static struct verdict admit(struct call *call, uint64_t flags)
{
	const bool is_clone = call->number == SYS_clone;
	const bool is_rewritten = !call_may_run(call) || (is_clone && flags != call->args[0]);
	/* Before the limit counts it. */
	if (is_rewritten && !THE_HOOK(is_in_traced_call, call->task))
		return reply_retrace(call);
	int err = ASK_HOOKS(task_may_fork, call);
	if (err)
		return reply_error(err);
	uint64_t args[6] = {flags};
	if (is_clone)
		memcpy(args + 1, call->args + 1, sizeof(args) - sizeof(*args));
	return is_rewritten ? reply_as(call, SYS_clone, args) : reply_continue_at_once();
}

struct verdict sys_fork(struct call *call)
{
	return admit(call, SIGCHLD);
}

struct verdict sys_vfork(struct call *call)
{
	return admit(call, CLONE_VM | CLONE_VFORK | SIGCHLD);
}

struct verdict sys_clone(struct call *call)
{
	/* These are for a guest's debugger. The kernel never gets them, so we trace every child. */
	const uint64_t of_debuggers = sandbox_of(call)->is_strict ? 0 : CLONE_UNTRACED | CLONE_PTRACE;
	const uint64_t flags = call->args[0] & ~of_debuggers;
	return (uint32_t)flags & ~ALLOWED_CLONE_FLAGS ? reply_error(-EPERM) : admit(call, flags);
}

struct verdict sys_unshare(struct call *call)
{
	if (call->args[0] & NAMESPACE_FLAGS)
		return reply_error(-EPERM);
	if (call->args[0] & ~(uint64_t)(CLONE_FS | CLONE_FILES))
		return reply_error(-EINVAL);
	if (call->args[0] & CLONE_FS)
		task_unshare_fs(call->task);
	if (!(call->args[0] & CLONE_FILES))
		return reply_result(0);
	if (call->task->process->thread_count > 1)
		call->task->process->has_several_tables = true;
	/* No descriptor has that number. */
	return reply_as(call, SYS_close_range, (uint64_t[6]){INT_MAX, INT_MAX, CLOSE_RANGE_UNSHARE});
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
		/* The real flag would lock the supervisor out. */
		if (call->args[1] > 1)
			return reply_error(-EINVAL);
		call->task->process->dumpable = arg_int(call, 1);
		return reply_result(0);
	default:
		return reply_result(capability_prctl(call));
	}
}
