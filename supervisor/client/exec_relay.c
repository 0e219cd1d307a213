#include "supervisor/client/exec_relay.h"

#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

#include "base/message.h"
#include "supervisor/client/exec_streams.h"
#include "supervisor/stdio/group_witness.h"
#include "supervisor/stdio/own_signals.h"

/* Nothing announces that a background job was brought to the foreground. */
#define RECHECK_MS 100

static const int forwarded_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP};

struct relay {
	struct client *client;
	struct exec_streams streams;
	struct group_witness witness;
	int signal_fd;
	bool was_told_to_end, was_interrupted, has_dropped_output;
};

static int open_signal_fd(void)
{
	sigset_t signals;
	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_SIZE(forwarded_signals); i++) {
		struct sigaction action;
		/* As under nohup: what we were told to ignore is not meant for the command. */
		if (sigaction(forwarded_signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
			sigaddset(&signals, forwarded_signals[i]);
	}
	sigaddset(&signals, SIGWINCH);
	sigaddset(&signals, SIGCONT);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	(void)signal(SIGPIPE, SIG_IGN);
	(void)signal(SIGTTIN, SIG_IGN);
	(void)signal(SIGTTOU, SIG_IGN);
	return or_errno(signalfd(-1, &signals, SFD_CLOEXEC));
}

static void measure_terminal(Trapbox__TerminalSize *size)
{
	struct winsize window = {.ws_row = 24, .ws_col = 80};
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && ioctl(fd, TIOCGWINSZ, &window);)
		fd++;
	size->rows = window.ws_row;
	size->columns = window.ws_col;
}

static int send_signal(struct relay *relay, int signal, bool to_group)
{
	const Trapbox__Signal__Target target =
		to_group ? TRAPBOX__SIGNAL__TARGET__GROUP : TRAPBOX__SIGNAL__TARGET__PROCESS;
	return client_send(
		relay->client,
		REQUEST(SIGNAL, signal, MESSAGE(Signal, signal, .number = signal, .target = target)));
}

/* The command's group has no shell in its session, so Linux would not stop it at SIGTSTP. */
static int suspend(struct relay *relay)
{
	int err = send_signal(relay, SIGSTOP, true);
	user_terminal_give_back(&relay->streams.keyboard);
	/* A script that runs us has stopped already, so its shell may have continued the job by now. */
	if (!err && !take_pending_signal(SIGCONT))
		suffer_signal(getpid(), SIGTSTP);
	return err ?: send_signal(relay, SIGCONT, true) ?: exec_streams_take_terminal(&relay->streams);
}

static int send_size(struct relay *relay)
{
	Trapbox__TerminalSize *size = MESSAGE(TerminalSize, terminal_size, .rows = 0);
	measure_terminal(size);
	return relay->streams.has_pty ? client_send(relay->client, REQUEST(RESIZE, resize, size)) : 0;
}

static int take_signal(struct relay *relay)
{
	struct signalfd_siginfo info;
	if (read(relay->signal_fd, &info, sizeof(info)) != sizeof(info))
		return 0;
	const int signal = (int)info.ssi_signo;
	if (signal == SIGTSTP)
		return suspend(relay);
	if (signal == SIGCONT)
		return exec_streams_take_terminal(&relay->streams) ?: send_size(relay);
	if (signal == SIGWINCH)
		return send_size(relay);
	relay->was_told_to_end |= signal == SIGHUP || signal == SIGINT || signal == SIGTERM;
	relay->was_interrupted |= signal == SIGINT;
	return send_signal(relay, signal, signal_was_for_group(&relay->witness, &info));
}

static int take_turn(struct relay *relay)
{
	enum {
		SIGNALS,
		INPUT,
		OUTPUT,
		WAITED_FOR
	};
	struct exec_streams *streams = &relay->streams;
	bool wants_input = exec_streams_want_input(streams);
	bool is_in_background = wants_input && !user_terminal_is_ours(&streams->keyboard);
	bool is_stalled = streams->pending.len && relay->was_told_to_end;
	/* Stdin itself: a FIFO that was reopened after its writer had gone does not report the end. */
	struct pollfd fds[WAITED_FOR] = {
		[SIGNALS] = {relay->signal_fd, POLLIN, 0},
		[INPUT] = {wants_input && !is_in_background ? STDIN_FILENO : -1, POLLIN, 0},
		[OUTPUT] = streams->pending.len
				   ? (struct pollfd){streams->outputs[streams->pending_stream].fd, POLLOUT, 0}
				   : (struct pollfd){relay->client->fd, POLLIN, 0},
	};
	int ready = or_errno(poll(fds, WAITED_FOR, is_in_background || is_stalled ? RECHECK_MS : -1));
	if (ready < 0)
		return ready == -EINTR ? 0 : report_errno(ready, "poll");
	/* A reader that has stalled must not keep us from a command that was told to end. */
	if (!ready && is_stalled) {
		streams->pending.len = 0;
		relay->has_dropped_output = true;
	}
	if (fds[SIGNALS].revents)
		return take_signal(relay);
	int err = fds[INPUT].revents ? exec_streams_send_input(streams) : 0;
	if (err || !fds[OUTPUT].revents)
		return err;
	if (streams->pending.len)
		return exec_streams_write_pending(streams);
	return client_receive(relay->client) ?: exec_streams_take_response(streams, relay->client->response);
}

static int relay_until_exit(struct relay *relay, Trapbox__Exec *exec)
{
	int err = exec_streams_open(&relay->streams, relay->client, exec);
	relay->signal_fd = err ?: open_signal_fd();
	if (relay->signal_fd < 0)
		return err ?: report_errno(relay->signal_fd, "signalfd");
	if (exec->terminal)
		measure_terminal(exec->terminal);
	err = client_begin(relay->client, REQUEST(EXEC, exec, exec));
	/* While the command starts. */
	group_witness_start(&relay->witness, has_supervisor_for_witness());
	err = err ?: exec_streams_take_terminal(&relay->streams);
	while (!err && relay->client->response->body_case != TRAPBOX__RESPONSE__BODY_EXIT)
		err = take_turn(relay);
	return err;
}

int exec_relay(struct client *client, Trapbox__Exec *exec, bool quiet)
{
	struct relay relay = {.client = client};
	int err = relay_until_exit(&relay, exec);
	exec_streams_close(&relay.streams);
	group_witness_stop(&relay.witness);
	close_fd(&relay.signal_fd);
	if (err)
		return EXIT_TRAPBOX_ERROR;
	const Trapbox__Exit *exit = client->response->exit;
	client_print_lines(exit->message);
	if (relay.streams.has_pty && relay.streams.has_lost_reader[0])
		return 128 + SIGPIPE;
	if (relay.has_dropped_output && !exit->exit_code) {
		report_error("dropped output that its reader was not taking after a signal");
		return EXIT_TRAPBOX_ERROR;
	}
	if (!quiet && exit->drops_output)
		notice("what the command left running goes on, but its output is dropped from here");
	if (!quiet)
		client_print_lines(exit->hints);
	/* A raw terminal has signalled nobody, so the script that runs us has yet to hear of the key. */
	if (exit->signal == SIGINT && (relay.was_interrupted || relay.streams.saw_interrupt_key))
		plan_death_by_interrupt(
			relay.was_interrupted || tcgetpgrp(STDIN_FILENO) != getpgrp() ? getpid() : 0);
	return exit->exit_code;
}
