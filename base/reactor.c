#include <poll.h>

#include "base/clock.h"
#include "base/features.h"
#include "base/reactor_backend.h"

#define EXTRA_CALLBACKS 8

int reactor_choose_backend(struct reactor *reactor)
{
	if (reactor->backend)
		return 0;
	if (feature_allowed(FEATURE_IO_URING) && uring_backend.create(reactor) == 0) {
		reactor->backend = &uring_backend;
		return 0;
	}
	int err = epoll_backend.create(reactor);
	if (!err)
		reactor->backend = &epoll_backend;
	return err;
}

void reactor_destroy(struct reactor *reactor)
{
	if (reactor->backend)
		reactor->backend->destroy(reactor);
	*reactor = REACTOR_INIT;
}

unsigned io_op_events(const struct io_op *op)
{
	if (op->kind == IO_POLL)
		return op->events;
	return op->kind == IO_READ ? POLLIN : POLLOUT;
}

void reactor_finish(struct reactor *reactor, struct io_op *op, int result)
{
	op->state = IO_FINISHED;
	op->result = result;
	DL_APPEND(reactor->finished, op);
}

void reactor_start(struct reactor *reactor, struct io_op *op)
{
	op->state = IO_PENDING;
	op->awaiting_readiness = op->kind == IO_POLL;
	int err = reactor_choose_backend(reactor);
	if (err)
		reactor_finish(reactor, op, err);
	else
		reactor->backend->start(reactor, op);
}

void reactor_post(struct reactor *reactor, struct io_op *op)
{
	reactor_finish(reactor, op, 0);
}

int reactor_cancel(struct reactor *reactor, struct io_op *op)
{
	if (op->state == IO_IDLE)
		return -ECANCELED;
	if (op->state == IO_PENDING)
		reactor->backend->cancel(reactor, op);
	DL_DELETE(reactor->finished, op);
	op->state = IO_IDLE;
	return op->result;
}

static int compare_due(const struct timer *a, const struct timer *b)
{
	return a->due_ms > b->due_ms ? 1 : -1;
}

void timer_arm(struct reactor *reactor, struct timer *timer, uint64_t delay_ms)
{
	if (timer->armed)
		return;
	timer->armed = true;
	timer->due_ms = monotonic_ms() + MAX(delay_ms, 1);
	DL_INSERT_INORDER(reactor->timers, timer, compare_due);
}

void timer_disarm(struct reactor *reactor, struct timer *timer)
{
	if (timer->armed)
		DL_DELETE(reactor->timers, timer);
	timer->armed = false;
}

int reactor_timeout(const struct reactor *reactor)
{
	if (reactor->finished)
		return 0;
	if (!reactor->timers)
		return -1;
	uint64_t now = monotonic_ms(), due = reactor->timers->due_ms;
	return due > now ? (int)MIN(due - now, INT_MAX) : 0;
}

void reactor_dispatch(struct reactor *reactor, bool fd_is_readable)
{
	if (fd_is_readable)
		reactor->backend->collect(reactor);

	/* Those finished by now and a few more: a callback that starts another must not keep us here. */
	struct io_op *op;
	size_t count;
	DL_COUNT(reactor->finished, op, count);
	count += EXTRA_CALLBACKS;
	while (count-- && (op = reactor->finished)) {
		DL_DELETE(reactor->finished, op);
		op->state = IO_IDLE;
		op->done(op, op->result);
	}

	uint64_t now = reactor->timers ? monotonic_ms() : 0;
	while (reactor->timers && reactor->timers->due_ms <= now) {
		struct timer *timer = reactor->timers;
		timer_disarm(reactor, timer);
		timer->fire(timer);
	}
}
