/* What the reactor asks of io_uring and of epoll. */
#pragma once

#include "base/reactor.h"

struct reactor_backend {
	int (*create)(struct reactor *reactor);
	void (*destroy)(struct reactor *reactor);
	void (*start)(struct reactor *reactor, struct io_op *op);
	/* Returns once the operation has finished, with -ECANCELED or otherwise. */
	void (*cancel)(struct reactor *reactor, struct io_op *op);
	void (*collect)(struct reactor *reactor);
};

extern const struct reactor_backend uring_backend, epoll_backend;

void reactor_finish(struct reactor *reactor, struct io_op *op, int result);
/* The poll events that let `op` go on. */
unsigned io_op_events(const struct io_op *op);
