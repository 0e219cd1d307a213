/* kill and its relatives. signals.h says why the supervisor sends the signals. */
#include <linux/capability.h>

#include "emulation/core/fd/folders.h"
#include "emulation/core/handlers.h"
#include "emulation/core/memory.h"
#include "emulation/core/sandbox.h"
#include "emulation/core/signals.h"
#include "emulation/process/credentials.h"

#define SIGINFO_BYTES 48

static bool is_valid_signal(int signal)
{
	return signal >= 0 && signal < NSIG;
}

static bool may_signal(const struct task *task, const struct task *target, int signal)
{
	return task_may_control(task, target, CAP_KILL) ||
	       (signal == SIGCONT && getsid(task->tid) == getsid(target->tid));
}

/* A zombie can be named, but takes nothing. */
static int signal_one(const struct call *call, pid_t pid, const siginfo_t *info)
{
	struct task *target = task_find(sandbox_of(call), pid);
	if (!target)
		return process_find(sandbox_of(call), pid) ? 0 : -ESRCH;
	return may_signal(call->task, target, info->si_signo) ? queue_signal(target->process, 0, info)
							      : -EPERM;
}

static bool is_addressed(const struct call *call, const struct process *process, pid_t group)
{
	if (group)
		return getpgid(process->pid) == group;
	return process != call->task->process && process->pid != process->sandbox->init_pid;
}

static bool has_zombie_in(const struct call *call, pid_t group)
{
	processes_prune(sandbox_of(call));
	FOR_EACH_PROCESS(process, sandbox_of(call))
		if (!process->thread_count && is_addressed(call, process, group))
			return true;
	return false;
}

/* A group of 0 means every process but the caller and init. */
static int signal_many(const struct call *call, pid_t group, int signal)
{
	struct sandbox *sandbox = sandbox_of(call);
	AUTO_FREE struct process **targets = NULL;
	size_t count = 0, refused = 0;
	FOR_EACH_PROCESS(process, sandbox) {
		if (!process->thread_count || !is_addressed(call, process, group))
			continue;
		if (may_signal(call->task, process->threads, signal))
			APPEND(targets, count) = process;
		else
			refused++;
		note_group_signal(process, signal, call->task->process->pid);
	}
	if (!count)
		return refused ? -EPERM : has_zombie_in(call, group) ? 0 : -ESRCH;
	/* A live guest keeps its pid from any host group. The kernel's own way also catches a child being
	 * forked. */
	if (!refused && task_find(sandbox, group) && group != sandbox->init_pid)
		return or_errno(kill(-group, signal));
	while (count--)
		signal_process(targets[count], signal, call->task->process->pid);
	return 0;
}

struct verdict sys_kill(struct call *call)
{
	pid_t pid = arg_int(call, 0), self = call->task->process->pid;
	int signal = arg_int(call, 1);
	/* The caller's own pid cannot become another's while it is in the call. */
	if (pid == self)
		return reply_continue_at_once();
	if (pid == INT_MIN || !is_valid_signal(signal))
		return reply_error(pid == INT_MIN || (pid > 0 && !process_find(sandbox_of(call), pid))
					   ? -ESRCH
					   : -EINVAL);
	if (pid <= 0)
		return reply_result(signal_many(call, pid == -1 ? 0 : pid ? -pid : getpgid(self), signal));
	siginfo_t info = queued_info(sandbox_of(call), signal, self, STANDS_FOR_KILL);
	return reply_result(signal_one(call, pid, &info));
}

/* A process of 0 means any. */
static int signal_thread(const struct call *call, pid_t pid, pid_t tid, const siginfo_t *info)
{
	struct task *target = task_find(sandbox_of(call), tid);
	if (!target || (pid && target->process->pid != pid))
		return -ESRCH;
	if (!is_valid_signal(info->si_signo))
		return -EINVAL;
	return may_signal(call->task, target, info->si_signo) ? queue_signal(target->process, tid, info)
							      : -EPERM;
}

static struct verdict kill_thread(const struct call *call, pid_t pid, pid_t tid, int signal)
{
	siginfo_t info = queued_info(sandbox_of(call), signal, call->task->process->pid, STANDS_FOR_TKILL);
	return reply_result(tid <= 0 ? -EINVAL : signal_thread(call, pid, tid, &info));
}

struct verdict sys_tgkill(struct call *call)
{
	pid_t pid = arg_int(call, 0);
	/* The kernel checks that the thread belongs to that process, which is the caller's own. */
	if (pid == call->task->process->pid)
		return reply_continue_at_once();
	return pid <= 0 ? reply_error(-EINVAL) : kill_thread(call, pid, arg_int(call, 1), arg_int(call, 2));
}

struct verdict sys_tkill(struct call *call)
{
	/* As for kill, the caller's own id is safe. */
	if (arg_int(call, 0) == call->task->tid)
		return reply_continue_at_once();
	return kill_thread(call, 0, arg_int(call, 0), arg_int(call, 1));
}

static int read_info(const struct call *call, int index, siginfo_t *info)
{
	memset(info, 0, sizeof(*info));
	int err = guest_read(call, call->args[index], info, SIGINFO_BYTES);
	info->si_signo = arg_int(call, index - 1);
	return err ?: info->si_code >= 0 || info->si_code == SI_TKILL ? -EPERM : 0;
}

struct verdict sys_rt_sigqueueinfo(struct call *call)
{
	/* Whatever the memory says, the signal goes to the caller. */
	if (arg_int(call, 0) == call->task->process->pid)
		return reply_continue_at_once();
	siginfo_t info;
	return reply_result(read_info(call, 2, &info) ?: signal_one(call, arg_int(call, 0), &info));
}

struct verdict sys_rt_tgsigqueueinfo(struct call *call)
{
	pid_t pid = arg_int(call, 0), tid = arg_int(call, 1);
	/* Whatever the memory says, the signal goes to a thread of the caller. */
	if (pid == call->task->process->pid)
		return reply_continue_at_once();
	siginfo_t info;
	if (pid <= 0 || tid <= 0)
		return reply_error(-EINVAL);
	return reply_result(read_info(call, 3, &info) ?: signal_thread(call, pid, tid, &info));
}

/* The open folder /proc/PID serves as a pidfd too. */
struct verdict sys_pidfd_send_signal(struct call *call)
{
	struct descriptor descriptor;
	const struct open_folder *folder =
		descriptor_find(call->task, arg_int(call, 0), &descriptor) ? NULL : folder_of(&descriptor);
	pid_t pid = folder ? ASK_HOOKS(folder_process, folder->file.node) : 0;
	/* Whatever is swapped in, every real pidfd that a guest can get is of a guest. */
	if (!pid)
		return reply_continue_at_once();
	int signal = arg_int(call, 1);
	if (arg_flags(call, 3) || !is_valid_signal(signal))
		return reply_error(-EINVAL);
	siginfo_t info = queued_info(sandbox_of(call), signal, call->task->process->pid, STANDS_FOR_KILL);
	int err = call->args[2] ? read_info(call, 2, &info) : 0;
	return reply_result(err ?: signal_one(call, pid, &info));
}
