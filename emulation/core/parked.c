/*
 * Calls that wait in the supervisor. No signal reaches a task whose notification has been received, and the
 * tracer is not told of it, so a timer looks at the pending signals of those that wait.
 */
#include "emulation/core/call.h"
#include "emulation/core/host_task.h"
#include "emulation/core/sandbox.h"

#define TICK_MS 5
/* The rest get their turn at later ticks, so that a crowd of waiters cannot keep us busy. */
#define MAX_CHECKS_PER_TICK 32

struct parked_calls {
	struct sandbox *sandbox;
	struct parked *all;
	struct timer tick;
};

SANDBOX_STATE(parked_in, parked_calls, parked_part)

static bool has_signal_to_take(const struct task *task)
{
	struct host_signals signals;
	return host_signals_read(task->tid, &signals) == 0 &&
	       (signals.pending & ~signals.blocked & ~signals.without_effect);
}

static void unlist(struct parked *parked)
{
	DL_DELETE(parked_in(sandbox_of(&parked->call))->all, parked);
	parked->call.task->parked = NULL;
}

void parked_abandon(struct parked *parked)
{
	unlist(parked);
	parked->release(parked);
}

void parked_finish(struct parked *parked, struct verdict verdict)
{
	/* First, so that what it held is closed before the guest goes on. */
	struct call call = parked->call;
	parked_abandon(parked);
	call_answer(&call, verdict);
}

static bool try_to_finish(struct parked *parked)
{
	struct verdict verdict = parked->retry ? parked->retry(parked) : (struct verdict){VERDICT_PARKED, 0};
	if (verdict.kind != VERDICT_PARKED)
		parked_finish(parked, verdict);
	return verdict.kind != VERDICT_PARKED;
}

void parked_interrupt(struct parked *parked)
{
	parked->call.transport->interrupt(&parked->call);
	parked_finish(parked, reply_result(parked->progress
						   ?: parked->never_restarts ? -ERESTARTNOHAND
									     : -ERESTARTSYS));
}

bool parked_was_woken_in_vain(const struct parked *parked)
{
	struct host_signals signals;
	if (host_signals_read(parked->call.task->tid, &signals) || !signals.without_effect)
		return false;
	const uint64_t due = signals.pending & ~signals.blocked;
	/* With no signal, its process may be stopping. It joins in, unless that would lose its timeout. */
	return due ? !(due & ~signals.without_effect) : parked->never_restarts;
}

static void check(struct parked *parked)
{
	if (try_to_finish(parked) || parked->ignores_signals)
		return;
	const struct transport *transport = parked->call.transport;
	bool is_told = transport->wait_for_signal && transport->wait_for_signal(&parked->call);
	if (!is_told && has_signal_to_take(parked->call.task))
		parked_interrupt(parked);
}

/* Finishing one call may finish others, so each turn starts again from the head of the list. */
static struct parked *take_turn(struct sandbox *sandbox)
{
	struct parked *parked = parked_in(sandbox)->all;
	DL_DELETE(parked_in(sandbox)->all, parked);
	DL_APPEND(parked_in(sandbox)->all, parked);
	return parked;
}

static size_t count_parked(const struct sandbox *sandbox)
{
	size_t count;
	const struct parked *parked;
	DL_COUNT(parked_in(sandbox)->all, parked, count);
	return count;
}

/* The init of a long-lived sandbox is always waiting, and should not keep an idle supervisor awake. */
static bool needs_ticks(const struct sandbox *sandbox)
{
	const struct parked *first = parked_in(sandbox)->all;
	return first && (first->next || first->retry || !first->ignores_signals);
}

static void tick(struct timer *timer)
{
	struct sandbox *sandbox = CONTAINER_OF(timer, struct parked_calls, tick)->sandbox;
	vfs_tidy(&sandbox->vfs);
	for (size_t turns = MIN(count_parked(sandbox), MAX_CHECKS_PER_TICK); turns && parked_in(sandbox)->all;
	     turns--)
		check(take_turn(sandbox));
	if (needs_ticks(sandbox))
		timer_arm(sandbox->reactor, timer, TICK_MS);
}

void parked_retry_now(struct sandbox *sandbox, struct verdict (*retry)(struct parked *parked))
{
	for (size_t turns = count_parked(sandbox); turns && parked_in(sandbox)->all; turns--) {
		struct parked *parked = take_turn(sandbox);
		if (parked->retry == retry)
			try_to_finish(parked);
	}
}

struct verdict call_park(const struct call *call, struct parked *parked)
{
	struct sandbox *sandbox = sandbox_of(call);
	parked->call = *call;
	call->task->parked = parked;
	DL_APPEND(parked_in(sandbox)->all, parked);
	timer_arm(sandbox->reactor, &parked_in(sandbox)->tick, TICK_MS);
	return (struct verdict){VERDICT_PARKED, 0};
}

struct plain_wait {
	struct parked parked;
	call_handler *attempt;
};

static struct verdict retry_plain_wait(struct parked *parked)
{
	return CONTAINER_OF(parked, struct plain_wait, parked)->attempt(&parked->call);
}

static void release_plain_wait(struct parked *parked)
{
	free(CONTAINER_OF(parked, struct plain_wait, parked));
}

struct verdict call_try_until_done(struct call *call, call_handler *attempt)
{
	struct verdict verdict = attempt(call);
	if (verdict.kind != VERDICT_PARKED)
		return verdict;
	struct plain_wait *wait = NEW(struct plain_wait);
	*wait = (struct plain_wait){{.retry = retry_plain_wait, .release = release_plain_wait}, attempt};
	return call_park(call, &wait->parked);
}

static void init(struct sandbox *sandbox)
{
	*parked_in(sandbox) = (struct parked_calls){sandbox, .tick.fire = tick};
}

static void destroy(struct sandbox *sandbox)
{
	timer_disarm(sandbox->reactor, &parked_in(sandbox)->tick);
}

static void abandon_call(struct task *task)
{
	if (task->parked)
		parked_abandon(task->parked);
}

struct part parked_part = {
	.sandbox_bytes = sizeof(struct parked_calls),
	.hooks.sandbox_init = init,
	.hooks.sandbox_destroy = destroy,
	.hooks.task_end = abandon_call,
};
