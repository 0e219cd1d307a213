/* The two requests by which a guest makes a child and steers it. */
#include <signal.h>

#include "base/message.h"
#include "emulation/core/memory.h"
#include "emulation/exec/exec.h"
#include "emulation/limits/limits.h"
#include "emulation/process/command.h"
#include "emulation/proxied/proxied.h"
#include "supervisor/nesting/child.h"
#include "supervisor/nesting/child_parts.h"

static int refuse(const struct call *call, const struct strings *refusal)
{
	struct child_grant grant;
	memset(&grant, 0, sizeof(grant));
	AUTO_BUFFER struct buffer text = {0};
	for (size_t i = 0; i < refusal->count; i++)
		buffer_printf(&text, "%s\n", refusal->items[i]);
	memcpy(grant.refusal, buffer_text(&text), MIN(text.length, sizeof(grant.refusal) - 1));
	return guest_write(call, call->args[4], &grant, sizeof(grant)) ?: -EINVAL;
}

static int hand_over(const struct call *call, struct child *child)
{
	struct sandbox *sandbox = &child->sandbox;
	struct child_grant grant;
	memset(&grant, 0, sizeof(grant)); /* the padding too */
	grant.number = sandbox->number;
	grant.is_proxied = !!proxied_io_of(sandbox);
	grant.is_strict = sandbox->is_strict;
	grant.lacks_traps = sandbox->replaced_calls != sandbox_of(call)->replaced_calls;
	grant.forbids_huge_pages = limits_forbid_huge_pages(sandbox);
	grant.loader = call_install_fd(call, child->loader, true);
	grant.news = grant.loader < 0 ? grant.loader : call_install_fd(call, child->news_reader, true);
	close_fd(&child->loader);
	close_fd(&child->news_reader);
	int err = grant.news < 0 ? grant.news : guest_write(call, call->args[4], &grant, sizeof(grant));
	if (err)
		sandbox_end(sandbox, EXIT_TRAPBOX_ERROR);
	return err;
}

static int describe_surroundings(const struct call *call)
{
	struct sandbox *sandbox = sandbox_of(call);
	struct surroundings around = {sandbox_depth(sandbox), sandbox->traps_by_ptrace,
				      !!proxied_io_of(sandbox), ""};
	AUTO_STRINGS struct strings said = {0};
	MESSAGES_TO(&said);
	if (nest_check_room(sandbox))
		memcpy(around.obstacle, said.items[0], strnlen(said.items[0], sizeof(around.obstacle) - 1));
	return guest_write(call, call->args[4], &around, sizeof(around));
}

static int request_child(const struct call *call)
{
	const uint64_t size = call->args[3];
	if (!size)
		return (call->args[4] ? describe_surroundings(call) : 0) ?: NESTING_VERSION;
	if (size > MAX_REQUEST_BYTES)
		return -E2BIG;
	AUTO_FREE void *bytes = xalloc(size);
	int err = guest_read(call, call->args[2], bytes, size);
	if (err)
		return err;
	AUTO_STRINGS struct strings refusal = {0};
	struct sandbox *child = nesting_make_child(call->task, bytes, size, &refusal);
	return child ? hand_over(call, child_of(child)) : refuse(call, &refusal);
}

static int signal_command(struct sandbox *sandbox, uint64_t signal, bool to_group)
{
	return signal && signal < NSIG ? command_signal(sandbox, (int)signal, to_group) : -EINVAL;
}

static int end_child(struct sandbox *sandbox, uint64_t reason)
{
	if (reason >= ARRAY_SIZE(child_end_reasons))
		return -EINVAL;
	if (reason && !sandbox->ended)
		sandbox_end_for(sandbox, child_end_reasons[reason], EXIT_LIMIT);
	sandbox_end(sandbox, EXIT_TRAPBOX_ERROR);
	return 0;
}

static int take_order(const struct call *call)
{
	struct sandbox *sandbox = nest_find_child(sandbox_of(call), call->args[2]);
	if (!sandbox || sandbox->owner != call->task->process->pid)
		return -ESRCH;
	switch (call->args[3]) {
	case ORDER_END:
		return end_child(sandbox, call->args[4]);
	case ORDER_SIGNAL:
	case ORDER_SIGNAL_GROUP:
		return signal_command(sandbox, call->args[4], call->args[3] == ORDER_SIGNAL_GROUP);
	case ORDER_ADD_FILE:
	case ORDER_ANSWER_FILE:
		return child_streams_take_order(call, child_of(sandbox));
	case ORDER_GRANT:
	case ORDER_DENY:
		return child_observer_answer(&child_of(sandbox)->watch, call->args[4],
					     call->args[3] == ORDER_GRANT);
	default:
		return child_server_take_order(call, child_of(sandbox));
	}
}

static bool serve(struct call *call, struct verdict *verdict)
{
	if (is_guest_request(call, REQUEST_CHILD))
		*verdict = reply_result(request_child(call));
	else if (is_guest_request(call, REQUEST_CHILD_ORDER))
		*verdict = reply_result(take_order(call));
	else if (call->number == SYS_execveat && arg_int(call, 4) == AT_ENTER_CHILD)
		*verdict = enter_child(call);
	else
		return false;
	return true;
}

struct part nesting_part = {
	.sandbox_bytes = sizeof(struct nest),
	.task_bytes = sizeof(struct entering),
	.hooks.sandbox_changed = nest_note_change,
	.hooks.upkeep_memory = child_held_bytes,
	.hooks.process_end = nest_note_process_end,
	.hooks.serve_instead = serve,
};
