#include "emulation/core/restarts.h"

#include "base/clock.h"
#include "emulation/core/sandbox.h"

/* The handler may never return, or the fast path may serve the call. */
#define MOST_WAIT_NS 2000000

struct sender {
	struct parked parked;
	call_handler *send;
	pid_t target;
	uint64_t deadline_ns;
};

static struct verdict retry(struct parked *parked)
{
	const struct sender *sender = CONTAINER_OF(parked, struct sender, parked);
	struct task *target = task_find(sandbox_of(&parked->call), sender->target);
	if (target && target->restart && monotonic_ns() < sender->deadline_ns)
		return (struct verdict){.kind = VERDICT_PARKED};
	if (target)
		target->restart = RESTART_NONE;
	return sender->send(&parked->call);
}

static void release(struct parked *parked)
{
	free(CONTAINER_OF(parked, struct sender, parked));
}

void restart_end(struct task *task)
{
	const bool is_awaited = task->restart == RESTART_AWAITED;
	task->restart = RESTART_NONE;
	if (is_awaited)
		parked_retry_now(task->sandbox, retry);
}

struct verdict send_after_restart(struct call *call, struct task *target, call_handler *send)
{
	if (!target || !target->restart || target == call->task)
		return send(call);
	target->restart = RESTART_AWAITED;
	struct sender *sender = NEW(struct sender);
	*sender = (struct sender){{.retry = retry, .release = release, .ignores_signals = true},
				  send,
				  target->tid,
				  monotonic_ns() + MOST_WAIT_NS};
	return call_park(call, &sender->parked);
}
