/* When to look for sockets that the guest has closed, and what else keeps one alive. */
#include <malloc.h>

#include "base/clock.h"
#include "emulation/core/fd/fd_info.h"
#include "emulation/net/bindings.h"
#include "emulation/net/datagram_queue.h"
#include "emulation/net/listener.h"
#include "emulation/net/tcp_maker.h"

/* With more descriptors than this in the sandbox, every socket is taken to be open. */
#define MAX_SCAN_COST 250000
#define MIN_SOCKETS_BETWEEN_SWEEPS 128
#define SOCKETS_WORTH_TRIMMING 256
#define SHORTEST_PERIOD_MS 100
#define LONGEST_PERIOD_MS 30000
#define DESCRIPTORS_PER_MS_OF_PERIOD 16
/* From the call that passes a socket until the kernel has queued the message. */
#define SENDING_MS 1000

int socket_scan_note_held(struct guest_file *file, struct task *task, int fd)
{
	struct socket *socket = socket_of_file(file);
	struct socket_scan *scan = &socket->network->scan;
	socket->holder = task->tid;
	socket->holder_fd = fd;
	struct fd_info info;
	if (socket->family == AF_UNIX && scan->looks_for_messages && !scan->found_messages)
		scan->found_messages = fd_info_read(task, fd, &info) == 0 && info.has_unread_descriptors;
	return 0;
}

bool scan_sockets(struct network *network)
{
	network->scan.found_messages = false;
	network->scan.cost = collector_scan(network->sandbox, (struct scan_order){.max_cost = MAX_SCAN_COST});
	return collector_saw_all(network->sandbox);
}

void socket_scan_note_sent(struct socket *socket)
{
	socket->sent_ms = monotonic_ms();
	socket->network->scan.looks_for_messages = true;
}

/* After a scan. A socket on its way through another is in no table, and the kernel tells only that some
 * file is. */
static bool may_be_in_message(const struct socket *socket)
{
	return socket->sent_ms &&
	       (socket->network->scan.found_messages || monotonic_ms() - socket->sent_ms < SENDING_MS);
}

/* Returns whether there is reason to look again soon. */
static bool sweep(struct network *network)
{
	bool is_busy = network->scan.new_sockets;
	network->scan.new_sockets = 0;
	if (!scan_sockets(network))
		return false;
	struct socket *socket, *next;
	network->scan.looks_for_messages = false;
	DL_FOREACH_SAFE(network->sockets, socket, next) {
		if (!may_be_in_message(socket))
			socket->sent_ms = 0;
		network->scan.looks_for_messages |= socket->sent_ms != 0;
		if (socket_was_counted(socket) || socket->waits || datagram_queue_has_backlog(socket) ||
		    socket->sent_ms) {
			is_busy |= listener_has_arrivals(socket);
		} else if (collector_is_closed(network->sandbox, &socket->file.sighting)) {
			socket_free(socket);
			network->scan.freed_sockets++;
		} else {
			is_busy = true;
		}
	}
	return is_busy;
}

static uint64_t shortest_period(const struct socket_scan *scan)
{
	return SHORTEST_PERIOD_MS + scan->cost / DESCRIPTORS_PER_MS_OF_PERIOD;
}

static void on_timer(struct timer *timer)
{
	struct network *network = CONTAINER_OF(timer, struct network, scan.timer);
	struct socket_scan *scan = &network->scan;
	const bool makes_sockets = scan->new_sockets;
	bool is_busy = sweep(network);
	if (!makes_sockets || !network->sockets)
		tcp_maker_drop_spares();
	/* A burst of connections is over, and the host may have its memory back. */
	if (scan->freed_sockets >= SOCKETS_WORTH_TRIMMING && (!is_busy || !network->sockets)) {
		scan->freed_sockets = 0;
		malloc_trim(0);
	}
	scan->period_ms = is_busy ? 0 : MIN(MAX(scan->period_ms, SHORTEST_PERIOD_MS) * 2, LONGEST_PERIOD_MS);
	if (network->sockets)
		timer_arm(network->reactor, timer, shortest_period(scan) + scan->period_ms);
}

void socket_scan_hurry(struct network *network)
{
	struct socket_scan *scan = &network->scan;
	if (scan->period_ms)
		timer_disarm(network->reactor, &scan->timer);
	scan->period_ms = 0;
	scan->timer.fire = on_timer;
	timer_arm(network->reactor, &scan->timer, shortest_period(scan));
}

void socket_scan_note_new_socket(struct network *network)
{
	network->scan.new_sockets++;
	socket_scan_hurry(network);
}

void socket_scan_tidy(struct network *network, bool is_urgent)
{
	if (is_urgent)
		sweep(network);
	if (is_urgent || network->scan.new_sockets >= MAX(MIN_SOCKETS_BETWEEN_SWEEPS, network->scan.cost))
		sweep(network);
}

static bool is_where_last_seen(const struct socket *socket)
{
	struct task *task = task_find(socket->network->sandbox, socket->holder);
	struct descriptor descriptor;
	return task && !descriptor_find(task, socket->holder_fd, &descriptor) &&
	       descriptor.file == &socket->file;
}

bool socket_is_held(struct socket *socket)
{
	struct network *network = socket->network;
	if (is_where_last_seen(socket))
		return true;
	/* A message can be read between the look at the reader's table and the look at its socket. */
	for (int looks = socket->sent_ms ? 2 : 1; looks; looks--)
		if (!scan_sockets(network) || socket_was_counted(socket) || may_be_in_message(socket))
			return true;
	socket_unbind(socket);
	socket_scan_hurry(network);
	return false;
}
