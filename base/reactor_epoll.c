/* The reactor on epoll: try the operation, and if it would block, try again when the descriptor is ready. */
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "base/reactor_backend.h"

/* epoll takes a descriptor once, so the operations on one share a registration. */
struct waiters {
	int fd;
	bool registered;
	struct io_op *ops;
	UT_hash_handle hh;
};

struct epoll_state {
	struct waiters *by_fd;
};

static int create(struct reactor *reactor)
{
	int fd = or_errno(epoll_create1(EPOLL_CLOEXEC));
	if (fd < 0)
		return fd;
	reactor->fd = fd;
	reactor->state = NEW(struct epoll_state);
	return 0;
}

static void destroy(struct reactor *reactor)
{
	close(reactor->fd);
	free(reactor->state);
}

/* A file cannot be waited for, so this takes as long as the disk does. */
static int use_file(const struct io_op *op)
{
	if (op->kind == IO_SYNC)
		return or_errno(op->flags & RWF_DSYNC ? fdatasync(op->fd) : fsync(op->fd));
	if (op->kind == IO_READ)
		return or_errno(pread(op->fd, op->data, op->size, op->offset));
	return or_errno(pwritev2(op->fd, &(struct iovec){op->data, op->size}, 1, op->offset, op->flags));
}

static int attempt(const struct io_op *op)
{
	if (op->is_file)
		return use_file(op);
	/* MSG_DONTWAIT, because someone else may own a socket's O_NONBLOCK flag. */
	bool reading = op->kind == IO_READ;
	int result = or_errno(reading ? recv(op->fd, op->data, op->size, MSG_DONTWAIT)
				      : send(op->fd, op->data, op->size, MSG_DONTWAIT | MSG_NOSIGNAL));
	if (result != -ENOTSOCK)
		return result;
	return or_errno(reading ? read(op->fd, op->data, op->size) : write(op->fd, op->data, op->size));
}

static void finish_waiter(struct reactor *reactor, struct waiters *waiters, struct io_op *op, int result)
{
	DL_DELETE(waiters->ops, op); // NOLINT(clang-analyzer-core.NullDereference): `op` is in the list
	reactor_finish(reactor, op, result);
}

static void update_registration(struct reactor *reactor, struct waiters *waiters)
{
	struct epoll_state *state = reactor->state;
	struct epoll_event event = {.data.fd = waiters->fd};
	struct io_op *op;
	DL_FOREACH(waiters->ops, op)
		event.events |= io_op_events(op);
	if (waiters->ops) {
		int action = waiters->registered ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
		int err = or_errno(epoll_ctl(reactor->fd, action, waiters->fd, &event));
		waiters->registered = true;
		if (!err)
			return;
		/* epoll refuses files, which poll() finds always ready. */
		while ((op = waiters->ops)) {
			bool is_ready = err == -EPERM && op->kind == IO_POLL;
			finish_waiter(reactor, waiters, op, is_ready ? (int)op->events : err);
		}
	}
	epoll_ctl(reactor->fd, EPOLL_CTL_DEL, waiters->fd, NULL);
	HASH_DEL(state->by_fd, waiters); // NOLINT(clang-analyzer-core.NullDereference): they are in the table
	free(waiters);
}

static struct waiters *waiters_of(struct reactor *reactor, int fd)
{
	struct epoll_state *state = reactor->state;
	struct waiters *waiters;
	HASH_FIND_INT(state->by_fd, &fd, waiters);
	if (!waiters) {
		waiters = NEW(struct waiters);
		waiters->fd = fd;
		HASH_ADD_INT(state->by_fd, fd, waiters);
	}
	return waiters;
}

static void start(struct reactor *reactor, struct io_op *op)
{
	int result = op->kind == IO_POLL ? -EAGAIN : attempt(op);
	if (result != -EAGAIN) {
		reactor_finish(reactor, op, result);
		return;
	}
	struct waiters *waiters = waiters_of(reactor, op->fd);
	DL_APPEND(waiters->ops, op);
	update_registration(reactor, waiters);
}

static void cancel(struct reactor *reactor, struct io_op *op)
{
	struct waiters *waiters = waiters_of(reactor, op->fd);
	finish_waiter(reactor, waiters, op, -ECANCELED);
	update_registration(reactor, waiters);
}

static void collect(struct reactor *reactor)
{
	struct epoll_event events[64];
	int count = epoll_wait(reactor->fd, events, ARRAY_SIZE(events), 0);
	for (int i = 0; i < count; i++) {
		/* Not by a pointer, since a registration that could not be removed outlives its waiters. */
		struct waiters *waiters = waiters_of(reactor, events[i].data.fd);
		struct io_op *op, *next;
		DL_FOREACH_SAFE(waiters->ops, op, next) {
			int ready = (int)(events[i].events & (io_op_events(op) | EPOLLERR | EPOLLHUP));
			if (!ready)
				continue;
			int result = op->kind == IO_POLL ? ready : attempt(op);
			if (result != -EAGAIN)
				finish_waiter(reactor, waiters, op, result);
		}
		update_registration(reactor, waiters);
	}
}

const struct reactor_backend epoll_backend = {create, destroy, start, cancel, collect};
