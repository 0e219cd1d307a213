/* A command's stdin, stdout and stderr: pipes, or one pty. Output is read only when there is room for it. */
#include <poll.h>
#include <sys/ioctl.h>

#include "supervisor/control/command.h"
#include "supervisor/control/leftovers.h"
#include "vfs/devices.h"

#define END_OF_FILE_KEY '\4'
/* More than the kernel buffers for a pty, whose count of waiting bytes lags behind. */
#define PTY_BACKLOG_BYTES (128 << 10)

static struct reactor *reactor_of(const struct command_call *command)
{
	return command->call->server->sandbox->reactor;
}

static void wait_for(const struct command_call *command, struct io_op *op)
{
	if (op->state == IO_IDLE)
		reactor_start(reactor_of(command), op);
}

static void close_stream(const struct command_call *command, struct io_op *op)
{
	reactor_cancel(reactor_of(command), op);
	close_fd(&op->fd);
}

/* Within a line, the key only hands that line over, and it takes another to end the input. */
static int type_end_of_file(struct command_call *command)
{
	for (;; command->is_within_line = false) {
		int count = or_errno(write(command->input_wait.fd, &(char){END_OF_FILE_KEY}, 1));
		if (count < 0 || !command->is_within_line)
			return MIN(count, 0);
	}
}

void streams_feed(struct command_call *command)
{
	struct io_op *op = &command->input_wait;
	const ProtobufCBinaryData input = call_input(command->call);
	int count = op->fd < 0 || !input.len ? 0 : or_errno(write(op->fd, input.data, input.len));
	if (count < 0 && count != -EAGAIN)
		close_stream(command, op);
	if (count > 0)
		command->is_within_line =
			!memchr((char[]){'\n', '\r', END_OF_FILE_KEY}, input.data[count - 1], 3);
	/* Input for a command that no longer reads is dropped, so that the client is never stuck with it. */
	call_use_input(command->call, op->fd < 0 ? input.len : (size_t)MAX(count, 0));
	if (op->fd < 0)
		return;
	if (call_input(command->call).len) {
		wait_for(command, op);
	} else if (command->call->input_has_ended) {
		if (command->terminal >= 0 && type_end_of_file(command) == -EAGAIN)
			wait_for(command, op);
		else
			close_stream(command, op);
	}
}

static void on_input_room(struct io_op *op, int events)
{
	struct command_call *command = CONTAINER_OF(op, struct command_call, input_wait);
	/* A pty that nobody has open would be ready for ever, and take nothing. */
	if (events < 0 || (events & POLLHUP))
		close_stream(command, op);
	streams_feed(command);
}

static void finish_output(struct command_output *output)
{
	struct command_call *command = output->command;
	reactor_cancel(reactor_of(command), &output->wait);
	if (command->terminal < 0 && output->wait.fd >= 0)
		leftovers_adopt(command->call->server, take_fd(&output->wait.fd));
	close_fd(&output->wait.fd);
}

void streams_drop_output(struct command_call *command)
{
	for (size_t i = 0; i < ARRAY_SIZE(command->outputs); i++)
		finish_output(&command->outputs[i]);
}

static void send_within_limit(struct command_output *output, const char *data, size_t size)
{
	struct command_call *command = output->command;
	size_t allowed = MIN(size, command->max_output - command->output_bytes);
	command->output_bytes += allowed;
	command->job->sandbox->output.bytes += allowed;
	if (allowed)
		call_send_output(command->call, output - command->outputs, data, allowed);
	if (allowed == size)
		return;
	limit_end_job(command->job, LIMIT_OUTPUT);
	if (command->has_ended && !command->end_reason)
		command->end_reason = command->job->end_reason;
	streams_drop_output(command);
}

static void pump_output(struct command_output *output)
{
	struct command_call *command = output->command;
	if (output->wait.fd < 0 || output->wait.state != IO_IDLE)
		return;
	size_t room = MIN(call_room(command->call), output->left);
	char *chunk = command->call->server->chunk;
	int count = room ? or_errno(read(output->wait.fd, chunk, room)) : 0;
	if (count > 0 && command->has_ended)
		output->left -= count;
	if (count > 0)
		send_within_limit(output, chunk, count);
	if (output->wait.fd < 0)
		return;
	bool may_have_more = count > 0 || !room || (count == -EAGAIN && !command->has_ended);
	if (!may_have_more || !output->left)
		finish_output(output);
	else if (!room || command->has_ended)
		call_await_room(command->call);
	else
		wait_for(command, &output->wait);
}

