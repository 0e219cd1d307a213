#include "supervisor/trap/signal_readers.h"

#include <sys/signalfd.h>

#include "emulation/core/fd/descriptors.h"
#include "emulation/core/handlers.h"
#include "emulation/core/host_task.h"
#include "emulation/core/memory.h"
#include "emulation/core/signals.h"
#include "supervisor/trap/tracee.h"

/* A signal that stays pending must not slow its process for good. */
#define MAX_WATCHED_STOPS 8192

struct reading_sandbox {
	bool has_readers;
};

struct reading_process {
	bool waits_for_signals, has_signalfd;
};

struct reading_task {
	uint64_t due; /* signals that it may be about to read */
	unsigned stops_left;
	bool has_presented; /* what its last call has read */
};

SANDBOX_STATE(sandbox_state, reading_sandbox, signal_readers_part)
PROCESS_STATE(process_state, reading_process, signal_readers_part)
TASK_STATE(task_state, reading_task, signal_readers_part)

bool reads_signals(const struct process *process)
{
	return process_state(process)->waits_for_signals || process_state(process)->has_signalfd;
}

static void watch(const struct task *task, uint64_t signals)
{
	if (!task_state(task)->due)
		tracee_interrupt(task);
	task_state(task)->due |= signals;
	task_state(task)->stops_left = MAX_WATCHED_STOPS;
}

static void note_coming(const struct process *process, int signal)
{
	for (const struct task *task = process->threads; task && signal && reads_signals(process);
	     task = task->next_thread)
		watch(task, SIGNAL_BIT(signal));
}

/* The first such call may find signals that were sent before it was known to need this. */
static void note_call(const struct call *call)
{
	struct reading_process *state = process_state(call->task->process);
	const bool makes_fd = call->number == SYS_signalfd || call->number == SYS_signalfd4;
	if (!makes_fd && (call->number != SYS_rt_sigtimedwait || !call->args[1]))
		return;
	const bool was_known = reads_signals(call->task->process);
	*(makes_fd ? &state->has_signalfd : &state->waits_for_signals) = true;
	sandbox_state(sandbox_of(call))->has_readers = true;
	struct host_signals signals;
	if (was_known || host_signals_read(call->task->tid, &signals) || !signals.pending)
		return;
	for (const struct task *task = call->task->process->threads; task; task = task->next_thread)
		watch(task, signals.pending);
}

/* The kernel sends that SIGCHLD, with the host's user in it. */
static void note_reaping(const struct process *process)
{
	struct host_status status;
	if (!sandbox_state(process->sandbox)->has_readers ||
	    process->threads->credentials->uid.real == getuid() || host_status_read(process->pid, &status))
		return;
	const struct task *parent = task_find(process->sandbox, status.parent);
	if (parent)
		note_coming(parent->process, SIGCHLD);
}

static void present_info(const struct task *task, uint64_t address)
{
	siginfo_t info;
	if (address && task_read(task, address, &info, sizeof(info)) == 0 && signal_present(task, &info))
		task_write(task, address, &info, sizeof(info));
}

static void present_record(const struct task *task, uint64_t address)
{
	struct signalfd_siginfo record;
	if (task_read(task, address, &record, sizeof(record)))
		return;
	siginfo_t info = {.si_signo = (int)record.ssi_signo, .si_code = record.ssi_code};
	info.si_pid = (pid_t)record.ssi_pid;
	info.si_uid = record.ssi_uid;
	info.si_value.sival_ptr = (void *)record.ssi_ptr;
	if (!signal_present(task, &info))
		return;
	if (record.ssi_code == SI_QUEUE)
		record = (struct signalfd_siginfo){.ssi_signo = record.ssi_signo,
						   .ssi_status = info.si_status};
	record.ssi_code = info.si_code;
	record.ssi_pid = info.si_pid;
	record.ssi_uid = info.si_uid;
	task_write(task, address, &record, sizeof(record));
}

static bool is_signalfd(struct task *task, int fd)
{
	AUTO_BUFFER struct buffer link = {0};
	return descriptor_link_text(task, fd, &link) == 0 &&
	       streq(buffer_text(&link), "anon_inode:[signalfd]");
}

/* Whether the call that it returns from has read signals. */
static bool present_result(struct task *task)
{
	const long size = sizeof(struct signalfd_siginfo);
	registers values;
	uint64_t args[6];
	if (!registers_get(task, &values) || call_result_in(&values) <= 0)
		return false;
	call_arguments_in(&values, args);
	if (call_number_in(&values) == SYS_rt_sigtimedwait) {
		present_info(task, args[1]);
		return true;
	}
	if (call_number_in(&values) != SYS_read || call_result_in(&values) % size ||
	    !is_signalfd(task, (int)args[0]))
		return false;
	for (long offset = 0; offset < call_result_in(&values); offset += size)
		present_record(task, args[1] + offset);
	return true;
}

static bool look_at_stop(struct task *task)
{
	struct reading_task *state = task_state(task);
	const struct tracee *tracee = tracee_of(task);
	struct host_signals signals;
	if (!state->due || tracee->traced || tracee->diversion)
		return false;
	if (tracee->state == TRACEE_AT_FILTER ||
	    (tracee->state == TRACEE_AT_CALL && tracee->following.entered_ns)) {
		state->has_presented = false;
		return false;
	}
	const bool has_read = !state->has_presented && present_result(task);
	state->has_presented |= has_read;
	if ((has_read || tracee->state != TRACEE_AT_CALL) && host_signals_read(task->tid, &signals) == 0)
		state->due &= signals.pending;
	if (!--state->stops_left || !state->due)
		*state = (struct reading_task){0};
	return false;
}

static bool is_watched(struct task *task)
{
	return task_state(task)->due;
}

static void inherit(struct task *parent, struct task *task, uint64_t clone_flags UNUSED)
{
	if (parent && parent->process != task->process)
		*process_state(task->process) = *process_state(parent->process);
	else if (parent)
		*task_state(task) = *task_state(parent);
}

/* A signalfd is nearly always closed by an exec. */
static void forget_use(struct task *task)
{
	*process_state(task->process) = (struct reading_process){0};
}

/* It only reads a set of signals. */
struct verdict sys_signalfd4(struct call *call UNUSED)
{
	return reply_continue_at_once();
}

void present_waited_child(struct call *call, long *result, void *data UNUSED)
{
	const uint64_t address = call->args[2];
	siginfo_t info;
	if (*result || guest_read(call, address, &info, offsetof(siginfo_t, si_utime)) || !info.si_pid)
		return;
	const uid_t uid = guest_uid(call->task, info.si_pid);
	guest_write(call, address + offsetof(siginfo_t, si_uid), &uid, sizeof(uid));
}

/* The kernel looks only at the caller's children. */
struct verdict sys_waitid(struct call *call)
{
	return call->args[2] ? reply_continue_then(call, present_waited_child, NULL) : reply_continue();
}

struct part signal_readers_part = {
	.sandbox_bytes = sizeof(struct reading_sandbox),
	.process_bytes = sizeof(struct reading_process),
	.task_bytes = sizeof(struct reading_task),
	.hooks.task_birth = inherit,
	.hooks.task_new_program = forget_use,
	.hooks.call_begin = note_call,
	.hooks.signal_coming = note_coming,
	.hooks.process_reaping = note_reaping,
	.hooks.keep_stopped = look_at_stop,
	.hooks.task_resuming = is_watched,
};
