#include "supervisor/stdio/guest_stdio.h"

#include <sys/signalfd.h>
#include <sys/sysmacros.h>

#include "base/message.h"
#include "emulation/core/fd/descriptors.h"
#include "emulation/files/output_meter.h"
#include "emulation/process/jobs.h"
#include "supervisor/stdio/console.h"
#include "supervisor/stdio/own_signals.h"
#include "supervisor/stdio/relay.h"
#include "supervisor/stdio/suspend.h"

#define STREAM_COUNT 3
/* How long a stalled reader can hold up a trapbox that has been told to end. */
#define LAST_OUTPUT_PATIENCE_MS 100

static const char *const stream_names[STREAM_COUNT] = {"stdin", "stdout", "stderr"};

struct stream {
	int number;
	bool is_open, is_output;
	int access_mode;
	struct stat st;
	unsigned terminal;
	struct relay *relay;
	int reopened_input; /* the read-only stand-in for a file that is also open for writing, or -1 */
};

struct stdio_state {
	struct sandbox *sandbox;
	struct stream streams[STREAM_COUNT];
	struct console *console;
	bool got_stop_signal, got_end_signal, got_interrupt;
};

static struct stream describe_stream(int number)
{
	struct stream stream = {.number = number, .reopened_input = -1};
	/* What we inherited is not close-on-exec. One that is, is ours, on the number of a closed stream. */
	int flags = fcntl(number, F_GETFD) == 0 ? fcntl(number, F_GETFL) : -1;
	stream.is_open = flags >= 0 && !(flags & O_PATH) && fstat(number, &stream.st) == 0;
	stream.access_mode = flags & O_ACCMODE;
	stream.is_output =
		stream.access_mode == O_RDWR ? number != STDIN_FILENO : stream.access_mode == O_WRONLY;
	stream.terminal = stream.is_open ? terminal_number(number) : 0;
	return stream;
}

/* null, zero, full, random and urandom, which the guest can open anyway. */
static bool is_harmless_device(const struct stat *st)
{
	unsigned number = minor(st->st_rdev);
	return S_ISCHR(st->st_mode) && major(st->st_rdev) == 1 &&
	       (number == 3 || number == 5 || (number >= 7 && number <= 9));
}

static bool may_pass(const struct sandbox *sandbox, const struct stream *stream)
{
	if (stream->is_output && output_meter_of(sandbox)->counts_all)
		return false;
	if (S_ISFIFO(stream->st.st_mode))
		return stream->access_mode != O_RDWR;
	if (S_ISREG(stream->st.st_mode))
		return stream->access_mode == O_RDONLY && !sandbox->relays_files;
	return is_harmless_device(&stream->st);
}

static int pass(struct sandbox *sandbox, int fd, int access_mode)
{
	return guest_file_add_inherited(sandbox, fd, access_mode) ?: copy_above_stdio(fd);
}

/* Unlike a relay, this keeps the file seekable. */
static int reopen_input(struct stream *stream)
{
	AUTO_CLOSE int fd = reopen_fd(stream->number, O_RDONLY);
	if (fd >= 0 && lseek(fd, lseek(stream->number, 0, SEEK_CUR), SEEK_SET) >= 0)
		stream->reopened_input = copy_above_stdio(fd);
	return stream->reopened_input;
}

static int relay(struct sandbox *sandbox, struct stream *stream)
{
	struct relay *relay = stream->relay = NEW(struct relay);
	*relay = (struct relay){sandbox, stream->number, .is_output = stream->is_output};
	int err = relay_open(relay);
	AUTO_CLOSE int theirs = take_fd(&relay->pipe.theirs);
	return err ?: pass(sandbox, theirs, stream->is_output ? O_WRONLY : O_RDONLY);
}

static int mirror_terminal(struct guest_stdio *stdio, const struct stream *stream)
{
	struct stdio_state *state = stdio->state;
	if (state->console)
		return copy_above_stdio(stdio->fds[stdio->terminal]);

	struct console_options options = {.is_stdin = stream->number == STDIN_FILENO,
					  .is_stdout = state->streams[1].terminal == stream->terminal,
					  .terminal_fd = stream->number};
	int err = console_open(state->sandbox, options, &state->console);
	AUTO_CLOSE int slave = err ?: console_open_slave(state->console);
	stdio->terminal = stream->number;
	return slave < 0 ? slave : copy_above_stdio(slave);
}

