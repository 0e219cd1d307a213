#include "emulation/process/command.h"

#include <sys/wait.h>

#include "emulation/core/host_task.h"
#include "emulation/core/sandbox.h"
#include "emulation/core/signals.h"
#include "emulation/process/jobs.h"

#define LEFTOVER_WAIT_MS 1000

int command_signal(struct sandbox *sandbox, int signal, bool to_group)
{
	if (!sandbox->command_pid)
		return sandbox->ended ? 0 : -EAGAIN;
	const struct task *command =
		sandbox->command_has_ended ? NULL : task_find(sandbox, sandbox->command_pid);
	leftovers_of(sandbox)->wait.is_hurried |=
		leftovers_note_signal(sandbox, to_group ? sandbox->init_pid : 0, signal);
	if (!to_group)
		return command ? signal_process(command->process, signal, 0) : 0;
	/* It starts in init's group. Outside it might have led the group, and setpgid would change nothing.
	 */
	leftovers_note_signal(sandbox, sandbox->command_pid, signal);
	signal_group(sandbox, sandbox->init_pid, signal);
	signal_group(sandbox, sandbox->command_pid, signal);
	return 0;
}

static unsigned count_leftovers(const struct sandbox *sandbox)
{
	unsigned count = 0;
	FOR_EACH_PROCESS(process, sandbox)
		count += process->thread_count && process->pid != sandbox->init_pid;
	return count;
}

static void end_as_command_did(struct leftover_wait *wait)
{
	struct sandbox *sandbox = wait->sandbox;
	if (!sandbox->ended)
		leftovers_of(sandbox)->killed = count_leftovers(sandbox);
	/* Status 0 promises all of the output. */
	const bool is_cut_short = wait->was_held && (wait->is_hurried || wait->looked_ms >= wait->last_ms);
	sandbox_end(sandbox, leftovers_of(sandbox)->exit_status ?: is_cut_short ? EXIT_TRAPBOX_ERROR : 0);
}

static void await_leftovers(struct sandbox *sandbox)
{
	struct host_status init = {0};
	host_status_read(sandbox->init_pid, &init);
	/* A command that has succeeded has got over any signal. */
	const bool is_hurried = leftovers_of(sandbox)->wait.is_hurried && leftovers_of(sandbox)->exit_status;
	leftovers_of(sandbox)->wait = (struct leftover_wait){
		sandbox, .terminal = init.terminal, .over = end_as_command_did, .is_hurried = is_hurried};
	leftover_wait_start(&leftovers_of(sandbox)->wait, LEFTOVER_WAIT_MS, &sandbox->deadline);
}

void command_note_exit(struct sandbox *sandbox, pid_t tid, int wait_status)
{
	const bool is_command = tid == sandbox->command_pid && !sandbox->command_has_ended;
	if (sandbox->ended || !(is_command || tid == sandbox->init_pid))
		return;
	if (!sandbox->command_has_ended)
		leftovers_of(sandbox)->exit_status =
			WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
	if (is_command) {
		sandbox->command_has_ended = true;
		sandbox->end_signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
	}
	/* Init exits when it has no child left. */
	if (is_command && count_leftovers(sandbox))
		await_leftovers(sandbox);
	else
		sandbox_end(sandbox, leftovers_of(sandbox)->exit_status);
}

static void note_birth(struct task *parent, struct task *task, uint64_t clone_flags UNUSED)
{
	struct sandbox *sandbox = task->sandbox;
	if (parent && parent->tid == sandbox->init_pid && !sandbox->command_pid && !jobs_of(sandbox))
		sandbox->command_pid = task->tid;
}

static void destroy(struct sandbox *sandbox)
{
	timer_disarm(sandbox->reactor, &leftovers_of(sandbox)->wait.timer);
}

struct part command_part = {
	.sandbox_bytes = sizeof(struct leftovers),
	.hooks.task_birth = note_birth,
	.hooks.sandbox_destroy = destroy,
};
