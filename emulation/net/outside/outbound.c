#include "emulation/net/outside/outbound.h"

#include "emulation/net/loopback.h"
#include "emulation/net/outside/dial.h"
#include "emulation/net/outside/relay.h"
#include "emulation/net/tcp.h"

#define ANSWER_POLL_MS 10

struct outbound {
	struct socket *socket;
	struct dial dial;
	struct timer question;
	struct held_connection held;
};

void outbound_cancel(struct socket *socket)
{
	AUTO_FREE struct outbound *outbound = TAKE(socket->outbound);
	if (!outbound)
		return;
	dial_cancel(&outbound->dial);
	timer_disarm(socket->network->reactor, &outbound->question);
	close_fd(&outbound->held.gate);
}

void outbound_note_new_rules(struct socket *socket, bool refuses_all)
{
	if (!socket->outbound)
		return;
	socket->outbound->dial.is_outdated = true;
	socket->outbound->dial.is_refused |= refuses_all;
}

/* The end of the handshake would wake the epoll sets that the guest has closed the socket in. */
static bool drop_if_abandoned(struct socket *socket)
{
	if (socket->waits || socket_is_held(socket))
		return false;
	tcp_stop_connecting(socket);
	close_fd(&socket->copy);
	socket->state = SOCKET_SPENT;
	return true;
}

/* A connection that the gateway cannot take is never relayed instead. */
static int hand_over(struct network *network, int guest_fd, int host_fd, const struct route *route)
{
	return network->sites ? network->sites->hand_over(network, guest_fd, host_fd, route) : -ENETDOWN;
}

static void on_dialled(struct dial *dial, int result)
{
	AUTO_CLOSE int host_fd = result;
	struct outbound *outbound = CONTAINER_OF(dial, struct outbound, dial);
	struct socket *socket = outbound->socket;
	if (drop_if_abandoned(socket))
		return;
	const bool is_for_gateway = sites_take(socket->network, &dial->route);
	AUTO_CLOSE int far_end = MIN(result, 0)
					 ?: loopback_join(socket->network, socket->copy, socket->host_address,
							  &outbound->held);
	const int err = far_end < 0      ? far_end
			: is_for_gateway ? hand_over(socket->network, far_end, host_fd, &dial->route)
					 : 0;
	if (err) {
		tcp_fail(socket, err);
		return;
	}
	socket->relay_id = relay_new_id(socket->network);
	if (!is_for_gateway)
		relay_start(socket->network, take_fd(&far_end), take_fd(&host_fd), &dial->route,
			    socket->relay_id);
	socket_pass_options_to_relay(socket);
	outbound_cancel(socket);
	tcp_settle(socket);
}

static void go_on(struct outbound *outbound, int admission)
{
	if (admission == -EINPROGRESS)
		timer_arm(outbound->dial.network->reactor, &outbound->question, ANSWER_POLL_MS);
	else if (admission)
		on_dialled(&outbound->dial, admission);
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
	struct held_connection held;
	int err = loopback_hold(network, socket->copy, &held);
	if (err)
		return err;
	socket->peer_host_address = held.far_address;
	socket->outbound = NEW(struct outbound);
	*socket->outbound = (struct outbound){
		.socket = socket,
		.dial = {.network = network, .route = route, .done = on_dialled},
		.question.fire = ask_again,
		.held = held,
	};
	go_on(socket->outbound, admission);
	return 0;
}
