/* The supervisor's one loop: notifications, tracer stops, signals for trapbox itself, and the reactor. */
#include "supervisor/supervise.h"

#include <poll.h>
#include <sys/signalfd.h>

#include "base/message.h"
#include "emulation/proxied/proxied.h"
#include "emulation/signals.h"
#include "supervisor/confinement/confinement.h"
#include "supervisor/launch.h"
#include "supervisor/listener.h"
#include "supervisor/nesting/child.h"
#include "supervisor/tracing/tracer.h"

#define SHARED_TURNS 64
#define MAX_OWN_DESCRIPTORS (1 << 20)

static const int forwarded_signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
					SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH};

struct loop {
	struct sandbox *sandbox;
	struct guest_stdio stdio;
	struct tracer tracer;
	int listener, signal_fd;
	sigset_t to_forward; /* until the command exists */
	bool has_signals_to_forward;
	unsigned shared_turns; /* nonzero while several guests take turns, which is worth one more poll to
				  know of */
};

int supervise_open_signal_fd(const struct guest_stdio *stdio)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	for (size_t i = 0; i < ARRAY_SIZE(forwarded_signals); i++)
		sigaddset(&signals, forwarded_signals[i]);
	guest_stdio_add_signals(stdio, &signals);
	int fd = or_errno(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
	/* Blocked and not ignored, so that the guest inherits the dispositions that we were given. */
	sigaddset(&signals, SIGPIPE);
	sigaddset(&signals, SIGXFSZ);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	(void)signal(SIGCHLD, SIG_DFL);
	return fd < 0 ? report_errno(fd, "signalfd") : fd;
}

/* After the launch, so that the guest starts with the limit that trapbox was given. */
static void raise_descriptor_limit(void)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = MAX(limit.rlim_cur, MIN(limit.rlim_max, MAX_OWN_DESCRIPTORS));
	setrlimit(RLIMIT_NOFILE, &limit);
}

void supervise_stop_at_signal(struct sandbox *sandbox, int signal)
{
	if (signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM)
		sandbox_end_for(sandbox, "stopped", 128 + signal);
}

static void stop_at_signals(struct loop *loop)
{
	for (size_t i = 0; i < ARRAY_SIZE(forwarded_signals); i++)
		if (sigismember(&loop->to_forward, forwarded_signals[i]))
			supervise_stop_at_signal(loop->sandbox, forwarded_signals[i]);
	loop->has_signals_to_forward = false;
}

static void forward_signals(struct loop *loop)
{
	if (loop->sandbox->jobs)
		stop_at_signals(loop);
	struct task *command = task_find(loop->sandbox, loop->sandbox->command_pid);
	if (!command)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(forwarded_signals); i++)
		if (sigismember(&loop->to_forward, forwarded_signals[i]))
			signal_process(command->process, forwarded_signals[i], 0);
	sigemptyset(&loop->to_forward);
	loop->has_signals_to_forward = false;
}

static void take_signals(struct loop *loop)
{
	struct signalfd_siginfo signals[4];
	ssize_t size = read(loop->signal_fd, signals, sizeof(signals));
	if (size < 0 && errno != EAGAIN) {
		report_errno(errno, "reading signals");
		sandbox_end(loop->sandbox, EXIT_TRAPBOX_ERROR);
	}
	bool has_child_news = false;
	for (ssize_t i = 0; i < size / (ssize_t)sizeof(*signals); i++) {
		int signal = (int)signals[i].ssi_signo;
		if (signal == SIGCHLD) {
			has_child_news = true;
		} else if (!guest_stdio_on_signal(&loop->stdio, signal)) {
			sigaddset(&loop->to_forward, signal);
			loop->has_signals_to_forward = true;
		}
	}
	/* Last, since a guest's stop can stop us, which a SIGCONT among these has called off. */
	if (has_child_news)
		tracer_collect(&loop->tracer);
	if (loop->has_signals_to_forward)
		forward_signals(loop);
}

static void serve_notification(struct loop *loop, bool came_while_busy)
{
	pid_t previous_caller = loop->sandbox->caller_tid;
	listener_serve(loop->listener, loop->sandbox, came_while_busy);
	if (loop->sandbox->caller_tid != previous_caller)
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
			[SIGNALS] = {loop->signal_fd, POLLIN, 0},
			[REACTOR] = {reactor->fd, POLLIN, 0},
		};
		bool came_while_busy = loop->shared_turns && poll(fds, WAITED_FOR, 0) > 0;
		if (!came_while_busy && poll(fds, WAITED_FOR, reactor_timeout(reactor)) < 0 &&
		    errno != EINTR) {
			report_errno(errno, "poll");
			sandbox_end(sandbox, EXIT_TRAPBOX_ERROR);
		}
		if (fds[LISTENER].revents & POLLIN)
			serve_notification(loop, came_while_busy);
		if (fds[SIGNALS].revents)
			take_signals(loop);
		if (!sandbox->ended)
			reactor_dispatch(reactor, fds[REACTOR].revents);
	}
}

int supervise(struct sandbox *sandbox, const struct command *command, const struct confinement *confinement)
{
	struct loop loop = {.sandbox = sandbox, .tracer = {.sandbox = sandbox, .stdio = &loop.stdio}};
	sandbox->family.serve_request = nesting_serve_request;
	if (guest_stdio_open(&loop.stdio, sandbox))
		return EXIT_TRAPBOX_ERROR;
	AUTO_CLOSE int signal_fd = loop.signal_fd = supervise_open_signal_fd(&loop.stdio);
	int err = signal_fd < 0 ? signal_fd : confine_files(confinement, &loop.stdio);
	AUTO_CLOSE int listener = loop.listener = err ?: launch(sandbox, command, &loop.stdio);
	if (listener < 0 || confine_capabilities(confinement)) {
		sandbox_end(sandbox, EXIT_TRAPBOX_ERROR);
	} else {
		raise_descriptor_limit();
		listener_prepare(listener);
		guest_stdio_start(&loop.stdio);
		if (confine_calls(confinement))
			sandbox_end(sandbox, EXIT_TRAPBOX_ERROR);
		run_loop(&loop);
	}
	tracer_end_all(&loop.tracer);
	nesting_destroy_children(sandbox);
	bool lost_output = guest_stdio_close(&loop.stdio) < 0;
	lost_output |= proxy_finish(sandbox) < 0;
	int status = sandbox->exit_status;
	return lost_output && (status == 0 || status == 128 + SIGPIPE) ? EXIT_TRAPBOX_ERROR : status;
}
