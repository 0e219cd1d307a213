#include "emulation/command.h"

#include <sys/wait.h>

#include "emulation/sandbox.h"
#include "emulation/signals.h"

#define LEFTOVER_WAIT_MS 1000

int command_signal(struct sandbox *sandbox, int signal, bool to_group)
{
	if (!sandbox->command_pid)
		return sandbox->ended ? 0 : -EAGAIN;
	const struct task *command =
		sandbox->command_has_ended ? NULL : task_find(sandbox, sandbox->command_pid);
	if (!to_group)
		return command ? signal_process(command->process, signal, 0) : 0;
	/* It starts in init's group. Outside it might have led the group, and setpgid would change nothing.
	 */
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
		sandbox->leftovers.killed = count_leftovers(sandbox);
	sandbox_end(sandbox, sandbox->leftovers.exit_status);
}

static void await_leftovers(struct sandbox *sandbox)
{
	sandbox->leftovers.wait = (struct leftover_wait){sandbox, .over = end_as_command_did};
	leftover_wait_start(&sandbox->leftovers.wait, LEFTOVER_WAIT_MS, &sandbox->limits.deadline);
}

void command_note_exit(struct sandbox *sandbox, pid_t tid, int wait_status)
{
	const bool is_command = tid == sandbox->command_pid && !sandbox->command_has_ended;
	if (sandbox->ended || !(is_command || tid == sandbox->init_pid))
		return;
	if (!sandbox->command_has_ended)
		sandbox->leftovers.exit_status =
			WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
	if (is_command) {
		sandbox->command_has_ended = true;
		sandbox->end_signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
	}
	/* Init exits when it has no child left. */
	if (is_command && count_leftovers(sandbox))
		await_leftovers(sandbox);
	else
		sandbox_end(sandbox, sandbox->leftovers.exit_status);
}
