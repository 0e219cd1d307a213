/*
 * read, write, poll and close do not trap, and there are things that a stand-in cannot tell them: that a
 * datagram socket has no peer, or has been refused. Nor do we hear of a close, so our copy keeps a socket in
 * its epoll sets.
 *
 * So at the moments when that matters, the process is *watched*: its next few calls stop at their entry and
 * exit, where the results are put right. Each process has a ration of such stops, which keeps their cost
 * small. None of this protects anything.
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

/* Whether a plain call on that datagram socket may fail at once. What lies outside answers later. */
bool datagram_may_fail_soon(const struct socket *socket);

/* NULL if that number is not watched. */
struct watched_socket *watched_at(struct watch *watch, int fd);
void watched_forget(struct watch *watch, struct watched_socket *watched);
/* One call has ended. */
void watch_count_call(struct watch *watch);

static inline bool is_watched_for_sockets(const struct task *task)
{
	return watch_of(task->process)->calls_left;
}
