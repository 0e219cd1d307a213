#include "emulation/core/signals.h"

#include "emulation/core/sandbox.h"

#define STAND_IN_MARK 0x74726170626fULL
#define MARK_SHIFT 16

siginfo_t info_standing_for(int signal, int code, pid_t pid, uid_t uid, int status)
{
	siginfo_t info;
	memset(&info, 0, sizeof(info));
	info.si_signo = signal;
	info.si_code = SI_QUEUE;
	info.si_pid = pid;
	info.si_uid = uid;
	info.si_value.sival_ptr =
		(void *)(STAND_IN_MARK << MARK_SHIFT | (uint8_t)code << 8 | (uint8_t)status);
	return info;
}

siginfo_t queued_info(const struct sandbox *sandbox, int signal, pid_t sender, int code)
{
	const struct task *task = task_find(sandbox, sender);
	return info_standing_for(signal, code, sender, task ? task->credentials->uid.real : sandbox->uid, 0);
}

int queue_signal(struct process *process, pid_t thread, const siginfo_t *info)
{
	if (process->pid == process->sandbox->init_pid)
		return 0;
	/* The tracer hears of any other before it takes effect. */
	if (info->si_signo == SIGKILL && process->threads)
		CALL_HOOKS(task_leaving, process_any_task(process));
	CALL_HOOKS(signal_coming, process, info->si_signo);
	return or_errno(thread ? syscall(SYS_rt_tgsigqueueinfo, process->pid, thread, info->si_signo, info)
			       : syscall(SYS_rt_sigqueueinfo, process->pid, info->si_signo, info));
}

int signal_process(struct process *process, int signal, pid_t sender)
{
	siginfo_t info = queued_info(process->sandbox, signal, sender, SI_USER);
	return queue_signal(process, 0, &info);
}

void note_group_signal(struct process *process, int signal, pid_t sender)
{
	CALL_HOOKS(signal_coming, process, signal);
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
	if (info->si_code == SI_QUEUE && value >> MARK_SHIFT == STAND_IN_MARK) {
		const uint8_t code = value >> 8;
		info->si_code = code == (uint8_t)SI_TKILL ? SI_TKILL : code;
		info->si_value.sival_ptr = NULL;
		info->si_status = (uint8_t)value;
		return true;
	}
	bool from_child = info->si_signo == SIGCHLD && info->si_code > 0 && info->si_code != SI_KERNEL;
	if (info->si_code != SI_USER && info->si_code != SI_TKILL && !from_child)
		return false;
	if (!from_child && info->si_pid == getpid())
		info->si_pid = receiver->process->group_signal_sender;
	info->si_uid = guest_uid(receiver, info->si_pid);
	return true;
}
