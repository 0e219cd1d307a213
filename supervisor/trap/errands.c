#include "supervisor/trap/errands.h"

#include "supervisor/trap/diversion.h"
#include "supervisor/trap/receipt.h"

struct running_errand {
	struct diversion diversion;
	struct errand errand;
	int own_blocking_call, received;
	uint64_t receipt;
};

static struct running_errand *running(const struct task *task)
{
	return CONTAINER_OF(tracee_of(task)->diversion, struct running_errand, diversion);
}

static void go_on(struct task *task, int number, const uint64_t args[6], void (*next)(struct task *, long))
{
	running(task)->diversion.on_result = next;
	diversion_call(task, number, args);
}

static void come_back(struct task *task, long result UNUSED)
{
	task->blocking_call = running(task)->own_blocking_call;
	/* The kernel restarts a call only on its way past signals. */
	tracee_of(task)->wants_stop |= call_result_in(&running(task)->diversion.own_registers) < 0;
	diversion_end(task);
}

static void close_source(struct task *task, long result UNUSED)
{
	go_on(task, SYS_close, (uint64_t[6]){running(task)->errand.fd}, come_back);
}

static void close_received(struct task *task, long result UNUSED)
{
	go_on(task, SYS_close, (uint64_t[6]){running(task)->received}, close_source);
}

static void move_received(struct task *task, long result)
{
	struct running_errand *state = running(task);
	state->received = receipt_read(task, state->receipt, result);
	const int flags = state->errand.close_on_exec ? O_CLOEXEC : 0;
	if (state->received < 0)
		close_source(task, 0);
	else
		go_on(task, SYS_dup3, (uint64_t[6]){state->received, state->errand.target, flags},
		      close_received);
}

void errand_begin(struct task *task)
{
	if (!errand_of(task)->is_pending || tracee_of(task)->diversion || tracee_of(task)->traced)
		return;
	const struct errand errand = *errand_of(task);
	errand_of(task)->is_pending = false;
	struct running_errand *state = NEW(struct running_errand);
	*state = (struct running_errand){.errand = errand, .own_blocking_call = task->blocking_call};
	if (!diversion_begin(task, &state->diversion))
		return;
	const registers *own = &state->diversion.own_registers;
	state->diversion.site = errand.site ?: instruction_pointer_in(own) - SYSCALL_INSTRUCTION_BYTES;
	state->receipt = scratch_below(stack_pointer_in(own), sizeof(struct receipt));
	/* If it has gone on meanwhile, the numbers may mean other files. */
	if (instruction_pointer_in(own) - state->diversion.site > SYSCALL_INSTRUCTION_BYTES)
		come_back(task, 0);
	else if (errand.target < 0 || receipt_write(task, state->receipt))
		close_source(task, 0);
	else
		go_on(task, SYS_recvmsg,
		      (uint64_t[6]){errand.fd, state->receipt, MSG_DONTWAIT | MSG_CMSG_CLOEXEC},
		      move_received);
}
