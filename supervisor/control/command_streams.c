/* A command's streams, and its output: pipes, or one pty. Output is read only when there is room for it. */
#include <poll.h>
#include <sys/ioctl.h>

#include "emulation/files/output_meter.h"
#include "emulation/limits/limits.h"
#include "supervisor/control/command.h"
#include "supervisor/control/leftovers.h"
#include "vfs/fs/devices/devices.h"

/* What is no filter and writes this much after the command's end is not about to finish. */
#define MAX_LATE_BYTES (256 << 10)
/* More than the kernel buffers for a pty, whose count of waiting bytes lags behind. */
#define PTY_BACKLOG_BYTES (128 << 10)

static void stop_waiting(struct command_output *output)
{
	batching_cancel(&output->batching, reactor_of_command(output->command), &output->wait);
}

void streams_close_output(struct command_call *command, unsigned index)
{
	struct command_output *output = &command->outputs[index];
	stream_file_remove(&output->file);
	output->holds_request = false;
	stop_waiting(output);
	close_fd(&output->wait.fd);
}

static void finish_output(struct command_output *output)
{
	struct command_call *command = output->command;
	stop_waiting(output);
	if (command->terminal < 0 && output->wait.fd >= 0)
		command->drops_output |= leftovers_adopt(command->call->server, take_fd(&output->wait.fd));
	streams_close_output(command, output - command->outputs);
}

bool streams_have_unsent_output(const struct command_call *command)
{
	for (size_t i = 0; i < ARRAY_SIZE(command->outputs); i++)
		if (command->outputs[i].left && unread_bytes(command->outputs[i].wait.fd))
			return true;
	return false;
}

void streams_drop_output(struct command_call *command)
{
	for (size_t i = 0; i < ARRAY_SIZE(command->outputs); i++)
		finish_output(&command->outputs[i]);
}

/* Returns how much of it was within the limit. */
static uint64_t count_output(struct command_call *command, uint64_t size)
{
	const uint64_t allowed = MIN(size, command->max_output - command->output_bytes);
	command->output_bytes += allowed;
	output_meter_of(command->job->sandbox)->bytes += allowed;
	return allowed;
}

static void end_for_output(struct command_call *command)
{
	limit_end_job(command->job, LIMIT_OUTPUT);
	if (command->has_ended && !command->end_reason)
		command->end_reason = command->job->end_reason;
	streams_drop_output(command);
}

static void send_within_limit(struct command_output *output, const char *data, size_t size)
{
	struct command_call *command = output->command;
	const size_t allowed = count_output(command, size);
	if (allowed)
		call_send_output(command->call, output - command->outputs, data, allowed);
	batching_note_read(&output->batching, size);
	output->before_request -= MIN(size, output->before_request);
	command->late_bytes += size;
	if (allowed < size)
		end_for_output(command);
}

void command_send_file_request(const struct command_call *command, int fd, const struct stream_file *file)
{
	const struct file_request *request = &file->request;
	call_send(command->call,
		  RESPONSE(FILE_REQUEST, file_request,
			   MESSAGE(FileRequest, file_request, .fd = fd, .operation = request->operation,
				   .offset = request->offset, .whence = request->whence,
				   .data = {request->size, (uint8_t *)file->data},
				   .room = command->max_output - command->output_bytes,
				   .input_read = command->input.written)));
}

static void send_request_if_due(struct command_output *output)
{
	/* Another guest may have taken from the pipe too. */
	if (!output->holds_request || (output->before_request && unread_bytes(output->wait.fd)))
		return;
	output->holds_request = false;
	command_send_file_request(output->command, STDOUT_FILENO + (int)(output - output->command->outputs),
				  &output->file);
}

static void ask_client(struct stream_file *file)
{
	struct command_output *output = CONTAINER_OF(file, struct command_output, file);
	output->holds_request = true;
	output->before_request = unread_bytes(output->wait.fd);
	send_request_if_due(output);
}

void streams_take_answer(struct command_call *command, const Trapbox__FileAnswer *given)
{
	const struct file_answer answer = {given->result,    given->output_bytes, given->device,
					   given->inode,     given->mode,         given->modified_ns,
					   given->data.data, given->data.len};
	if (given->fd == STDIN_FILENO)
		input_take_answer(&command->input, &answer);
	else if (count_output(command, answer.output_bytes) < answer.output_bytes)
		end_for_output(command);
	else if (given->fd <= STDERR_FILENO && !command->outputs[given->fd - 1].holds_request)
		stream_file_answer(&command->outputs[given->fd - 1].file, &answer);
}

static void pump_output(struct command_output *output)
{
	struct command_call *command = output->command;
	if (output->wait.fd < 0 || output->wait.state != IO_IDLE || output->batching.pause.armed)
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
	send_request_if_due(output);
	bool may_have_more = count > 0 || !room || (count == -EAGAIN && !command->has_ended);
	if (!may_have_more || !output->left)
		finish_output(output);
	else if (!room || command->has_ended)
		call_await_room(command->call);
	else
		batching_wait(&output->batching, reactor_of_command(command), &output->wait);
}

