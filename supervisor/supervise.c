/* The supervisor's one loop: notifications, tracer stops, signals for trapbox itself, and the reactor. */
#include "supervisor/supervise.h"

#include <poll.h>

#include "base/helper.h"
#include "base/message.h"
#include "emulation/limits/dozing.h"
#include "emulation/net/network.h"
#include "emulation/process/command.h"
#include "emulation/process/jobs.h"
#include "emulation/proxied/proxied.h"
#include "supervisor/confinement/confinement.h"
#include "supervisor/launch/launch.h"
#include "supervisor/nesting/child.h"
#include "supervisor/stdio/forwarding.h"
#include "supervisor/stdio/relay.h"
#include "supervisor/trap/listener.h"
#include "supervisor/trap/tracer.h"

#define SHARED_TURNS 64
#define INIT_AND_COMMAND 2

struct loop {
	struct sandbox *sandbox;
	struct guest_stdio stdio;
	struct tracer tracer;
	struct forwarding signals;
	int listener;
	unsigned shared_turns; /* nonzero while several guests take turns, which is worth one more poll to
				  know of */
};

static int signal_command(struct forwarding *forwarding, int signal, bool to_group)
{
	return command_signal(forwarding->sandbox, signal, to_group);
}

/* While the command is alone in its group, it makes no difference whom a signal was for. */
static void collect_child_news(struct loop *loop)
{
	tracer_collect(&loop->tracer);
	if (loop->signals.send && HASH_COUNT(loop->sandbox->processes) > INIT_AND_COMMAND)
		group_witness_start(&loop->signals.witness, false);
}

static void serve_notification(struct loop *loop, bool came_while_busy)
{
	pid_t previous_caller = current_request.caller;
	listener_serve(loop->listener, loop->sandbox, came_while_busy);
	if (current_request.caller != previous_caller)
		loop->shared_turns = SHARED_TURNS;
	else if (loop->shared_turns)
		loop->shared_turns--;
}

static void run_loop(struct loop *loop)
{
	struct sandbox *sandbox = loop->sandbox;
	struct reactor *reactor = sandbox->reactor;
	enum {
		LISTENER,
		SIGNALS,
		REACTOR,
		WAITED_FOR
	};
	while (!sandbox->ended) {
		/* poll, not epoll: only a direct waiter gets the listener's fast wake-up. */
		struct pollfd fds[WAITED_FOR] = {
			[LISTENER] = {loop->listener, POLLIN, 0},
			[SIGNALS] = {loop->signals.fd, POLLIN, 0},
			[REACTOR] = {reactor->fd, POLLIN, 0},
		};
		meters_before_wait(sandbox);
		bool came_while_busy = loop->shared_turns && poll(fds, WAITED_FOR, 0) > 0;
		if (!came_while_busy && poll(fds, WAITED_FOR, reactor_timeout(reactor)) < 0 &&
		    errno != EINTR) {
			report_errno(errno, "poll");
			sandbox_end(sandbox, EXIT_TRAPBOX_ERROR);
		}
		meters_after_wait(sandbox);
		if (fds[LISTENER].revents & POLLIN)
			serve_notification(loop, came_while_busy);
		/* In this order, since a guest's stop can stop us, which a SIGCONT may have called off. */
		if (fds[SIGNALS].revents && forwarding_take(&loop->signals))
			collect_child_news(loop);
		if (!sandbox->ended)
			reactor_dispatch(reactor, fds[REACTOR].revents);
	}
}

int supervise(struct sandbox *sandbox, const struct command *command, const struct confinement *confinement)
{
	struct loop loop = {.sandbox = sandbox, .tracer = {.sandbox = sandbox, .stdio = &loop.stdio}};
	if (guest_stdio_open(&loop.stdio, sandbox))
		return EXIT_TRAPBOX_ERROR;
	for (unsigned number = 0; number <= STDERR_FILENO; number++)
		if (guest_stdio_file_relay(&loop.stdio, number))
			relay_add_stream_file(guest_stdio_file_relay(&loop.stdio, number));
	loop.signals =
		(struct forwarding){sandbox, &loop.stdio, .send = jobs_of(sandbox) ? NULL : signal_command};
	int err = forwarding_open(&loop.signals) ?: confine_files(confinement, &loop.stdio);
	AUTO_CLOSE int listener = loop.listener = err ?: launch(sandbox, command, &loop.stdio);
	if (listener < 0 || confine_capabilities(confinement)) {
		sandbox_end(sandbox, EXIT_TRAPBOX_ERROR);
	} else {
		/* After the launch, so that the guest starts with the limit that trapbox was given. */
		raise_descriptor_limit();
		listener_prepare(listener);
		guest_stdio_start(&loop.stdio);
		if (confine_calls(confinement))
			sandbox_end(sandbox, EXIT_TRAPBOX_ERROR);
		run_loop(&loop);
	}
	tracer_end_all(&loop.tracer);
	forwarding_close(&loop.signals);
	nesting_destroy_children(sandbox);
	bool lost_output = guest_stdio_close(&loop.stdio) < 0;
	lost_output |= proxied_io_finish(sandbox) < 0;
	network_await_drain(sandbox);
	lost_output |= network_finish(sandbox) < 0;
	network_release_host();
	int status = sandbox->exit_status;
	return lost_output && (status == 0 || status == 128 + SIGPIPE) ? EXIT_TRAPBOX_ERROR : status;
}
