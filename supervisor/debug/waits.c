/*
 * A debugger's wait4 and waitid, which have to tell of debuggees as well as of children.
 * With nothing to report, the kernel waits for the children, and a new report interrupts that.
 */
#include <sys/wait.h>

#include "base/clock.h"
#include "emulation/core/host_task.h"
#include "emulation/core/memory.h"
#include "emulation/core/rewrite.h"
#include "emulation/core/signals.h"
#include "emulation/procfs/files.h"
#include "supervisor/debug/debuggee.h"
#include "supervisor/trap/signal_readers.h"

/* On Linux each would be a zombie, and hold on to its pid. */
#define MAX_REPORTS 32768
/* With no child, the kernel has nothing to wait for. Another thread may fork one meanwhile. */
#define LOOK_FOR_CHILDREN_MS 100
#define STAT_USER_TIME 14
#define COMMON_OPTIONS (WNOHANG | WUNTRACED | WCONTINUED | __WNOTHREAD | __WCLONE | __WALL)

struct wait {
	pid_t tid, group; /* 0 for any */
	unsigned options;
	uint64_t result, usage; /* addresses */
};

bool debugger_is_full(const struct process *debugger)
{
	return debug_process(debugger)->report_count >= MAX_REPORTS;
}

void debugger_begin_watching(const struct process *debugger)
{
	for (const struct task *task = debugger->threads; task; task = task->next_thread)
		tracee_interrupt(task);
}

void debugger_wake(const struct process *debugger)
{
	for (const struct task *task = debugger->threads; task; task = task->next_thread)
		if (debug_task(task)->is_waiting) {
			debug_task(task)->is_waiting = false;
			tracee_interrupt(task);
		}
}

static int child_code(int status)
{
	return WIFSTOPPED(status)  ? CLD_TRAPPED
	       : WIFEXITED(status) ? CLD_EXITED
	       : WCOREDUMP(status) ? CLD_DUMPED
				   : CLD_KILLED;
}

static int child_status(int status)
{
	return WIFSIGNALED(status) ? WTERMSIG(status) : status >> 8;
}

/* One that is ignored would only cost stops, unless the debugger has a debugger to see it. */
static void send_sigchld(const struct task *tracer, const struct report *report)
{
	struct host_signals signals;
	if (host_signals_read(tracer->tid, &signals) ||
	    !(reads_signals(tracer->process) || debuggee_of(tracer)->tracer ||
	      ((signals.caught | signals.blocked) & SIGNAL_BIT(SIGCHLD))))
		return;
	const int status = child_status(report->status);
	const siginfo_t info =
		info_standing_for(SIGCHLD, child_code(report->status), report->tid, report->uid,
				  WIFSTOPPED(report->status) ? status & INT8_MAX : status);
	queue_signal(tracer->process, 0, &info);
}

void report_add(struct task *task, int wait_status)
{
	const struct task *tracer = debuggee_of(task)->tracer;
	struct report *report = NEW(struct report);
	*report = (struct report){task->tid, getpgid(task->process->pid), tracer->tid,
				  task->credentials->uid.real, .status = wait_status};
	DL_APPEND(debug_process(tracer->process)->reports, report);
	debug_process(tracer->process)->report_count++;
	debuggee_of(task)->report = WIFSTOPPED(wait_status) ? report : NULL;
	send_sigchld(tracer, report);
	debugger_wake(tracer->process);
}

void report_remove(struct process *debugger, struct report *report)
{
	const struct task *task = task_find(debugger->sandbox, report->tid);
	if (task && debuggee_of(task)->report == report)
		debuggee_of(task)->report = NULL;
	DL_DELETE(debug_process(debugger)->reports, report);
	debug_process(debugger)->report_count--;
	free(report);
}

static bool read_wait4(const struct call *call, struct wait *wait)
{
	const pid_t id = arg_int(call, 0);
	*wait = (struct wait){MAX(id, 0), 0, arg_flags(call, 2) | WEXITED, call->args[1], call->args[3]};
	if (id <= 0 && id != -1 && id != INT_MIN)
		wait->group = id ? -id : getpgid(call->task->tid);
	return id != INT_MIN && !(arg_flags(call, 2) & ~COMMON_OPTIONS);
}

static bool read_waitid(const struct call *call, struct wait *wait)
{
	const int type = arg_int(call, 0), id = arg_int(call, 1);
	struct fd_info pidfd;
	*wait = (struct wait){0, 0, arg_flags(call, 3), call->args[2], call->args[4]};
	if (type == P_PID)
		wait->tid = id;
	else if (type == P_PGID)
		wait->group = id ?: getpgid(call->task->tid);
	else if (type == P_PIDFD && fd_info_read(call->task, id, &pidfd) == 0)
		wait->tid = pidfd.pid;
	return (type == P_ALL || wait->tid > 0 || wait->group > 0) &&
	       !(wait->options & ~(COMMON_OPTIONS | WEXITED | WNOWAIT)) &&
	       (wait->options & (WEXITED | WSTOPPED | WCONTINUED));
}

/* False for one that the kernel will refuse. */
static bool read_wait(const struct call *call, struct wait *wait)
{
	return call->number == SYS_wait4 ? read_wait4(call, wait) : read_waitid(call, wait);
}

static bool is_for(const struct call *call, const struct wait *wait, pid_t tid, pid_t tracer)
{
	return (!wait->tid || wait->tid == tid) &&
	       (!(wait->options & __WNOTHREAD) || tracer == call->task->tid);
}

