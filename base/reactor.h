/*
 * Reads, writes, waits and timers that finish later, on io_uring or, where that is refused, on epoll.
 *
 * The caller owns each operation and timer, and keeps it, its buffer and its descriptor alive until the
 * callback has run or it has been cancelled. Callbacks run only from reactor_dispatch().
 */
#pragma once

#include "base/base.h"

enum io_kind {
	IO_READ,
	IO_WRITE,
	IO_POLL,
	IO_SYNC,
};

struct io_op {
	enum io_kind kind;
	int fd; /* a file, a socket, or non-blocking */
	void *data;
	size_t size;
	unsigned events; /* for IO_POLL */
	/* For a regular file that is used at an offset. */
	bool is_file;
	off_t offset;
	int flags; /* RWF_*; for IO_SYNC, RWF_DSYNC means data only */
	/* `result` is a count of bytes, the poll events, or a negative errno. */
	void (*done)(struct io_op *op, int result);

	enum {
		IO_IDLE,
		IO_PENDING,
		IO_FINISHED
	} state;
	bool awaiting_readiness;
	int epoll; /* that io_uring polls in place of `fd`, or -1 */
	int result;
	struct io_op *prev, *next;
};

struct timer {
	void (*fire)(struct timer *timer);

	bool armed;
	uint64_t due_ms;
	struct timer *prev, *next;
};

struct reactor {
	const struct reactor_backend *backend; /* chosen at the first operation */
	void *state;
	int fd; /* readable when there is something to dispatch; -1 until the first operation */
	struct io_op *finished;
	struct timer *timers;
};

#define REACTOR_INIT ((struct reactor){.fd = -1})
/* Otherwise that is left to the first operation. */
int reactor_choose_backend(struct reactor *reactor);
void reactor_destroy(struct reactor *reactor);

void reactor_start(struct reactor *reactor, struct io_op *op);
/* Has the callback run soon, with a result of 0 and nothing done. */
void reactor_post(struct reactor *reactor, struct io_op *op);
/* The callback will not run. Returns the result if the operation had finished, else -ECANCELED. */
int reactor_cancel(struct reactor *reactor, struct io_op *op);

/* Leaves a timer that is already armed as it is. */
void timer_arm(struct reactor *reactor, struct timer *timer, uint64_t delay_ms);
void timer_disarm(struct reactor *reactor, struct timer *timer);

/* How long the owner may sleep on `fd`, as poll() takes it. */
int reactor_timeout(const struct reactor *reactor);
void reactor_dispatch(struct reactor *reactor, bool fd_is_readable);

/* 0 if this host lets us use io_uring, else why not. */
int io_uring_check(void);
