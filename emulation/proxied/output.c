/*
 * Writes to stdout and stderr pass the filter, since those are pipes or a terminal. A process that is about
 * to get a placeholder there is first made to add a filter that traps them. So is one that has closed either,
 * since any new descriptor may take that number.
 *
 * A guest that thwarts this writes only to the memfd, which counts as its memory.
 */
#include <linux/close_range.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>

#include "base/message.h"
#include "emulation/core/memory.h"
#include "emulation/exec/state.h"
#include "emulation/proxied/file.h"
#include "guest/protocol.h"

static const struct sock_filter trap_writes[] = {
	BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 2, 0),
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_writev, 1, 0),
	BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	/* Only the first filter can have a listener. For other descriptors, its verdict outranks this one. */
	BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE),
};

struct filter_image {
	struct sock_fprog program;
	struct sock_filter instructions[ARRAY_SIZE(trap_writes)];
};

static bool is_output(int fd)
{
	return fd == STDOUT_FILENO || fd == STDERR_FILENO;
}

static bool closes_output(const struct call *call)
{
	if (call->number == SYS_close)
		return is_output(arg_int(call, 0));
	return call->number == SYS_close_range && arg_flags(call, 0) <= STDERR_FILENO &&
	       !(arg_flags(call, 2) & CLOSE_RANGE_CLOEXEC);
}

static bool lacks_output(struct task *task)
{
	struct stat st;
	return descriptor_host_stat(task, STDOUT_FILENO, &st) ||
	       descriptor_host_stat(task, STDERR_FILENO, &st);
}

static bool needs_filter(const struct call *call)
{
	const struct process *process = call->task->process;
	struct descriptor source;
	/* Most programs close both as they exit, and then make no other call. */
	if (call->number == SYS_close || call->number == SYS_close_range)
		return false;
	if (proxied_process(process)->output_writes == OUTPUT_WAS_CLOSED)
		return true;
	if (call->number == SYS_dup2 || call->number == SYS_dup3)
		return is_output(arg_int(call, 1)) &&
		       descriptor_find(call->task, arg_int(call, 0), &source) == 0 &&
		       proxied_file_of(source.file);
	/* The other process could change our descriptors. */
	if (call->number == SYS_clone)
		return (call->args[0] & (CLONE_FILES | CLONE_THREAD)) == CLONE_FILES;
	/* It has just come through an exec, which closes some. */
	return process_exec(process)->plan && lacks_output(call->task);
}

static void give_up(const struct call *call, long err)
{
	MESSAGES_TO(sandbox_of(call)->messages);
	report_errno((int)err, "killed process %d, since its output cannot be proxied",
		     call->task->process->pid);
	kill(call->task->process->pid, SIGKILL);
}

static void start_call_again(struct call *call, long *result, void *data UNUSED)
{
	if (*result == 0)
		proxied_process(call->task->process)->output_writes = OUTPUT_WRITES_TRAP;
	else if (*result > -ERESTARTSYS)
		give_up(call, *result > 0 ? -EBUSY : *result);
	*result = -ERESTARTNOINTR;
}

static struct verdict add_filter_first(struct call *call)
{
	if (!THE_HOOK(is_in_traced_call, call->task))
		return reply_retrace(call);
	const uint64_t address = call_scratch(call, sizeof(struct filter_image));
	struct filter_image image;
	memset(&image, 0, sizeof(image)); /* the padding too */
	image.program.len = ARRAY_SIZE(trap_writes);
	image.program.filter = (void *)(address + offsetof(struct filter_image, instructions));
	memcpy(image.instructions, trap_writes, sizeof(trap_writes));
	int err = guest_write(call, address, &image, sizeof(image));
	if (err)
		return reply_error(err);
	call->number = SYS_seccomp;
	memcpy(call->args,
	       (uint64_t[]){SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, address, FILTER_FOR_CHILD},
	       4 * sizeof(*call->args));
	/* So that it runs without trapping once more. Any guest may add a filter. */
	call->task->retrace = RETRACE_RUNNING;
	return reply_continue_then(call, start_call_again, NULL);
}

bool proxied_io_guard_output(struct call *call, struct verdict *verdict)
{
	struct process *process = call->task->process;
	/* Init closes everything, but each command gets new streams before its exec. */
	if (proxied_process(process)->output_writes == OUTPUT_WRITES_TRAP ||
	    sandbox_of(call)->traps_by_ptrace || !process->program)
		return false;
	if (closes_output(call))
		proxied_process(process)->output_writes = OUTPUT_WAS_CLOSED;
	if (!needs_filter(call))
		return false;
	*verdict = add_filter_first(call);
	return true;
}

/* These trap only for the guard to see. Any descriptor may be copied or closed. */
#define DEFINE_WATCHED(name)                                    \
	struct verdict proxied_##name(struct call *call UNUSED) \
	{                                                       \
		return reply_continue_at_once();                \
	}

DEFINE_WATCHED(dup2)
DEFINE_WATCHED(dup3)
DEFINE_WATCHED(close_range)