static struct report *find_report(const struct call *call, const struct wait *wait)
{
	struct report *report;
	DL_FOREACH(debug_process(call->task->process)->reports, report)
		if (is_for(call, wait, report->tid, report->tracer) &&
		    (!wait->group || wait->group == report->group) &&
		    (WIFSTOPPED(report->status) || (wait->options & WEXITED)))
			break;
	return report;
}

static bool has_debuggee(const struct call *call, const struct wait *wait)
{
	const struct debuggee *each;
	DL_FOREACH(debug_process(call->task->process)->debuggees, each)
		if (is_for(call, wait, each->task->tid, each->tracer->tid) &&
		    (!wait->group || wait->group == getpgid(each->task->tid)))
			break;
	return each;
}

static struct timeval time_of_ticks(uint64_t ticks)
{
	return (struct timeval){(time_t)(ticks / TICKS_PER_SECOND),
				(long)(ticks % TICKS_PER_SECOND * (US_PER_SECOND / TICKS_PER_SECOND))};
}

static int give_usage(const struct call *call, const struct wait *wait, const struct report *report)
{
	uint64_t ticks[2] = {0};
	if (!wait->usage)
		return 0;
	if (WIFSTOPPED(report->status))
		host_status_fields(report->tid, STAT_USER_TIME, 2, ticks);
	const struct rusage usage = {.ru_utime = time_of_ticks(ticks[0]),
				     .ru_stime = time_of_ticks(ticks[1])};
	return guest_write(call, wait->usage, &usage, sizeof(usage));
}

static long give_report(const struct call *call, const struct wait *wait, const struct report *report)
{
	const int err = give_usage(call, wait, report);
	if (call->number == SYS_wait4)
		return err ?: guest_write(call, wait->result, &report->status, wait->result ? sizeof(int) : 0) ?: report->tid;
	siginfo_t info = {.si_signo = SIGCHLD, .si_code = child_code(report->status)};
	info.si_pid = report->tid;
	info.si_uid = report->uid;
	info.si_status = child_status(report->status);
	return err
		       ?: guest_write(call, wait->result, &info,
				      wait->result ? offsetof(siginfo_t, si_utime) : 0);
}

static long take_report(const struct call *call, const struct wait *wait, struct report *report)
{
	const long result = give_report(call, wait, report);
	if (!(wait->options & WNOWAIT))
		report_remove(call->task->process, report);
	return result;
}

/* The kernel tells a parent when its child's process stops, but a debugger hears of that from us. */
static bool tells_of_own_debuggee(const struct call *call, const struct wait *wait, long result)
{
	siginfo_t info = {0};
	int status = 0;
	if (call->number == SYS_wait4 && result > 0 &&
	    !guest_read(call, wait->result, &status, sizeof(status)))
		info.si_pid = WIFSTOPPED(status) ? (pid_t)result : 0;
	else if (call->number == SYS_waitid && !result && !(wait->options & WNOWAIT) &&
		 (guest_read(call, wait->result, &info, sizeof(info)) || info.si_code != CLD_STOPPED))
		return false;
	const struct task *task = task_find(sandbox_of(call), info.si_pid);
	return task && debuggee_of(task)->tracer && debuggee_of(task)->tracer->process == call->task->process;
}

static void after_wait(struct call *call, long *result, void *data UNUSED)
{
	struct debug_task *state = debug_task(call->task);
	struct wait wait;
	state->is_waiting = false;
	if (!read_wait(call, &wait))
		return;
	/* What has come meanwhile goes first, even if a signal has come with it. */
	struct report *report = *result < 0 ? find_report(call, &wait) : NULL;
	if (report) {
		*result = take_report(call, &wait, report);
	} else if (tells_of_own_debuggee(call, &wait, *result)) {
		*result = -ERESTARTNOINTR;
	} else if (*result == -ECHILD && has_debuggee(call, &wait)) {
		state->waits_for_debuggees_only = !(wait.options & WNOHANG);
		*result = wait.options & WNOHANG ? 0 : -ERESTARTNOINTR;
	} else if (call->number == SYS_waitid) {
		present_waited_child(call, result, NULL);
	}
}

static void after_sleep(struct call *call, long *result, void *data)
{
	*result = *result ? -ERESTARTSYS : -ERESTARTNOINTR;
	after_wait(call, result, data);
}

struct verdict serve_debuggers_wait(struct call *call)
{
	struct debug_task *state = debug_task(call->task);
	const bool has_no_child = state->waits_for_debuggees_only;
	struct wait wait;
	state->waits_for_debuggees_only = false;
	/* Here and below, the kernel looks only at the caller's children. */
	if (!read_wait(call, &wait))
		return reply_continue();
	struct report *report = find_report(call, &wait);
	if (report)
		return reply_result(take_report(call, &wait, report));
	state->is_waiting = true;
	if (!has_no_child || (wait.options & WNOHANG) || !has_debuggee(call, &wait))
		return reply_continue_then(call, after_wait, NULL);
	const struct timespec sleep = {0, (long)LOOK_FOR_CHILDREN_MS * NS_PER_MS};
	return reply_as_with(call, SYS_ppoll, (uint64_t[6]){[2] = call_scratch(call, sizeof(sleep))}, &sleep,
			     sizeof(sleep), after_sleep);
}
