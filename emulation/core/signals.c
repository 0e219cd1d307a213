#include "emulation/core/signals.h"

#include "emulation/core/sandbox.h"

siginfo_t queued_info(const struct sandbox *sandbox, int signal, pid_t sender, uintptr_t stands_for)
{
	siginfo_t info;
	memset(&info, 0, sizeof(info));
	const struct task *task = task_find(sandbox, sender);
	info.si_signo = signal;
	info.si_code = SI_QUEUE;
	info.si_pid = sender;
	info.si_uid = task ? task->credentials->uid.real : sandbox->uid;
	info.si_value.sival_ptr = (void *)stands_for;
	return info;
}

int queue_signal(struct process *process, pid_t thread, const siginfo_t *info)
{
	if (process->pid == process->sandbox->init_pid)
		return 0;
	/* The tracer hears of any other before it takes effect. */
	if (info->si_signo == SIGKILL && process->threads)
		CALL_HOOKS(task_leaving, process_any_task(process));
	return or_errno(thread ? syscall(SYS_rt_tgsigqueueinfo, process->pid, thread, info->si_signo, info)
			       : syscall(SYS_rt_sigqueueinfo, process->pid, info->si_signo, info));
}

int signal_process(struct process *process, int signal, pid_t sender)
{
	siginfo_t info = queued_info(process->sandbox, signal, sender, STANDS_FOR_KILL);
	return queue_signal(process, 0, &info);
}

void note_group_signal(struct process *process, int signal, pid_t sender)
{
	process->group_signal_sender = sender;
	process->group_signals |= signal ? 1ULL << (signal - 1) : 0;
}

int signal_take_group_mark(struct process *process, uint64_t signal)
{
	const uint64_t mark = signal && signal < NSIG ? process->group_signals & 1ULL << (signal - 1) : 0;
	process->group_signals &= ~mark;
	return mark != 0;
}

void signal_group(struct sandbox *sandbox, pid_t group, int signal)
{
	bool exists = false;
	FOR_EACH_PROCESS(process, sandbox) {
		if (!process->thread_count || getpgid(process->pid) != group)
			continue;
		exists = true;
		note_group_signal(process, signal, 0);
	}
	/* A group lies within one session, and so within the sandbox. Init keeps every signal blocked. */
	if (exists)
		kill(-group, signal);
}

bool signal_present(const struct task *receiver, siginfo_t *info)
{
	uintptr_t value = (uintptr_t)info->si_value.sival_ptr;
	if (info->si_code == SI_QUEUE && (value == STANDS_FOR_KILL || value == STANDS_FOR_TKILL)) {
		info->si_code = value == STANDS_FOR_KILL ? SI_USER : SI_TKILL;
		info->si_value.sival_ptr = NULL;
		return true;
	}
	bool from_child = info->si_signo == SIGCHLD && info->si_code > 0 && info->si_code != SI_KERNEL;
	if (info->si_code != SI_USER && info->si_code != SI_TKILL && !from_child)
		return false;
	if (!from_child && info->si_pid == getpid())
		info->si_pid = receiver->process->group_signal_sender;
	const struct task *sender = task_find(receiver->sandbox, info->si_pid) ?: receiver;
	info->si_uid = sender->credentials->uid.real;
	return true;
}
