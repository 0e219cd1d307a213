#include "supervisor/trap/tracee.h"
#include "emulation/core/memory.h"

#include <sys/ptrace.h>

#define SYSCALL_STOP (SIGTRAP | 0x80)
#define BASIC_OPTIONS (PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP)

enum tracee_state state_at_stop(int code)
{
	const int signal = code & 0xff;
	switch (code >> 8) {
	case PTRACE_EVENT_EXEC:
		return TRACEE_AT_EXEC;
	case PTRACE_EVENT_FORK:
	case PTRACE_EVENT_VFORK:
	case PTRACE_EVENT_CLONE:
		return TRACEE_AT_FORK;
	case PTRACE_EVENT_SECCOMP:
		return TRACEE_AT_FILTER;
	case PTRACE_EVENT_STOP:
		return signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU
			       ? TRACEE_AT_GROUP_STOP
			       : TRACEE_AT_INTERRUPT;
	default:
		return signal == SYSCALL_STOP ? TRACEE_AT_CALL : TRACEE_AT_SIGNAL;
	}
}

enum tracee_state tracee_note_stop(struct task *task, int code)
{
	tracee_of(task)->stop_signal = code & 0xff;
	registers_note_stop(task, tracee_of(task)->state == TRACEE_LISTENING);
	return tracee_of(task)->state = state_at_stop(code);
}

static int run(pid_t tid, enum run_until until, int signal)
{
	static const enum __ptrace_request requests[] = {[UNTIL_EVENT] = PTRACE_CONT,
							 [UNTIL_CALL] = PTRACE_SYSCALL,
							 [UNTIL_NEXT_INSTRUCTION] = PTRACE_SINGLESTEP};
	return or_errno(ptrace(requests[until], tid, 0, (long)signal));
}

int tracee_run(struct task *task, enum run_until until, int signal)
{
	struct tracee *tracee = tracee_of(task);
	if (tracee->state == TRACEE_RUNNING || tracee->state == TRACEE_LISTENING)
		return -ESRCH;
	signal = tracee->state == TRACEE_AT_SIGNAL ? signal : 0;
	registers_put_back(task, until != UNTIL_EVENT, signal);
	const int err = run(task->tid, until, signal);
	tracee->state = TRACEE_RUNNING;
	return err;
}

void tracee_listen(struct task *task)
{
	if (tracee_of(task)->state != TRACEE_AT_GROUP_STOP)
		return;
	ptrace(PTRACE_LISTEN, task->tid, 0, 0);
	tracee_of(task)->state = TRACEE_LISTENING;
}

bool tracee_interrupt(const struct task *task)
{
	return ptrace(PTRACE_INTERRUPT, task->tid, 0, 0) == 0;
}

int tracee_seize(pid_t pid)
{
	const long options = BASIC_OPTIONS | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
			     PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD;
	return or_errno(ptrace(PTRACE_SEIZE, pid, 0, options));
}

int untracked_run(pid_t pid, enum run_until until)
{
	return run(pid, until, 0);
}

int untracked_offer_self(void)
{
	return or_errno(ptrace(PTRACE_TRACEME, 0, 0, 0));
}

int untracked_take_offer(pid_t pid)
{
	return or_errno(ptrace(PTRACE_SETOPTIONS, pid, 0, BASIC_OPTIONS));
}

bool signal_mask_get(pid_t tid, uint64_t *mask)
{
	return ptrace(PTRACE_GETSIGMASK, tid, sizeof(*mask), mask) == 0;
}

bool signal_mask_set(pid_t tid, uint64_t mask)
{
	return ptrace(PTRACE_SETSIGMASK, tid, sizeof(mask), &mask) == 0;
}

bool signal_info_get(pid_t tid, siginfo_t *info)
{
	return ptrace(PTRACE_GETSIGINFO, tid, 0, info) == 0;
}

bool signal_info_set(pid_t tid, const siginfo_t *info)
{
	return ptrace(PTRACE_SETSIGINFO, tid, 0, info) == 0;
}

bool event_message_get(pid_t tid, unsigned long *message)
{
	return ptrace(PTRACE_GETEVENTMSG, tid, 0, message) == 0;
}

int register_set_get(pid_t tid, unsigned type, struct iovec *bytes)
{
	return or_errno(ptrace(PTRACE_GETREGSET, tid, (long)type, bytes));
}

int register_set_set(pid_t tid, unsigned type, struct iovec *bytes)
{
	return or_errno(ptrace(PTRACE_SETREGSET, tid, (long)type, bytes));
}

int pending_signals_get(pid_t tid, const struct __ptrace_peeksiginfo_args *wanted, siginfo_t *infos)
{
	return or_errno(ptrace(PTRACE_PEEKSIGINFO, tid, wanted, infos));
}

int code_word_set(pid_t tid, uint64_t address, uint64_t word)
{
	return or_errno(ptrace(PTRACE_POKETEXT, tid, address, word));
}

static bool write_code(const struct task *task, uint64_t address, const void *bytes, size_t size)
{
	for (size_t done = 0, part; done < size; done += part) {
		uint64_t word, place = address + done;
		part = MIN(size - done, sizeof(word));
		/* The word ends with these bytes, since the page may. */
		place -= MIN(sizeof(word) - part, place % SMALLEST_PAGE_BYTES);
		if (task_read(task, place, &word, sizeof(word)))
			return false;
		memcpy((char *)&word + (address + done - place), (const char *)bytes + done, part);
		if (ASK_HOOKS(memory_is_sealed, task, place, sizeof(word)) ||
		    code_word_set(task->tid, place, word))
			return false;
	}
	return true;
}

/* It gets to no call, but so the next stop is known to be of the same place. */
static void stop_anew(struct task *task)
{
	tracee_interrupt(task);
	tracee_run(task, UNTIL_CALL, 0);
}

static bool is_in_traced_call(const struct task *task)
{
	return tracee_of(task)->traced;
}

static bool is_diverted(const struct task *task)
{
	return tracee_of(task)->diversion;
}

static void forget_calls(struct task *task)
{
	free(TAKE(tracee_of(task)->traced));
	free(TAKE(tracee_of(task)->diversion));
	free(TAKE(tracee_of(task)->held_signal));
}

static void end_tracee(struct task *task)
{
	struct following *following = &tracee_of(task)->following;
	timer_disarm(task->sandbox->reactor, &following->deadline);
	timer_disarm(task->sandbox->reactor, &following->time_off);
	free(following->resumption);
	forget_calls(task);
}

struct task *task_of_following(struct following *following)
{
	char *states = (char *)CONTAINER_OF(following, struct tracee, following) - tracee_part.offsets.task;
	return (struct task *)(states - offsetof(struct task, states));
}

struct part tracee_part = {
	.task_bytes = sizeof(struct tracee),
	.hooks.task_new_image = forget_calls,
	.hooks.task_end = end_tracee,
	.hooks.interrupt = tracee_interrupt,
	.hooks.stop_anew = stop_anew,
	.hooks.write_code = write_code,
	.hooks.is_in_traced_call = is_in_traced_call,
	.hooks.is_diverted = is_diverted,
};