static bool has_waited_enough(struct command_call *command)
{
	if (command->outputs[0].wait.fd < 0 && command->outputs[1].wait.fd < 0)
		return true;
	if (command->late_bytes < MAX_LATE_BYTES)
		return false;
	command->late_bytes = 0;
	return !leftovers_have_filter(&command->leftovers);
}

void streams_pump(struct command_call *command)
{
	/* By turns, or with little credit a busy stdout would starve stderr. */
	unsigned first = command->turn++;
	pump_output(&command->outputs[first % 2]);
	pump_output(&command->outputs[(first + 1) % 2]);
	if (command->leftovers.timer.armed && has_waited_enough(command)) {
		command_note_end(command);
		pump_output(&command->outputs[0]);
		pump_output(&command->outputs[1]);
	}
	if (command->has_ended && command->outputs[0].wait.fd < 0 && command->outputs[1].wait.fd < 0)
		command_send_exit(command);
}

static void on_output(struct io_op *op, int events UNUSED)
{
	streams_pump(CONTAINER_OF(op, struct command_output, wait)->command);
}

void streams_name_outputs(const struct command_call *command, struct leftover_wait *wait)
{
	struct stat st;
	unsigned terminal;
	for (size_t i = 0; i < ARRAY_SIZE(command->outputs); i++)
		if (fstat(command->outputs[i].wait.fd, &st) == 0)
			wait->outputs[i] = file_id_of(&st);
	if (command->terminal >= 0 && ioctl(command->terminal, TIOCGDEV, &terminal) == 0)
		wait->terminal = terminal;
}

void streams_note_end(struct command_call *command)
{
	input_close(&command->input);
	for (size_t i = 0; i < ARRAY_SIZE(command->outputs); i++) {
		struct command_output *output = &command->outputs[i];
		stop_waiting(output);
		output->left = command->terminal >= 0 ? PTY_BACKLOG_BYTES : unread_bytes(output->wait.fd);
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
	if (order->user.is_given)
		terminal_give_to(&command->call->server->sandbox->vfs, number, order->user.uid);
	streams_resize(command, exec->terminal);
	order->device = xprintf("/dev/pts/%u", number);
	order->is_terminal = true;
	command->input.wait.fd = copy_above_stdio(master.fd);
	command->outputs[0].wait.fd = copy_above_stdio(master.fd);
	return MIN(MIN(command->input.wait.fd, command->outputs[0].wait.fd), 0);
}

static struct stream_traits traits_of(const Trapbox__Stream *stream)
{
	if (!stream)
		return (struct stream_traits){0};
	return (struct stream_traits){stream->is_file, stream->appends, stream->is_peeked && !stream->is_file,
				      stream->capacity};
}

static int open_output(struct command_output *output, struct stream_traits traits, int *theirs)
{
	CLEANUP(relay_pipe_close) struct relay_pipe pipe;
	traits.is_peeked = false;
	int err = relay_pipe_open(&pipe, true, traits);
	output->wait.fd = take_fd(&pipe.ours);
	*theirs = take_fd(&pipe.theirs);
	if (!err && traits.is_file)
		stream_file_add(&output->file, output->command->call->server->sandbox, pipe.id);
	return err;
}

static int open_pipes(struct command_call *command, const Trapbox__Exec *exec, struct job_order *order)
{
	int *fds = order->fds;
	order->device = xstrdup("/dev/null");
	order->traps_seeks_on_stdin = exec->stdin && traits_of(exec->stdin_is).is_file;
	int err = exec->stdin
			  ? input_open_pipe(&command->input, traits_of(exec->stdin_is), &fds[STDIN_FILENO])
			  : 0;
	err = err ?: open_output(&command->outputs[0], traits_of(exec->stdout_is), &fds[STDOUT_FILENO]);
	if (err || !exec->merges_output)
		return err
			       ?: open_output(&command->outputs[1], traits_of(exec->stderr_is),
					      &fds[STDERR_FILENO]);
	fds[STDERR_FILENO] = copy_above_stdio(fds[STDOUT_FILENO]);
	return MIN(fds[STDERR_FILENO], 0);
}

int streams_open(struct command_call *command, const Trapbox__Exec *exec, struct job_order *order)
{
	command->terminal = -1;
	input_init(&command->input, command);
	for (size_t i = 0; i < ARRAY_SIZE(command->outputs); i++)
		command->outputs[i] = (struct command_output){
			command,
			{.kind = IO_POLL, .fd = -1, .events = POLLIN, .done = on_output},
			SIZE_MAX,
			.file.ask = ask_client};
	return exec->terminal ? open_terminal(command, exec, order) : open_pipes(command, exec, order);
}

void streams_close(struct command_call *command)
{
	input_close(&command->input);
	for (unsigned i = 0; i < ARRAY_SIZE(command->outputs); i++)
		streams_close_output(command, i);
	close_fd(&command->terminal);
}
