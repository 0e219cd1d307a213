/* The reactor on io_uring. */
#include <liburing.h>
#include <poll.h>
#include <sys/epoll.h>

#include "base/message.h"
#include "base/reactor_backend.h"

#define RING_ENTRIES 64
#define MAX_SUBMIT_ATTEMPTS 200
#define CURRENT_POSITION ((uint64_t)-1)

/* liburing 2.3 declares wrappers for the requests below, but does not export them. */
static int ring_register(const struct io_uring *ring, unsigned request, const void *items, unsigned count)
{
	return or_errno(syscall(SYS_io_uring_register, ring->ring_fd, request, items, count));
}

/* A ring's operations bypass seccomp, so it is made unable to do any but ours. */
static int restrict_ring(struct io_uring *ring)
{
	struct io_uring_restriction allowed[] = {
		{.opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_READ},
		{.opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_WRITE},
		{.opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_FSYNC},
		{.opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_POLL_ADD},
		{.opcode = IORING_RESTRICTION_SQE_OP, .sqe_op = IORING_OP_ASYNC_CANCEL},
	};
	return ring_register(ring, IORING_REGISTER_RESTRICTIONS, allowed, ARRAY_SIZE(allowed))
		       ?: ring_register(ring, IORING_REGISTER_ENABLE_RINGS, NULL, 0);
}

static int create(struct reactor *reactor)
{
	AUTO_FREE struct io_uring *ring = NEW(struct io_uring);
	int err = io_uring_queue_init(RING_ENTRIES, ring, IORING_SETUP_R_DISABLED);
	if (err)
		return err;
	err = restrict_ring(ring);
	if (err) {
		io_uring_queue_exit(ring);
		return err;
	}
	reactor->fd = ring->ring_fd;
	reactor->state = TAKE(ring);
	return 0;
}

static void destroy(struct reactor *reactor)
{
	io_uring_queue_exit(reactor->state);
	free(reactor->state);
}

int io_uring_check(void)
{
	struct reactor probe = REACTOR_INIT;
	int err = create(&probe);
	if (!err)
		destroy(&probe);
	return err;
}

/*
 * The kernel refuses an entry when it is short of memory. Its owner would wait for ever, and it cannot be
 * taken back, so trapbox ends if that lasts. Since each is submitted at once, the queue never fills.
 */
static void submit(struct io_uring *ring)
{
	int result = io_uring_submit(ring);
	for (int attempt = 0; result <= 0 && attempt < MAX_SUBMIT_ATTEMPTS; attempt++) {
		usleep(1000);
		result = io_uring_submit(ring);
	}
	if (result > 0)
		return;
	report_errno(result, "io_uring takes no more work (TRAPBOX_DISABLE=io_uring does without it)");
	_exit(EXIT_TRAPBOX_ERROR);
}

static void start(struct reactor *reactor, struct io_op *op)
{
	struct io_uring_sqe *entry = io_uring_get_sqe(reactor->state);
	uint64_t offset = op->is_file ? (uint64_t)op->offset : CURRENT_POSITION;
	if (op->epoll >= 0)
		io_uring_prep_poll_add(entry, op->epoll, POLLIN);
	else if (op->awaiting_readiness)
		io_uring_prep_poll_add(entry, op->fd, io_op_events(op));
	else if (op->kind == IO_SYNC)
		io_uring_prep_fsync(entry, op->fd, op->flags & RWF_DSYNC ? IORING_FSYNC_DATASYNC : 0);
	else if (op->kind == IO_READ)
		io_uring_prep_read(entry, op->fd, op->data, op->size, offset);
	else
		io_uring_prep_write(entry, op->fd, op->data, op->size, offset);
	if (!op->awaiting_readiness && op->kind == IO_WRITE)
		entry->rw_flags = op->flags;
	io_uring_sqe_set_data(entry, op);
	submit(reactor->state);
}

/*
 * io_uring tells of what a waker claimed, where poll() and epoll ask the file again. So a pipe that is still
 * full can seem to have room, as on Linux 6.1, and Linux 6.18 gives EINVAL at a change of a terminal's modes.
 */
static int true_events(const struct io_op *op, int claimed)
{
	if (claimed < 0 && claimed != -EINVAL)
		return claimed;
	struct pollfd state = {op->fd, (short)io_op_events(op), 0};
	const int count = or_errno(poll(&state, 1, 0));
	return count < 0 && count != -EINTR ? count : state.revents;
}

/* io_uring always listens for POLLRDHUP too, so each poll of a half-closed socket would end at once. */
static void poll_through_epoll(struct io_op *op)
{
	if (op->epoll >= 0)
		return;
	op->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (epoll_ctl(op->epoll, EPOLL_CTL_ADD, op->fd, &(struct epoll_event){.events = io_op_events(op)}))
		close_fd(&op->epoll);
}

static void complete(struct reactor *reactor, struct io_uring_cqe *completion, const struct io_op *cancelling)
{
	struct io_op *op = io_uring_cqe_get_data(completion);
	int result = completion->res;
	io_uring_cqe_seen(reactor->state, completion);
	if (!op)
		return;
	if (op->awaiting_readiness)
		result = true_events(op, result) ?: (op == cancelling ? -ECANCELED : 0);
	if (op->awaiting_readiness && !result) {
		poll_through_epoll(op);
		start(reactor, op);
		return;
	}
	close_fd(&op->epoll);
	/* A descriptor that cannot be waited on by the read or write itself takes turns with a poll. */
	bool unfinished = op->kind != IO_POLL &&
			  (op->awaiting_readiness ? result >= 0 : result == -EAGAIN || result == -EINTR);
	if (unfinished && op != cancelling) {
		op->awaiting_readiness = !op->awaiting_readiness;
		start(reactor, op);
	} else {
		reactor_finish(reactor, op, unfinished ? -ECANCELED : result);
	}
}

static void cancel(struct reactor *reactor, struct io_op *op)
{
	struct io_uring_sqe *entry = io_uring_get_sqe(reactor->state);
	io_uring_prep_cancel(entry, op, 0);
	io_uring_sqe_set_data(entry, NULL);
	submit(reactor->state);
	while (op->state == IO_PENDING) {
		struct io_uring_cqe *completion;
		if (io_uring_wait_cqe(reactor->state, &completion) == 0)
			complete(reactor, completion, op);
	}
}

static void collect(struct reactor *reactor)
{
	struct io_uring_cqe *completion;
	for (int i = 0; i < RING_ENTRIES && io_uring_peek_cqe(reactor->state, &completion) == 0; i++)
		complete(reactor, completion, NULL);
}

/* What the page cache can serve is done by the time that it has been submitted. */
static void start_and_look(struct reactor *reactor, struct io_op *op)
{
	op->epoll = -1;
	start(reactor, op);
	if (op->is_file)
		collect(reactor);
}

const struct reactor_backend uring_backend = {create, destroy, start_and_look, cancel, collect};