/* Two relays to one file would lose the order of what was written. */
static bool follows_stdout(const struct stream *stream, const struct stream *out)
{
	return stream->number == STDERR_FILENO && stream->is_output && out->is_output && out->relay &&
	       same_file(file_id_of(&stream->st), file_id_of(&out->st)) && stream->terminal == out->terminal;
}

/* Returns the descriptor for the guest. */
static int open_stream(struct guest_stdio *stdio, struct stream *stream)
{
	struct stdio_state *state = stdio->state;
	if (stream->terminal &&
	    (!state->console || stream->terminal == state->streams[stdio->terminal].terminal))
		return mirror_terminal(stdio, stream);
	if (may_pass(state->sandbox, stream))
		return pass(state->sandbox, stream->number, stream->access_mode);
	if (follows_stdout(stream, &state->streams[STDOUT_FILENO]))
		return copy_above_stdio(stdio->fds[STDOUT_FILENO]);
	if (S_ISDIR(stream->st.st_mode))
		return -EISDIR;
	if (S_ISREG(stream->st.st_mode) && !stream->is_output && !state->sandbox->relays_files &&
	    reopen_input(stream) >= 0)
		return pass(state->sandbox, stream->reopened_input, O_RDONLY);
	return relay(state->sandbox, stream);
}

int guest_stdio_open(struct guest_stdio *stdio, struct sandbox *sandbox)
{
	struct stdio_state *state = NEW(struct stdio_state);
	*stdio = (struct guest_stdio){.fds = {-1, -1, -1}, .terminal = -1, .state = state};
	state->sandbox = sandbox;
	for (int i = 0; i < STREAM_COUNT; i++)
		state->streams[i] = jobs_of(sandbox) ? (struct stream){.number = i, .reopened_input = -1}
						     : describe_stream(i);
	for (int i = 0; i < STREAM_COUNT; i++) {
		if (!state->streams[i].is_open)
			continue;
		int fd = open_stream(stdio, &state->streams[i]);
		if (fd < 0) {
			guest_stdio_close(stdio);
			return report_errno(fd, "cannot give the command %s%s", stream_names[i],
					    terminal_number(i) ? " on a pty of its own" : "");
		}
		stdio->fds[i] = fd;
	}
	return 0;
}

struct relay *guest_stdio_file_relay(const struct guest_stdio *stdio, unsigned number)
{
	struct relay *relay = number < STREAM_COUNT ? stdio->state->streams[number].relay : NULL;
	return relay && relay->traits.is_file ? relay : NULL;
}

/* Our copy of a pipe or socket would hide from its other end that the guest has closed it. */
static void drop_our_copy(const struct stream *stream)
{
	if (!stream->is_open || (stream->relay && stream->relay->traits.is_file) ||
	    !(S_ISFIFO(stream->st.st_mode) || S_ISSOCK(stream->st.st_mode)))
		return;
	AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	if (null >= 0)
		dup2(null, stream->number);
}

void guest_stdio_start(struct guest_stdio *stdio)
{
	struct stdio_state *state = stdio->state;
	STATE_SLOT(state->sandbox, stdio_part) = stdio;
	/* Only now, so that the guest inherits the caller's choice. Each becomes an error of the call. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGTTIN, SIG_IGN);
	signal(SIGTTOU, SIG_IGN);
	for (int i = 0; i < STREAM_COUNT; i++) {
		close_fd(&stdio->fds[i]);
		if (i != STDERR_FILENO)
			drop_our_copy(&state->streams[i]);
		if (state->streams[i].relay)
			pump_start(&state->streams[i].relay->pump);
	}
	if (state->console)
		console_start(state->console);
}

void guest_stdio_add_signals(const struct guest_stdio *stdio UNUSED, sigset_t *signals)
{
	sigaddset(signals, SIGTSTP);
	sigaddset(signals, SIGCONT);
	sigaddset(signals, SIGWINCH);
}

bool guest_stdio_on_signal(struct guest_stdio *stdio, int signal, bool to_group)
{
	struct stdio_state *state = stdio->state;
	struct console *console = state->console;
	switch (signal) {
	case SIGTSTP:
		/* The command may want to tidy the screen first, or to ignore it. */
		state->got_stop_signal = console && console_pass_signal(console, signal);
		if (!state->got_stop_signal)
			suspend_sandbox(state->sandbox, console, getpid());
		return true;
	case SIGCONT:
		/* The job was continued before we had stopped. The command may be waiting to redraw. */
		if (state->got_stop_signal)
			kill(-state->sandbox->init_pid, SIGCONT);
		state->got_stop_signal = false;
		if (console)
			console_refresh(console);
		return true;
	case SIGWINCH:
		if (console)
			console_resize(console);
		return console;
	case SIGINT:
	case SIGQUIT:
		state->got_interrupt |= signal == SIGINT;
		return to_group && console && console_pass_signal(console, signal);
	case SIGTERM:
	case SIGHUP:
		state->got_end_signal = true;
		return false;
	default:
		return false;
	}
}

