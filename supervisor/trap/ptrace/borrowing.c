/*
 * The loop waits for a borrowed task, as it does when a listener installs a descriptor. The guest cannot draw
 * that out: no borrowed call blocks, and of the guest's own code at most one instruction runs. gVisor cannot
 * step into a call, so there a task that does not arrive is interrupted and looked at.
 */
#include <signal.h>
#include <sys/wait.h>

#include "emulation/core/host_task.h"
#include "emulation/core/memory.h"
#include "emulation/core/table.h"
#include "emulation/exec/state.h"
#include "supervisor/trap/ptrace/stopped_call.h"
#include "supervisor/trap/tracer.h"
#include "supervisor/trap/wait_status.h"

#define LOOK_AGAIN_NS 2000000
/* A stream of SIGSTOP and SIGCONT could otherwise keep a task from ever getting there. */
#define MAX_STRAY_STOPS 100
#define LOOKS_BEFORE_INTERRUPT 10

/* The death of a first thread is not reported until we have reaped the others. */
static bool has_died_unreported(pid_t tid)
{
	struct host_status status;
	return host_status_read(tid, &status) == 0 && (status.state == 'Z' || status.state == 'X');
}

static bool wait_for_any_child(void)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	return sigtimedwait(&signals, NULL, &(struct timespec){0, LOOK_AGAIN_NS}) == SIGCHLD;
}

/* Gives the stop's code. A death, or an exec by which another thread took this id, is left to the loop. */
static int take_next_stop(struct task *task, bool runs_freely)
{
	const pid_t tid = task->tid;
	unsigned looks = 0;
	siginfo_t info = {0};
	bool took_signal = false, is_gone = false;
	while (!is_gone && !info.si_pid) {
		is_gone = waitid(P_PID, tid, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL);
		if (is_gone || info.si_pid)
			break;
		bool has_news = wait_for_any_child();
		took_signal |= has_news;
		is_gone = !has_news && has_died_unreported(tid);
		if (runs_freely && !has_news && ++looks == LOOKS_BEFORE_INTERRUPT)
			tracee_interrupt(task);
	}
	/* It may have stood for other tasks too. */
	if (took_signal)
		(void)raise(SIGCHLD);
	int stop = is_gone || !shows_stop(&info) ? NO_STOP : take_stop_code(&info);
	if (stop == NO_STOP)
		return stop;
	if (state_at_stop(stop) != TRACEE_AT_EXEC) {
		tracee_note_stop(task, stop);
		return stop;
	}
	put_back_status(tid, W_STOPCODE(stop));
	return NO_STOP;
}

/* Linux itself keeps a tracer from resuming the new image before it has seen the exec. gVisor does not. */
bool is_being_replaced(const struct task *task)
{
	if (task->tid != task->process->pid || !entry_stop_follows_seccomp())
		return false;
	for (const struct task *other = task->process->threads; other; other = other->next_thread)
		if (other != task && is_in_exec(other))
			return true;
	return false;
}

static bool lose(struct task *task)
{
	tracee_of(task)->traced->state = LOST;
	return false;
}

static bool kill_for_tampering(struct task *task)
{
	kill(task->tid, SIGKILL);
	return lose(task);
}

static bool is_about_to_repeat(const struct task *task)
{
	registers values;
	call_instruction instruction;
	uint64_t site =
		instruction_pointer_in(&tracee_of(task)->traced->at_entry) - SYSCALL_INSTRUCTION_BYTES;
	return registers_get(task, &values) && instruction_pointer_in(&values) == site &&
	       task_read(task, site, &instruction, sizeof(instruction)) == 0 && makes_call(instruction);
}

