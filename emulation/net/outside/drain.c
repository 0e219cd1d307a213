/*
 * On Linux, what a program has written goes on leaving after it has exited. Here some of it may still be on
 * our side of a relay, so trapbox stays until the host's kernel has it all.
 */
#include <poll.h>
#include <signal.h>

#include "base/clock.h"
#include "base/message.h"
#include "emulation/net/datagram_queue.h"
#include "emulation/net/outside/publish.h"
#include "emulation/net/outside/relay.h"
#include "emulation/net/outside/sites.h"

#define LONGEST_PAUSE_MS 15000
#define LONGEST_DRAIN_MS 120000
/* For a command that was killed. */
#define SHORT_DRAIN_MS 2000
#define CHECK_MS 50

static void begin(struct network *network)
{
	network->drain.began_ms = network->drain.progress_ms = monotonic_ms();
	struct socket *socket;
	DL_FOREACH(network->sockets, socket)
		if (socket->queue)
			datagram_queue_flush(socket);
	published_ports_destroy(network);
	sockets_destroy(network);
}

bool network_wind_down(struct sandbox *sandbox)
{
	struct network *network = network_if_any(sandbox);
	if (!network)
		return false;
	struct drain *drain = &network->drain;
	if (!drain->began_ms)
		begin(network);
	uint64_t now = monotonic_ms();
	if (now - drain->progress_ms >= CHECK_MS) {
		uint64_t progress = relays_progress(network);
		if (progress != drain->progress)
			drain->progress_ms = now;
		drain->progress = progress;
	}
	bool was_killed = sandbox->end_signal || sandbox->end_reason;
	/* The gateway has yet to pass on and report the last requests. */
	if (network->sites && network->sites->open_connections && now - drain->began_ms < SHORT_DRAIN_MS)
		return true;
	return network->relays && now - drain->progress_ms < LONGEST_PAUSE_MS &&
	       now - drain->began_ms < (was_killed ? SHORT_DRAIN_MS : LONGEST_DRAIN_MS);
}

/* The loop has these blocked. */
static bool take_signal_to_end(void)
{
	static const int ending[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
	sigset_t signals;
	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_SIZE(ending); i++)
		sigaddset(&signals, ending[i]);
	return sigtimedwait(&signals, NULL, &(struct timespec){0}) > 0;
}

void network_await_drain(struct sandbox *sandbox)
{
	struct reactor *reactor = sandbox->reactor;
	while (network_wind_down(sandbox) && !take_signal_to_end()) {
		int timeout = reactor_timeout(reactor);
		bool is_idle = poll(&(struct pollfd){.fd = reactor->fd, .events = POLLIN}, 1,
				    timeout < 0 ? CHECK_MS : MIN(timeout, CHECK_MS)) <= 0;
		reactor_dispatch(reactor, !is_idle);
	}
}

int network_finish(struct sandbox *sandbox)
{
	size_t count = network_if_any(sandbox) ? relays_destroy(network_if_any(sandbox)) : 0;
	if (!count)
		return 0;
	return report_error("%zu %s reset before the peer had read all that the command sent", count,
			    count == 1 ? "connection was" : "connections were");
}
