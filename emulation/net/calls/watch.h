/*
 * read, write, poll and close do not trap, and there are things that a stand-in cannot tell them: that a
 * datagram socket has no peer, or has been refused. Nor do we hear of a close, so our copy keeps a socket in
 * its epoll sets.
 *
 * So at the moments when that matters, the process is *watched*: its next few calls stop at their entry and
 * exit, where the results are put right. Each process has a ration of such stops, which keeps their cost small.
 * None of this protects anything.
 */
#pragma once

#include "emulation/net/socket.h"

#define MAX_WATCHED_SOCKETS 8

struct watched_socket {
	int fd;
	struct file_id id;
	bool is_in_epoll_set;
};

struct watch {
	struct watched_socket sockets[MAX_WATCHED_SOCKETS]; /* the oldest first */
	unsigned count, calls_left;
	uint64_t paid_until_ms;
};

PROCESS_STATE(watch_of, watch, network_part)

/* A datagram socket has been made, bound or connected, and the first use of it comes soon. */
void watch_first_use(const struct call *call, struct socket *socket);
/* A listener has a client that nobody is waiting for. */
void watch_for_close(struct socket *socket);
void watch_for_error(struct socket *socket);

/* For the tracer. */
static inline bool is_watched_for_sockets(const struct task *task)
{
	return watch_of(task->process)->calls_left;
}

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

/* watched_waits.c: whether a poll, select or epoll_wait has to report that socket's error; and reporting it. */
bool wait_has_error(struct passing_call *call, int fd, const struct socket *socket);
void wait_add_error(struct passing_call *call, int fd, struct socket *socket);
