/* Ends a sandbox that no client has used for a while. An open call is use for as long as it is open. */
#include "base/clock.h"
#include "base/message.h"
#include "emulation/limits/limits.h"
#include "supervisor/control/calls.h"

void server_note_use(struct control_server *server)
{
	server->last_use_ms = monotonic_ms();
}

static bool has_open_call(const struct control_server *server)
{
	const struct connection *connection;
	DL_FOREACH(server->connections, connection)
		if (connection->calls)
			return true;
	return false;
}

static void on_timer(struct timer *timer)
{
	struct control_server *server = CONTAINER_OF(timer, struct control_server, idle_timer);
	/* The server that has the calls is the outer supervisor's, and it keeps the time. */
	if (server->relay)
		return;
	const uint64_t idle_ms = has_open_call(server) ? 0 : monotonic_ms() - server->last_use_ms;
	if (idle_ms < server->idle_timeout_ms) {
		timer_arm(server->sandbox->reactor, timer, server->idle_timeout_ms - idle_ms);
		return;
	}
	if (!server->sandbox->parent)
		notice("ended the sandbox: no client has used it (--idle-timeout)");
	sandbox_end_for(server->sandbox, "idle", EXIT_TIMEOUT);
}

void control_set_idle_timeout(struct control_server *server, const Trapbox__Policy *policy)
{
	server->idle_timeout_ms =
		policy->has_idle_timeout && policy->idle_timeout <= INT64_MAX ? policy->idle_timeout : 0;
	server->idle_timer.fire = on_timer;
	server_note_use(server);
	timer_disarm(server->sandbox->reactor, &server->idle_timer);
	if (server->idle_timeout_ms)
		timer_arm(server->sandbox->reactor, &server->idle_timer, server->idle_timeout_ms);
}
