#include "emulation/net/calls/watch.h"

#include "base/clock.h"
#include "emulation/net/interfaces.h"

#define USUAL_CALLS 64
#define CALLS_AFTER_ERROR 256
/* A process earns one watched call each millisecond, and can save up this many. Half are kept for errors. */
#define MOST_SAVED_CALLS 8192
/* A busy server always has a client waiting, and would pay for each. */
#define WATCHED_ARRIVALS 16

static void pay(struct watch *watch)
{
	const uint64_t now = monotonic_ms();
	watch->paid_until_ms = MAX(watch->paid_until_ms, now) + 1;
}

static bool can_pay(const struct watch *watch, unsigned calls)
{
	return watch->paid_until_ms <
	       monotonic_ms() + MOST_SAVED_CALLS / (calls == CALLS_AFTER_ERROR ? 1 : 2);
}

struct watched_socket *watched_at(struct watch *watch, int fd)
{
	for (unsigned i = 0; i < watch->count; i++)
		if (watch->sockets[i].fd == fd)
			return &watch->sockets[i];
	return NULL;
}

void watched_forget(struct watch *watch, struct watched_socket *watched)
{
	memmove(watched, watched + 1, (watch->sockets + --watch->count - watched) * sizeof(*watched));
}

/* The task that last used the socket, or NULL if its process cannot be watched now. */
static struct task *begin(const struct socket *socket, unsigned calls)
{
	struct task *task = task_find(socket->network->sandbox, socket->holder);
	if (!task || !can_pay(watch_of(task->process), calls))
		return NULL;
	struct watch *watch = watch_of(task->process);
	struct watched_socket added = {.fd = socket->holder_fd, .id = socket->file.id};
	struct watched_socket *old = watched_at(watch, added.fd);
	added.is_in_epoll_set = old && same_file(old->id, added.id) && old->is_in_epoll_set;
	if (old || watch->count == MAX_WATCHED_SOCKETS)
		watched_forget(watch, old ?: watch->sockets);
	watch->sockets[watch->count++] = added;
	watch->calls_left = MAX(watch->calls_left, calls);
	return task;
}

/* Any stop will do, since it goes on from there as a watched task. */
static void stop(const struct task *task)
{
	if (task->parked || THE_HOOK(is_diverted, task))
		return;
	pay(watch_of(task->process));
	THE_HOOK(interrupt, task);
}

bool datagram_may_fail_soon(const struct socket *socket)
{
	return socket->queue && socket->family != AF_NETLINK &&
	       (socket->error || socket->returned || socket->state != SOCKET_CONNECTED ||
		socket->family == AF_UNIX || is_guest_address(peer_endpoint(socket).ip));
}

void watch_first_use(const struct call *call, struct socket *socket)
{
	if (datagram_may_fail_soon(socket) && begin(socket, USUAL_CALLS))
		call->transport->interrupt(call);
}

void watch_for_close(struct socket *socket)
{
	if (socket->waits || socket->watched_arrivals >= WATCHED_ARRIVALS)
		return;
	socket->watched_arrivals++;
	const struct task *task = begin(socket, USUAL_CALLS);
	if (task)
		stop(task);
}

/* Any thread may be waiting for it. */
void watch_for_error(struct socket *socket)
{
	const struct task *holder = begin(socket, CALLS_AFTER_ERROR);
	for (const struct task *task = holder ? holder->process->threads : NULL;
	     task && can_pay(watch_of(task->process), CALLS_AFTER_ERROR); task = task->next_thread)
		stop(task);
}

void watch_count_call(struct watch *watch)
{
	pay(watch);
	if (!watch->count || watch->calls_left <= 1)
		watch->count = watch->calls_left = 0;
	else
		watch->calls_left--;
}
