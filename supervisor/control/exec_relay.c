#include "supervisor/control/exec_relay.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

#include "base/message.h"
#include "supervisor/stdio/user_terminal.h"

/* Nothing announces that a background job was brought to the foreground. */
#define RECHECK_MS 100

static const int forwarded_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};

struct relay {
	struct client *client;
	struct user_terminal keyboard; /* its stream is stdin, terminal or not */
	struct user_stream outputs[2];
	int signal_fd;
	bool has_pty, reads_input;
	size_t input_room;
	/* Of the client's last response, what is still to be written. Until it is, no other is read. */
	ProtobufCBinaryData pending;
	unsigned pending_stream;
	bool has_lost_reader, was_told_to_end;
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

/* The command's pty does the echoing and makes the signals. */
static void make_keyboard_raw(struct relay *relay)
{
	struct termios modes;
	if (!relay->has_pty || !relay->reads_input || !user_terminal_is_ours(&relay->keyboard) ||
	    user_terminal_own_modes(&relay->keyboard, &modes))
		return;
	tcflag_t line_settings = modes.c_cflag;
	cfmakeraw(&modes);
	modes.c_cflag = line_settings;
	user_terminal_set_modes(&relay->keyboard, &modes);
}

static int take_signal(struct relay *relay)
{
	struct signalfd_siginfo info;
	if (read(relay->signal_fd, &info, sizeof(info)) != sizeof(info))
		return 0;
	if (info.ssi_signo == SIGCONT)
		make_keyboard_raw(relay);
	if (info.ssi_signo == SIGCONT || info.ssi_signo == SIGWINCH) {
		Trapbox__TerminalSize *size = MESSAGE(TerminalSize, terminal_size, .rows = 0);
		measure_terminal(size);
		return relay->has_pty ? client_send(relay->client, REQUEST(RESIZE, resize, size)) : 0;
	}
	relay->was_told_to_end |=
		info.ssi_signo == SIGHUP || info.ssi_signo == SIGINT || info.ssi_signo == SIGTERM;
	/* A key is for the whole foreground job, and kill(1) for one process. */
	Trapbox__Signal__Target target = info.ssi_code == SI_KERNEL ? TRAPBOX__SIGNAL__TARGET__GROUP
								    : TRAPBOX__SIGNAL__TARGET__PROCESS;
	return client_send(
		relay->client,
		REQUEST(SIGNAL, signal, MESSAGE(Signal, signal, .number = info.ssi_signo, .target = target)));
}

static int take_input(struct relay *relay)
{
	uint8_t chunk[CHUNK_BYTES];
	int count = user_stream_read(&relay->keyboard.stream, chunk, MIN(sizeof(chunk), relay->input_room));
	if (count == -EAGAIN)
		return 0;
	/* A terminal that has been hung up gives EIO. */
	if (count < 0 && count != -EIO)
		return report_errno(count, "cannot read from stdin");
	relay->reads_input = count > 0;
	relay->input_room -= MAX(count, 0);
	return client_send(relay->client,
			   REQUEST(INPUT, input,
				   MESSAGE(Input, input, .data = {MAX(count, 0), chunk}, .end = count <= 0)));
}

static int write_pending(struct relay *relay)
{
	const struct user_stream *stream = &relay->outputs[relay->pending_stream];
	int count = user_stream_write(stream, relay->pending.data, relay->pending.len);
	if (count == -EAGAIN)
		return 0;
	if (count == -EPIPE) {
		relay->has_lost_reader = true;
		relay->pending.len = 0;
		return client_send(relay->client, REQUEST(CANCEL, cancel, EMPTY));
	}
	if (count < 0)
		return report_errno(count, "cannot write to %s", relay->pending_stream ? "stderr" : "stdout");
	relay->pending.data += count;
	relay->pending.len -= count;
	return 0;
}

static int take_response(struct relay *relay)
{
	int err = client_receive(relay->client);
	if (err)
		return err;
	const Trapbox__Response *response = relay->client->response;
	if (response->body_case == TRAPBOX__RESPONSE__BODY_CREDIT)
		relay->input_room += response->credit->bytes;
	if (response->body_case != TRAPBOX__RESPONSE__BODY_OUTPUT || relay->has_lost_reader)
		return 0;
	relay->pending = response->output->data;
	relay->pending_stream = response->output->stream == TRAPBOX__OUTPUT__STREAM__STDERR;
	return write_pending(relay);
}

static int take_turn(struct relay *relay)
{
	enum {
		SIGNALS,
		INPUT,
		OUTPUT,
		WAITED_FOR
	};
	bool wants_input = relay->reads_input && relay->input_room;
	bool is_in_background = wants_input && !user_terminal_is_ours(&relay->keyboard);
	bool is_stalled = relay->pending.len && relay->was_told_to_end;
	/* Stdin itself: a FIFO that was reopened after its writer had gone does not report the end. */
	struct pollfd fds[WAITED_FOR] = {
		[SIGNALS] = {relay->signal_fd, POLLIN, 0},
		[INPUT] = {wants_input && !is_in_background ? STDIN_FILENO : -1, POLLIN, 0},
		[OUTPUT] = relay->pending.len
				   ? (struct pollfd){relay->outputs[relay->pending_stream].fd, POLLOUT, 0}
				   : (struct pollfd){relay->client->fd, POLLIN, 0},
	};
	int ready = or_errno(poll(fds, WAITED_FOR, is_in_background || is_stalled ? RECHECK_MS : -1));
	if (ready < 0)
		return ready == -EINTR ? 0 : report_errno(ready, "poll");
	/* A reader that has stalled must not keep us from a command that was told to end. */
	if (!ready && is_stalled)
		relay->pending.len = 0;
	int err = fds[SIGNALS].revents ? take_signal(relay) : 0;
	err = err ?: fds[INPUT].revents ? take_input(relay) : 0;
	if (err || !fds[OUTPUT].revents)
		return err;
	return relay->pending.len ? write_pending(relay) : take_response(relay);
}

static int relay_until_exit(struct relay *relay, Trapbox__Exec *exec)
{
	int err = relay->signal_fd = open_signal_fd();
	err = err < 0 ? err : user_stream_open(&relay->keyboard.stream, STDIN_FILENO, O_RDONLY);
	err = err ?: user_stream_open(&relay->outputs[0], STDOUT_FILENO, O_WRONLY);
	err = err ?: user_stream_open(&relay->outputs[1], STDERR_FILENO, O_WRONLY);
	if (err)
		return report_errno(err, "cannot relay the command's streams");
	if (exec->terminal)
		measure_terminal(exec->terminal);
	make_keyboard_raw(relay);
	err = client_begin(relay->client, REQUEST(EXEC, exec, exec));
	while (!err && relay->client->response->body_case != TRAPBOX__RESPONSE__BODY_EXIT)
		err = take_turn(relay);
	return err;
}

int exec_relay(struct client *client, Trapbox__Exec *exec, bool quiet)
{
	struct relay relay = {.client = client,
			      .keyboard = {.stream.fd = -1, .guardian_pipe = -1},
			      .outputs = {{.fd = -1}, {.fd = -1}},
			      .has_pty = exec->terminal,
			      .reads_input = exec->stdin,
			      .input_room = client->input_window};
	int err = relay_until_exit(&relay, exec);
	user_terminal_close(&relay.keyboard);
	user_stream_close(&relay.outputs[0]);
	user_stream_close(&relay.outputs[1]);
	close_fd(&relay.signal_fd);
	if (err)
		return EXIT_TRAPBOX_ERROR;
	const Trapbox__Exit *exit = client->response->exit;
	client_print_lines(exit->message);
	if (relay.has_lost_reader)
		return 128 + SIGPIPE;
	if (!quiet)
		client_print_lines(exit->hints);
	return exit->exit_code;
}
