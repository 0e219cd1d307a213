#include "emulation/net/outbound.h"

#include <poll.h>

#include "emulation/net/dial.h"
#include "emulation/net/relay.h"
#include "emulation/net/stand_in.h"

#define ANSWER_POLL_MS 10
#define FILLER_PIECE (56 << 10)
/* Enough for the largest SO_SNDBUF that hosts usually permit. */
#define MAX_FILLER (8 << 20)

struct outbound {
	struct socket *socket;
	struct dial dial;
	struct timer question;
	struct io_op hang_up; /* on the stand-in's far end */
	size_t filler;
};

/* Returns the far end. */
static int take_down(struct socket *socket)
{
	AUTO_FREE struct outbound *outbound = TAKE(socket->outbound);
	dial_cancel(&outbound->dial);
	timer_disarm(socket->network->reactor, &outbound->question);
	reactor_cancel(socket->network->reactor, &outbound->hang_up);
	return outbound->hang_up.fd;
}

void outbound_cancel(struct socket *socket)
{
	if (socket->outbound)
		close(take_down(socket));
}

/* The unread filler makes the kernel report POLLERR. */
static void fail(struct socket *socket, int err)
{
	outbound_cancel(socket);
	socket->state = SOCKET_SPENT;
	socket->error = err;
	socket_wake(socket);
}

static size_t fill(int fd)
{
	static char zeros[FILLER_PIECE];
	size_t total = 0;
	do {
		ssize_t count = send(fd, zeros, sizeof(zeros), MSG_DONTWAIT | MSG_NOSIGNAL);
		if (count <= 0)
			break;
		total += count;
	} while (total < MAX_FILLER && poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, 0) > 0);
	return total;
}

static void drain(struct network *network, int fd, size_t size)
{
	for (ssize_t count = 1; size && count > 0; size -= MAX(count, 0))
		count = recv(fd, network->scratch, MIN(size, NETWORK_SCRATCH_SIZE), 0);
}

static void on_dialled(struct dial *dial, int fd)
{
	struct outbound *outbound = CONTAINER_OF(dial, struct outbound, dial);
	struct socket *socket = outbound->socket;
	if (fd < 0) {
		fail(socket, fd);
		return;
	}
	struct route route = dial->route;
	drain(socket->network, outbound->hang_up.fd, outbound->filler);
	relay_start(socket->network, take_down(socket), fd, &route);
	socket->state = SOCKET_CONNECTED;
	socket_wake(socket);
}

static void on_hang_up(struct io_op *op, int events)
{
	/* A shutdown for writing alone wakes a poll too, but what was written is still to be sent. */
	if (events < 0 || (events & (POLLHUP | POLLERR)))
		fail(CONTAINER_OF(op, struct outbound, hang_up)->socket, -ECONNABORTED);
}

static void go_on(struct outbound *outbound, int admission)
{
	if (admission == -EINPROGRESS)
		timer_arm(outbound->dial.network->reactor, &outbound->question, ANSWER_POLL_MS);
	else if (admission)
		fail(outbound->socket, admission);
	else
		dial_start(&outbound->dial);
}

static void ask_again(struct timer *timer)
{
	struct outbound *outbound = CONTAINER_OF(timer, struct outbound, question);
	go_on(outbound, egress_admit(outbound->dial.network, &outbound->dial.route, true));
}

int outbound_start(const struct call *call, struct socket *socket, struct endpoint destination)
{
	struct network *network = socket->network;
	struct route route = route_to(network, destination, call->task->process->pid);
	int admission = egress_admit(network, &route, true);
	if (admission && admission != -EINPROGRESS)
		return admission;
	int far_end = stand_in_attach(network, socket->copy);
	if (far_end < 0)
		return far_end;

	widen_send_buffer(socket->copy);
	struct outbound *outbound = socket->outbound = NEW(struct outbound);
	*outbound = (struct outbound){
		.socket = socket,
		.dial = {.network = network, .route = route, .done = on_dialled},
		.question.fire = ask_again,
		.hang_up = {.kind = IO_POLL, .fd = far_end, .events = POLLHUP, .done = on_hang_up},
		.filler = fill(socket->copy),
	};
	socket->state = SOCKET_CONNECTING;
	socket->has_dialled = true;
	reactor_start(network->reactor, &outbound->hang_up);
	go_on(outbound, admission);
	return 0;
}
