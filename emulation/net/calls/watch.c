#include "emulation/net/calls/watch.h"

#include <sys/epoll.h>

#include "base/clock.h"
#include "emulation/core/table.h"
#include "emulation/net/datagram.h"
#include "emulation/net/datagram_errors.h"
#include "emulation/net/interfaces.h"
#include "emulation/net/listener.h"

#define USUAL_CALLS 64
#define CALLS_AFTER_ERROR 256
/* A process earns one watched call each millisecond, and can save up this many. Half are kept for errors. */
#define MOST_SAVED_CALLS 8192
/* A server's first few are enough for one that closes right away, as tests do. */
#define WATCHED_ARRIVALS 2
#define MAX_DESCRIPTORS_TO_SCAN 2048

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

static struct watched_socket *find(struct watch *watch, int fd)
{
	for (unsigned i = 0; i < watch->count; i++)
		if (watch->sockets[i].fd == fd)
			return &watch->sockets[i];
	return NULL;
}

static void forget(struct watch *watch, struct watched_socket *watched)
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
	struct watched_socket *old = find(watch, added.fd);
	added.is_in_epoll_set = old && same_file(old->id, added.id) && old->is_in_epoll_set;
	if (old || watch->count == MAX_WATCHED_SOCKETS)
		forget(watch, old ?: watch->sockets);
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

/* Whatever lies outside answers late, and then the watch begins anew. */
static bool needs_watching(const struct socket *socket)
{
	if (!socket->queue)
		return listener_has_arrivals(socket);
	return socket->family != AF_NETLINK &&
	       (socket->error || socket->queue->returned || socket->state != SOCKET_CONNECTED ||
		socket->family == AF_UNIX || is_guest_address(peer_endpoint(socket).ip));
}

void watch_first_use(const struct call *call, struct socket *socket)
{
	if (socket->queue && needs_watching(socket) && begin(socket, USUAL_CALLS))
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

static struct socket *record_of(const struct task *task, const struct watched_socket *watched)
{
	return socket_of_file(guest_file_find(task->sandbox, watched->id));
}

static struct socket *watched_socket(struct task *task, const struct watched_socket *watched)
{
	struct stat st;
	return watched && !descriptor_host_stat(task, watched->fd, &st) &&
			       same_file(file_id_of(&st), watched->id)
		       ? record_of(task, watched)
		       : NULL;
}

/* The datagram socket that a call reads or writes, unless that call traps and so needs no help. */
static struct socket *socket_used(const struct passing_call *call, int plain, int vectored, int addressed)
{
	struct task *task = call->task;
	if (call->number != plain && call->number != vectored &&
	    (call->number != addressed ||
	     syscall_treatment(task->sandbox->replaced_calls, call->number, call->args) != TREAT_PASS))
		return NULL;
	struct socket *socket = watched_socket(task, find(watch_of(task->process), (int)call->args[0]));
	return socket && socket->queue ? socket : NULL;
}

static struct socket *socket_written(const struct passing_call *call)
{
	return socket_used(call, SYS_write, SYS_writev, SYS_sendto);
}

static struct socket *refused_socket_read(const struct passing_call *call)
{
	struct socket *socket = socket_used(call, SYS_read, SYS_readv, SYS_recvfrom);
	return socket && socket->error && socket_is_inet(socket) ? socket : NULL;
}

static struct socket *socket_with_error(struct task *task, const struct watched_socket *watched)
{
	const struct socket *socket = record_of(task, watched);
	return socket && datagram_has_error(socket) ? watched_socket(task, watched) : NULL;
}

static void begin_write(struct passing_call *call, struct socket *socket)
{
	datagram_queue_flush(socket);
	call->writes_datagram = true;
	call->write_error = socket->error ?: datagram_check_peer(socket);
	socket->queue->drops_next_write = socket->error && socket_is_inet(socket);
}

/* Linux too tells of a refusal of UDP only at the next call. */
static void end_write(struct passing_call *call, struct socket *socket)
{
	datagram_queue_flush(socket);
	socket->queue->drops_next_write = false;
	if (call->result >= 0 &&
	    (call->write_error || socket->error != -ECONNREFUSED || !socket_is_inet(socket)))
		call->result = socket_take_error(socket) ?: call->write_error ?: call->result;
}

bool watch_call_entry(struct passing_call *call)
{
	struct watch *watch = watch_of(call->task->process);
	struct socket *socket = socket_written(call);
	if (socket)
		begin_write(call, socket);
	for (unsigned i = 0; i < watch->count; i++) {
		socket = socket_with_error(call->task, &watch->sockets[i]);
		if (socket && wait_has_error(call, watch->sockets[i].fd, socket))
			return true;
	}
	return refused_socket_read(call);
}

/* Only a scan can tell that this was its last descriptor. */
static void note_close(struct task *task, struct watched_socket *watched)
{
	struct socket *socket = record_of(task, watched);
	const bool may_be_reported = socket && (watched->is_in_epoll_set || listener_has_arrivals(socket) ||
						(socket->queue && socket->queue->letters));
	forget(watch_of(task->process), watched);
	if (may_be_reported && socket->network->scan.cost <= MAX_DESCRIPTORS_TO_SCAN)
		socket_scan_tidy(socket->network, true);
}

static void count_call(struct task *task)
{
	struct watch *watch = watch_of(task->process);
	for (unsigned i = watch->count; i--;) {
		const struct socket *socket = record_of(task, &watch->sockets[i]);
		if (!socket || !needs_watching(socket))
			forget(watch, &watch->sockets[i]);
	}
	pay(watch);
	if (!watch->count || watch->calls_left <= 1)
		watch->count = watch->calls_left = 0;
	else
		watch->calls_left--;
}

void watch_call_exit(struct passing_call *call)
{
	struct watch *watch = watch_of(call->task->process);
	struct watched_socket *watched = find(watch, (int)call->args[call->number == SYS_epoll_ctl ? 2 : 0]);
	struct socket *socket;
	if (call->writes_datagram && (socket = socket_written(call)))
		end_write(call, socket);
	else if ((call->result == -EAGAIN || call->result == -EINTR) && (socket = refused_socket_read(call)))
		call->result = socket_take_error(socket);
	else if (watched && !call->result && call->number == SYS_close)
		note_close(call->task, watched);
	else if (watched && !call->result && call->number == SYS_epoll_ctl)
		watched->is_in_epoll_set = (int)call->args[1] != EPOLL_CTL_DEL;
	for (unsigned i = 0; i < watch->count && (call->result >= 0 || call->result == -EINTR); i++)
		if ((socket = socket_with_error(call->task, &watch->sockets[i])))
			wait_add_error(call, watch->sockets[i].fd, socket);
	count_call(call->task);
}
