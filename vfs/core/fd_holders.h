/*
 * Descriptors that there is no room for in the supervisor's table. Each guest process has a table as large as
 * ours, so together they can have more files open than we can. Small helper processes then hold O_PATH
 * handles for us, and end when we do.
 */
#pragma once

#include "base/base.h"

struct held_fd {
	struct fd_holder *holder; /* NULL for none */
	int number;
};

/* How many can be held where each process can have `limit` descriptors. */
size_t fd_holders_capacity(size_t limit);
/* `fd` stays the caller's. */
int fd_holders_add(struct fd_holder **holders, int fd, struct held_fd *held);
/* A new description of the file. */
int held_fd_open(struct held_fd held, int flags);
void held_fd_drop(struct held_fd *held);
void fd_holders_destroy(struct fd_holder **holders);
