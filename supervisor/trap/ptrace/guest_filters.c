/*
 * A filter that a guest adds would judge borrowed calls too, and might kill for a recvmsg that the program
 * never made. So it is given a first rule that traces whatever bears the mark. That opens no hole in it: a
 * call that the guest itself marks is refused at that stop.
 */
#include <linux/filter.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "emulation/core/memory.h"
#include "supervisor/trap/ptrace/stopped_call.h"

#define PROGRAM_ARGUMENT 2
#define MARK_OFFSET offsetof(struct seccomp_data, args[5])

static const struct sock_filter first_rule[] = {
	BPF_STMT(BPF_LD | BPF_W | BPF_ABS, MARK_OFFSET),
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)BORROWED_MARK, 0, 3),
	BPF_STMT(BPF_LD | BPF_W | BPF_ABS, MARK_OFFSET + sizeof(uint32_t)),
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, BORROWED_MARK >> 32, 0, 1),
	BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE),
	BPF_STMT(BPF_LD | BPF_IMM, 0),
};

struct amended_filter {
	struct sock_fprog program;
	struct sock_filter instructions[BPF_MAXINSNS];
};

static bool adds_filter(const struct call *call)
{
	if (call->number == SYS_prctl)
		return arg_int(call, 0) == PR_SET_SECCOMP && call->args[1] == SECCOMP_MODE_FILTER;
	return call->number == SYS_seccomp && arg_int(call, 0) == SECCOMP_SET_MODE_FILTER;
}

static bool read_and_amend(const struct call *call, struct amended_filter *amended)
{
	struct sock_fprog own;
	if (guest_read(call, call->args[PROGRAM_ARGUMENT], &own, sizeof(own)) || !own.len ||
	    own.len > BPF_MAXINSNS - ARRAY_SIZE(first_rule))
		return false;
	amended->program.len = ARRAY_SIZE(first_rule) + own.len;
	void *rest = mempcpy(amended->instructions, first_rule, sizeof(first_rule));
	return guest_read(call, (uintptr_t)own.filter, rest, own.len * sizeof(struct sock_filter)) == 0;
}

/* The handler has let the call through whatever its program is, so a swap of the copy gains nothing. */
bool add_amended_filter(const struct call *call, long *result)
{
	struct task *task = call->task;
	if (!task->sandbox->traps_by_ptrace || !adds_filter(call))
		return false;
	AUTO_FREE struct amended_filter *amended = NEW(struct amended_filter);
	if (!read_and_amend(call, amended))
		return false;
	long copy = borrow_call(
		task, SYS_mmap,
		(uint64_t[5]){0, sizeof(*amended), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1});
	if (copy < 0)
		return false;
	amended->program.filter = (void *)(copy + offsetof(struct amended_filter, instructions));
	*result =
		guest_write(call, copy, amended, sizeof(*amended))
			?: borrow_call(task, call->number, (uint64_t[5]){call->args[0], call->args[1], copy});
	borrow_call(task, SYS_munmap, (uint64_t[5]){copy, sizeof(*amended)});
	return true;
}