void guest_stdio_on_guest_stop(struct guest_stdio *stdio, const struct task *task)
{
	struct stdio_state *state = stdio->state;
	if (!state->console || task->process->pid != state->sandbox->command_pid ||
	    !stops_at_terminal_signal(task->tid))
		return;
	/* Only at the user's wish: a guest that could stop its supervisor would escape the timeout. */
	bool saw_key = console_saw_suspend_key(state->console);
	if (state->got_stop_signal || saw_key)
		suspend_sandbox(state->sandbox, state->console, saw_key ? 0 : getpid());
	state->got_stop_signal = false;
}

void guest_stdio_lend_terminal(struct guest_stdio *stdio)
{
	if (stdio && stdio->state->console)
		console_lend(stdio->state->console);
}

void guest_stdio_reclaim_terminal(struct guest_stdio *stdio)
{
	if (stdio && stdio->state->console)
		console_take_back(stdio->state->console);
}

static void drain_output(struct stdio_state *state)
{
	sigset_t ending;
	sigemptyset(&ending);
	sigaddset(&ending, SIGHUP);
	sigaddset(&ending, SIGINT);
	sigaddset(&ending, SIGQUIT);
	sigaddset(&ending, SIGTERM);
	AUTO_CLOSE int stop_fd = signalfd(-1, &ending, SFD_CLOEXEC);
	const struct sandbox *sandbox = state->sandbox;
	/* Status 0 promises all of the output. */
	const bool has_succeeded = !sandbox->exit_status && !sandbox->end_reason;
	const bool hurried = state->got_end_signal || sandbox->end_reason || sandbox->end_signal == SIGINT;
	const int patience_ms = hurried && !has_succeeded ? LAST_OUTPUT_PATIENCE_MS : -1;

	if (state->console)
		console_drain(state->console, stop_fd, patience_ms);
	for (int i = 0; i < STREAM_COUNT; i++) {
		struct relay *relay = state->streams[i].is_output ? state->streams[i].relay : NULL;
		if (relay && !pump_drain(&relay->pump, stop_fd, patience_ms) && has_succeeded)
			relay->pump.error = -EINTR;
	}
}

static int close_stream(struct stream *stream)
{
	if (stream->reopened_input >= 0)
		lseek(stream->number, lseek(stream->reopened_input, 0, SEEK_CUR), SEEK_SET);
	close_fd(&stream->reopened_input);
	AUTO_FREE struct relay *relay = TAKE(stream->relay);
	const int err = relay ? relay_close(relay) : 0;
	if (!err)
		return 0;
	return report_errno(err, "cannot %s %s", stream->is_output ? "write to" : "read from",
			    stream_names[stream->number]);
}

int guest_stdio_close(struct guest_stdio *stdio)
{
	AUTO_FREE struct stdio_state *state = TAKE(stdio->state);
	if (!state)
		return 0;
	for (int i = 0; i < STREAM_COUNT; i++)
		close_fd(&stdio->fds[i]);
	STATE_SLOT(state->sandbox, stdio_part) = NULL;
	drain_output(state);
	/* Only at the user's wish: a guest should not be able to break off the script that runs it. */
	if (state->sandbox->end_signal == SIGINT &&
	    (state->got_interrupt || (state->console && console_saw_interrupt_key(state->console))))
		plan_death_by_interrupt(getpid());
	if (state->console)
		console_close(state->console);
	int err = 0;
	for (int i = 0; i < STREAM_COUNT; i++)
		err = close_stream(&state->streams[i]) ?: err;
	return err;
}

struct part stdio_part;
