/* Puts right the calls of a process that is watched; see watch.h. */
#pragma once

#include "emulation/net/calls/watch.h"

struct passing_call {
	struct task *task;
	int number;
	uint64_t args[6];
	long result; /* at the exit, where EINTR stands for any interruption */

	/* From the entry, if that was seen. */
	bool writes_datagram;
	int write_error;
	int selected_fd; /* plus 1: one with an error, among those that select is to read */
};

/* True if the call must not wait, since its result is known. */
bool watch_call_entry(struct passing_call *call);
void watch_call_exit(struct passing_call *call);

/* watched_waits.c: whether a poll, select or epoll_wait has to report that socket's error; and reporting it.
 */
bool wait_has_error(struct passing_call *call, int fd, const struct socket *socket);
void wait_add_error(struct passing_call *call, int fd, struct socket *socket);
