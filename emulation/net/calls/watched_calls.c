#include "emulation/net/calls/watched_calls.h"

#include <sys/epoll.h>

#include "emulation/core/table.h"
#include "emulation/net/datagram.h"
#include "emulation/net/datagram_errors.h"
#include "emulation/net/listener.h"

#define MAX_DESCRIPTORS_TO_SCAN 2048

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
	struct socket *socket = watched_socket(task, watched_at(watch_of(task->process), (int)call->args[0]));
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
	watched_forget(watch_of(task->process), watched);
	if (may_be_reported && socket->network->scan.cost <= MAX_DESCRIPTORS_TO_SCAN)
		socket_scan_tidy(socket->network, true);
}

static void count_call(struct task *task)
{
	struct watch *watch = watch_of(task->process);
	for (unsigned i = watch->count; i--;) {
		const struct socket *socket = record_of(task, &watch->sockets[i]);
		if (!socket || !(datagram_may_fail_soon(socket) || listener_has_arrivals(socket)))
			watched_forget(watch, &watch->sockets[i]);
	}
	watch_count_call(watch);
}

void watch_call_exit(struct passing_call *call)
{
	struct watch *watch = watch_of(call->task->process);
	struct watched_socket *watched =
		watched_at(watch, (int)call->args[call->number == SYS_epoll_ctl ? 2 : 0]);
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