static bool run_until(struct task *task, enum run_until until, enum tracee_state wanted)
{
	for (int strays = 0, signal = 0; strays < MAX_STRAY_STOPS; strays++) {
		if (is_being_replaced(task))
			return lose(task);
		const int err = tracee_run(task, until, signal);
		if (err)
			return err == -ESRCH ? lose(task) : kill_for_tampering(task);
		const int stop = take_next_stop(task, until == UNTIL_EVENT);
		const enum tracee_state state = tracee_of(task)->state;
		if (stop == NO_STOP || state == wanted)
			return stop != NO_STOP || lose(task);
		if ((stop != SIGSTOP && state != TRACEE_AT_INTERRUPT && state != TRACEE_AT_GROUP_STOP) ||
		    (until == UNTIL_EVENT && !is_about_to_repeat(task)))
			break;
		/* If its process is being stopped, it joins the rest once it has its answer. */
		signal = stop == SIGSTOP ? SIGSTOP : 0;
		tracee_of(task)->wants_stop = true;
	}
	return kill_for_tampering(task);
}

static bool is_same_call(const registers *a, const registers *b)
{
	uint64_t a_args[6], b_args[6];
	call_arguments_in(a, a_args);
	call_arguments_in(b, b_args);
	return call_number_in(a) == call_number_in(b) && memcmp(a_args, b_args, sizeof(a_args)) == 0;
}

/* Another thread may have changed the instruction, so only that one is run. */
static bool repeat_instruction(struct task *task)
{
	registers wanted = tracee_of(task)->traced->at_entry;
	uint64_t args[6], own_mask;
	call_arguments_in(&wanted, args);
	args[5] = BORROWED_MARK;
	put_call(&wanted, call_number_in(&wanted), args);
	registers values = wanted;
	put_restart(&values);
	tracee_of(task)->traced->has_been_borrowed = true;
	if (!signal_mask_get(task->tid, &own_mask) || !signal_mask_set(task->tid, UINT64_MAX) ||
	    !registers_set(task, &values))
		return lose(task);
	if (!run_until(task, entry_stop_follows_seccomp() ? UNTIL_EVENT : UNTIL_NEXT_INSTRUCTION,
		       TRACEE_AT_FILTER))
		return false;
	if (!registers_get(task, &values) || !signal_mask_set(task->tid, own_mask))
		return lose(task);
	return is_same_call(&values, &wanted) || kill_for_tampering(task);
}

static bool end_pause(struct task *task)
{
	int stop = tracee_interrupt(task) ? take_next_stop(task, false) : NO_STOP;
	if (stop == NO_STOP)
		return lose(task);
	return tracee_of(task)->state == TRACEE_AT_CALL || kill_for_tampering(task);
}

bool return_to_entry(struct task *task)
{
	struct traced_call *traced = tracee_of(task)->traced;
	if (traced->state == STOPPED_AT_ENTRY || traced->state == LOST)
		return traced->state != LOST;
	if ((traced->state == PAUSED && !end_pause(task)) || !repeat_instruction(task))
		return false;
	traced->state = STOPPED_AT_ENTRY;
	return true;
}

/* Leaves the task where its next stop is at the exit of that call. */
static bool begin_call(struct task *task, int number, const uint64_t args[5])
{
	const uint64_t marked[6] = {args[0], args[1], args[2], args[3], args[4], BORROWED_MARK};
	/* The filter would let it run even if it traps. */
	if (!syscall_may_run(task->sandbox->replaced_calls, number, marked) || !return_to_entry(task))
		return false;
	tracee_of(task)->traced->has_been_borrowed = true;
	registers values = tracee_of(task)->traced->at_entry;
	put_call(&values, number, marked);
	if (!registers_set(task, &values))
		return lose(task);
	return !entry_stop_follows_seccomp() || run_until(task, UNTIL_CALL, TRACEE_AT_CALL);
}

long borrow_call(struct task *task, int number, const uint64_t args[5])
{
	registers values;
	if (!begin_call(task, number, args) || !run_until(task, UNTIL_CALL, TRACEE_AT_CALL))
		return -ESRCH;
	tracee_of(task)->traced->state = STOPPED_AT_EXIT;
	return registers_get(task, &values) ? call_result_in(&values) : -ESRCH;
}

void borrow_pause(struct task *task)
{
	if (!begin_call(task, SYS_ppoll, (uint64_t[5]){0}))
		return;
	tracee_of(task)->traced->state = PAUSED;
	task_resume(task, 0);
}
