/*
 * wait4 passes, so a debugger's is found by stopping at all of its calls. That is slow, and lasts only until
 * its first: there it is made to add a filter that stops at that one call.
 */
#include <linux/filter.h>
#include <linux/seccomp.h>

#include "emulation/core/rewrite.h"
#include "emulation/measure/extra_traps.h"
#include "guest/protocol.h"
#include "supervisor/debug/debuggee.h"

static const struct sock_filter stop_at_wait[] = {
	BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_wait4, 1, 0),
	BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE),
};

static void start_wait_again(struct call *call, long *result, void *data UNUSED)
{
	if (*result > -ERESTARTSYS)
		debug_process(call->task->process)->wait_filter =
			*result ? FILTER_IS_RULED_OUT : FILTER_IS_ADDED;
	*result = -ERESTARTNOINTR;
}

/* Any guest may add a filter. */
static struct verdict add_filter(struct call *call)
{
	struct image {
		struct sock_fprog program;
		struct sock_filter instructions[ARRAY_SIZE(stop_at_wait)];
	} image;
	const uint64_t address = call_scratch(call, sizeof(image));
	memset(&image, 0, sizeof(image)); /* the padding too */
	image.program.len = ARRAY_SIZE(stop_at_wait);
	image.program.filter = (void *)(address + offsetof(struct image, instructions));
	memcpy(image.instructions, stop_at_wait, sizeof(stop_at_wait));
	const uint64_t args[6] = {SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, address,
				  FILTER_FOR_CHILD};
	return reply_as_with(call, SYS_seccomp, args, &image, sizeof(image), start_wait_again);
}

/* Descendants inherit the filter. The kernel looks only at the caller's children. */
static struct verdict let_wait(struct call *call UNUSED)
{
	return reply_continue();
}

call_handler *handler_of_wait(const struct task *task, int number)
{
	const struct sandbox *sandbox = task->sandbox;
	const enum wait_filter filter = debug_process(task->process)->wait_filter;
	const bool is_debugger = has_debuggees(task->process), is_trap = is_named_trap(sandbox, SYS_wait4);
	if (tracee_of(task)->state == TRACEE_AT_FILTER)
		return is_debugger ? serve_debuggers_wait : number == SYS_wait4 && !is_trap ? let_wait : NULL;
	if (!is_debugger || number != SYS_wait4 || filter == FILTER_IS_ADDED)
		return NULL;
	/* A notification would outrank the filter, and with no listener each new filter is amended. */
	return filter == FILTER_IS_RULED_OUT || is_trap || sandbox->traps_by_ptrace ? serve_debuggers_wait
										    : add_filter;
}

/* Its own filter might kill it for adding ours. */
void wait_filter_note_other(const struct call *call)
{
	enum wait_filter *filter = &debug_process(call->task->process)->wait_filter;
	if (call->args[3] != FILTER_FOR_CHILD && *filter != FILTER_IS_ADDED)
		*filter = FILTER_IS_RULED_OUT;
}
