/* kill and its relatives. signals.h says why the supervisor sends the signals. */
#include <linux/capability.h>

#include "emulation/core/fd/folders.h"
#include "emulation/core/handlers.h"
#include "emulation/core/host_task.h"
#include "emulation/core/memory.h"
#include "emulation/core/restarts.h"
#include "emulation/core/rewrite.h"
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
	struct task *target = task_find(sandbox_of(call), pid_on_host(sandbox_of(call), pid));
	if (!target && !process_find(sandbox_of(call), pid))
		return -ESRCH;
	if (!target || !is_valid_signal(info->si_signo))
		return is_valid_signal(info->si_signo) ? 0 : -EINVAL;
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

/* The kernel names the sender rightly, but with the host's user. */
static struct verdict let_signal_self(const struct call *call, int signal)
{
	if (is_valid_signal(signal) && call->task->credentials->uid.real != getuid())
		CALL_HOOKS(signal_coming, call->task->process, signal);
	return reply_continue_at_once();
}

struct verdict sys_kill(struct call *call)
{
	pid_t pid = pid_on_host(sandbox_of(call), arg_int(call, 0)), self = call->task->process->pid;
	int signal = arg_int(call, 1);
	/* The caller's own pid cannot become another's while it is in the call. */
	if (pid == self && call_may_run(call))
		return let_signal_self(call, signal);
	if (pid == INT_MIN || !is_valid_signal(signal))
		return reply_error(pid == INT_MIN || (pid > 0 && !process_find(sandbox_of(call), pid))
					   ? -ESRCH
					   : -EINVAL);
	if (pid <= 0)
		return reply_result(signal_many(call, pid == -1 ? 0 : pid ? -pid : getpgid(self), signal));
	siginfo_t info = queued_info(sandbox_of(call), signal, self, SI_USER);
	return reply_result(signal_one(call, pid, &info));
}

/* A process of 0 means any. */
static int signal_thread(const struct call *call, pid_t pid, pid_t tid, const siginfo_t *info)
{
	struct task *target = task_find(sandbox_of(call), pid_on_host(sandbox_of(call), tid));
	if (!target || (pid && target->process->pid != pid_on_host(sandbox_of(call), pid)))
		return -ESRCH;
	if (!is_valid_signal(info->si_signo))
		return -EINVAL;
	return may_signal(call->task, target, info->si_signo) ? queue_signal(target->process, tid, info)
							      : -EPERM;
}

static struct verdict kill_thread(const struct call *call, pid_t pid, pid_t tid, int signal)
{
	siginfo_t info = queued_info(sandbox_of(call), signal, call->task->process->pid, SI_TKILL);
	return reply_result(tid <= 0 ? -EINVAL : signal_thread(call, pid, tid, &info));
}

static struct verdict signal_own_thread(struct call *call)
{
	return let_signal_self(call, arg_int(call, 2));
}

struct verdict sys_tgkill(struct call *call)
{
	pid_t pid = arg_int(call, 0);
	/* The kernel checks that the thread belongs to that process, which is the caller's own. */
	if (pid == call->task->process->pid)
		return send_after_restart(call, task_find(sandbox_of(call), arg_int(call, 1)),
					  signal_own_thread);
	return pid <= 0 ? reply_error(-EINVAL) : kill_thread(call, pid, arg_int(call, 1), arg_int(call, 2));
}

struct verdict sys_tkill(struct call *call)
{
	/* As for kill, the caller's own id is safe. */
	if (arg_int(call, 0) == call->task->tid)
		return reply_as(call, SYS_tgkill,
				(uint64_t[6]){call->task->process->pid, call->args[0], call->args[1]});
	return kill_thread(call, 0, arg_int(call, 0), arg_int(call, 1));
}

static int read_info(const struct call *call, int index, siginfo_t *info)
{
	memset(info, 0, sizeof(*info));
	int err = guest_read(call, call->args[index], info, SIGINFO_BYTES);
	if (!err && call->number == SYS_pidfd_send_signal && info->si_signo != arg_int(call, index - 1))
		return -EINVAL;
	info->si_signo = arg_int(call, index - 1);
	return err ?: info->si_code >= 0 || info->si_code == SI_TKILL ? -EPERM : 0;
}

struct verdict sys_rt_sigqueueinfo(struct call *call)
{
	siginfo_t info;
	return reply_result(read_info(call, 2, &info) ?: signal_one(call, arg_int(call, 0), &info));
}

struct verdict sys_rt_tgsigqueueinfo(struct call *call)
{
	pid_t pid = arg_int(call, 0), tid = arg_int(call, 1);
	siginfo_t info;
	if (pid <= 0 || tid <= 0)
		return reply_error(-EINVAL);
	return reply_result(read_info(call, 3, &info) ?: signal_thread(call, pid, tid, &info));
}

/* The open folder /proc/PID serves as a pidfd too. `*thread` is 0 unless it stands for one thread. */
static pid_t process_of_pidfd(const struct call *call, pid_t *thread)
{
	struct descriptor descriptor;
	struct fd_info info;
	int err = descriptor_find(call->task, arg_int(call, 0), &descriptor);
	const struct open_folder *folder = err ? NULL : folder_of(&descriptor);
	if (folder)
		return ASK_HOOKS(folder_process, folder->file.node) ?: -EBADF;
	err = err ?: fd_info_read(call->task, arg_int(call, 0), &info);
	if (err || info.pid <= 0)
		return err ?: info.pid ? -ESRCH : -EBADF;
	*thread = info.flags & PIDFD_OF_THREAD ? info.pid : 0;
	return info.pid;
}

struct verdict sys_pidfd_send_signal(struct call *call)
{
	const int signal = arg_int(call, 1);
	pid_t thread = 0;
	const pid_t pid = arg_flags(call, 3) ? -EINVAL : process_of_pidfd(call, &thread);
	if (pid < 0 || !is_valid_signal(signal))
		return reply_error(pid < 0 ? pid : -EINVAL);
	siginfo_t info =
		queued_info(sandbox_of(call), signal, call->task->process->pid, thread ? SI_TKILL : SI_USER);
	int err = call->args[2] ? read_info(call, 2, &info) : 0;
	return reply_result(err
				    ?: thread ? signal_thread(call, 0, thread, &info)
					      : signal_one(call, pid, &info));
}

struct verdict sys_rt_sigpending(struct call *call)
{
	struct host_signals signals;
	int err = call->args[1] > sizeof(signals.pending) ? -EINVAL
							  : host_signals_read(call->task->tid, &signals);
	if (err || !signals.is_known)
		return reply_error(err ?: -ENOSYS);
	return reply_result(guest_write(call, call->args[0], &(uint64_t){signals.pending & signals.blocked},
					call->args[1]));
}
