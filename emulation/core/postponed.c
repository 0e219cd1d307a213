#include "emulation/core/postponed.h"

#include "emulation/core/dispatch.h"
#include "emulation/core/events.h"
#include "emulation/core/sandbox.h"

#define MAX_TICKS_FOR_DELIVERY 20

struct postponed {
	struct parked parked;
	bool (*is_ready)(const struct call *call); /* NULL if it waits for a copy */
	struct copy_wait wait;
	unsigned ticks_for_delivery;
	struct io_op turn;
};

static void take_turn(struct io_op *op, int result UNUSED)
{
	struct postponed *postponed = CONTAINER_OF(op, struct postponed, turn);
	struct call call = postponed->parked.call;
	struct copy_wait wait = postponed->wait;
	postponed->wait.copy = NULL;
	parked_abandon(&postponed->parked);
	dispatch_again(&call, &wait);
	copy_wait_end(&wait);
}

/* While a descriptor is on its way, an open may come back as a new call, which would not find the draft. */
static bool copy_is_ready(struct postponed *postponed)
{
	const struct call *call = &postponed->parked.call;
	return copy_wait_is_over(&postponed->wait) &&
	       !(ASK_HOOKS(fd_is_on_its_way, sandbox_of(call)) &&
		 ++postponed->ticks_for_delivery < MAX_TICKS_FOR_DELIVERY);
}

/* Not from here, since the handler may park the call anew. */
static struct verdict retry(struct parked *parked)
{
	struct postponed *postponed = CONTAINER_OF(parked, struct postponed, parked);
	if (postponed->turn.state == IO_IDLE &&
	    (postponed->is_ready ? postponed->is_ready(&parked->call) : copy_is_ready(postponed)))
		reactor_post(sandbox_of(&parked->call)->reactor, &postponed->turn);
	return (struct verdict){.kind = VERDICT_PARKED};
}

static void release(struct parked *parked)
{
	struct postponed *postponed = CONTAINER_OF(parked, struct postponed, parked);
	reactor_cancel(sandbox_of(&parked->call)->reactor, &postponed->turn);
	copy_wait_end(&postponed->wait);
	free(postponed);
}

static struct postponed *postponed_new(void)
{
	struct postponed *postponed = NEW(struct postponed);
	postponed->parked = (struct parked){.retry = retry, .release = release, .ignores_signals = true};
	postponed->turn.done = take_turn;
	return postponed;
}

struct verdict call_postpone(const struct call *call, bool (*is_ready)(const struct call *call))
{
	struct postponed *postponed = postponed_new();
	postponed->is_ready = is_ready;
	return call_park(call, &postponed->parked);
}

struct verdict call_run_copying(struct call *call, call_handler *handler, struct copy_wait *wait)
{
	if (!call_may_change_file(call))
		return handler(call);
	wait->is_waiting = false;
	current_request.copy_wait = wait;
	struct verdict verdict = handler(call);
	current_request.copy_wait = NULL;
	if (!wait->is_waiting || verdict.kind != VERDICT_RESULT || verdict.value >= 0)
		return verdict;
	call->comes_again = true;
	struct postponed *postponed = postponed_new();
	postponed->wait = *wait;
	wait->copy = NULL;
	return call_park(call, &postponed->parked);
}