void streams_pump(struct command_call *command)
{
	/* By turns, or with little credit a busy stdout would starve stderr. */
	unsigned first = command->turn++;
	pump_output(&command->outputs[first % 2]);
	pump_output(&command->outputs[(first + 1) % 2]);
	if (command->has_ended && command->outputs[0].wait.fd < 0 && command->outputs[1].wait.fd < 0)
		command_send_exit(command);
}

static void on_output(struct io_op *op, int events UNUSED)
{
	streams_pump(CONTAINER_OF(op, struct command_output, wait)->command);
}

void streams_note_end(struct command_call *command)
{
	close_stream(command, &command->input_wait);
	for (size_t i = 0; i < ARRAY_SIZE(command->outputs); i++) {
		struct command_output *output = &command->outputs[i];
		int waiting = 0;
		reactor_cancel(reactor_of(command), &output->wait);
		if (output->wait.fd >= 0)
			ioctl(output->wait.fd, FIONREAD, &waiting);
		output->left = command->terminal >= 0 ? PTY_BACKLOG_BYTES : waiting;
	}
}

void streams_resize(const struct command_call *command, const Trapbox__TerminalSize *size)
{
	const struct winsize window = {.ws_row = MIN(size->rows, USHRT_MAX),
				       .ws_col = MIN(size->columns, USHRT_MAX)};
	if (command->terminal >= 0)
		ioctl(command->terminal, TIOCSWINSZ, &window);
}

/* The command opens the other end itself, by its name in the sandbox. */
static int open_terminal(struct command_call *command, const Trapbox__Exec *exec, struct job_order *order)
{
	struct vfs_opened master;
	int err = terminal_create(&command->call->server->sandbox->vfs, O_RDWR | O_NONBLOCK, &master);
	if (err)
		return err;
	command->terminal = master.fd;
	unsigned number;
	if (ioctl(master.fd, TIOCSPTLCK, &(int){0}) || ioctl(master.fd, TIOCGPTN, &number))
		return or_errno(-1);
	streams_resize(command, exec->terminal);
	order->device = xprintf("/dev/pts/%u", number);
	order->is_terminal = true;
	command->input_wait.fd = copy_above_stdio(master.fd);
	command->outputs[0].wait.fd = copy_above_stdio(master.fd);
	return MIN(MIN(command->input_wait.fd, command->outputs[0].wait.fd), 0);
}

static int open_pipe(int *ours, int *theirs, bool is_output)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC))
		return or_errno(-1);
	*ours = ends[!is_output];
	*theirs = ends[is_output];
	return or_errno(fcntl(*ours, F_SETFL, O_NONBLOCK));
}

static int open_pipes(struct command_call *command, const Trapbox__Exec *exec, struct job_order *order)
{
	order->device = xstrdup("/dev/null");
	int err = exec->stdin ? open_pipe(&command->input_wait.fd, &order->fds[STDIN_FILENO], false) : 0;
	return err
	    ?: open_pipe(&command->outputs[0].wait.fd, &order->fds[STDOUT_FILENO], true)
	    ?: open_pipe(&command->outputs[1].wait.fd, &order->fds[STDERR_FILENO], true);
}

int streams_open(struct command_call *command, const Trapbox__Exec *exec, struct job_order *order)
{
	command->terminal = -1;
	command->input_wait =
		(struct io_op){.kind = IO_POLL, .fd = -1, .events = POLLOUT, .done = on_input_room};
	for (size_t i = 0; i < ARRAY_SIZE(command->outputs); i++)
		command->outputs[i] = (struct command_output){
			command, {.kind = IO_POLL, .fd = -1, .events = POLLIN, .done = on_output}, SIZE_MAX};
	return exec->terminal ? open_terminal(command, exec, order) : open_pipes(command, exec, order);
}

void streams_close(struct command_call *command)
{
	close_stream(command, &command->input_wait);
	for (size_t i = 0; i < ARRAY_SIZE(command->outputs); i++)
		close_stream(command, &command->outputs[i].wait);
	close_fd(&command->terminal);
}
