/* A command's stdin: a pipe, or what is typed on its pty. */
#include <poll.h>

#include "supervisor/control/command.h"

#define END_OF_FILE_KEY '\4'

static void await_room(struct command_input *input)
{
	if (input->wait.state == IO_IDLE)
		reactor_start(reactor_of_command(input->command), &input->wait);
}

static void close_writer(struct command_input *input)
{
	reactor_cancel(reactor_of_command(input->command), &input->wait);
	close_fd(&input->wait.fd);
}

/* Within a line, the key only hands that line over, and it takes another to end the input. */
static int type_end_of_file(struct command_input *input)
{
	for (;; input->is_within_line = false) {
		int count = or_errno(write(input->wait.fd, &(char){END_OF_FILE_KEY}, 1));
		if (count < 0 || !input->is_within_line)
			return MIN(count, 0);
	}
}

static void write_some(struct command_input *input, ProtobufCBinaryData data)
{
	const int count =
		or_errno(write(input->wait.fd, data.data + input->in_pipe, data.len - input->in_pipe));
	if (count < 0 && count != -EAGAIN)
		close_writer(input);
	if (count <= 0)
		return;
	input->in_pipe += count;
	input->written += count;
	input->is_within_line =
		!memchr((char[]){'\n', '\r', END_OF_FILE_KEY}, data.data[input->in_pipe - 1], 3);
}

void input_feed(struct command_input *input)
{
	struct control_call *call = input->command->call;
	/* It was sent before the client knew of the seek. */
	if (input->file.is_asking) {
		call_drop_input(call);
		return;
	}
	const ProtobufCBinaryData data = call_input(call);
	if (input->wait.fd >= 0 && input->in_pipe < data.len)
		write_some(input, data);
	/* Input for a command that no longer reads is dropped, so that the client is never stuck with it. */
	if (!input->is_peeked) {
		call_use_input(call,
			       input->wait.fd < 0 && input->pipe.reader < 0 ? data.len : input->in_pipe);
		input->in_pipe = 0;
	}
	if (input->wait.fd < 0)
		return;
	if (call_input(call).len ||
	    (call->input_has_ended && input->command->terminal >= 0 && type_end_of_file(input) == -EAGAIN))
		await_room(input);
	else if (call->input_has_ended)
		close_writer(input);
}

static void on_room(struct io_op *op, int events)
{
	struct command_input *input = CONTAINER_OF(op, struct command_input, wait);
	struct control_call *call = input->command->call;
	/* A pty that nobody has open would be ready for ever, and take nothing. */
	if (events < 0 || (events & POLLHUP))
		close_writer(input);
	if (input->is_peeked && input->in_pipe == call_input(call).len) {
		call_use_input(call, input->in_pipe);
		input->in_pipe = 0;
	}
	input_feed(input);
}

static void take_back(struct command_input *input)
{
	const size_t unread = relay_pipe_take_back(&input->pipe);
	input->written -= MIN(unread, input->written);
}

static void ask_client(struct stream_file *file)
{
	struct command_input *input = CONTAINER_OF(file, struct command_input, file);
	const int writer = relay_pipe_reopen(&input->pipe);
	if (writer < 0) {
		stream_file_answer(file, &(struct file_answer){.result = writer});
		return;
	}
	close_writer(input);
	input->wait.fd = writer;
	take_back(input);
	call_drop_input(input->command->call);
	command_send_file_request(input->command, STDIN_FILENO, file);
}

void input_take_answer(struct command_input *input, const struct file_answer *answer)
{
	if (input->file.is_asking)
		input->command->call->input_has_ended = false;
	stream_file_answer(&input->file, answer);
}

void input_init(struct command_input *input, struct command_call *command)
{
	*input = (struct command_input){
		.command = command,
		.pipe = RELAY_PIPE_INIT,
		.wait = {.kind = IO_POLL, .fd = -1, .events = POLLOUT, .done = on_room},
		.file = {.ask = ask_client, .is_input = true},
	};
}

int input_open_pipe(struct command_input *input, struct stream_traits traits, int *theirs)
{
	int err = relay_pipe_open(&input->pipe, false, traits);
	input->wait.fd = take_fd(&input->pipe.ours);
	*theirs = take_fd(&input->pipe.theirs);
	input->is_peeked = traits.is_peeked;
	if (!err && traits.is_file)
		stream_file_add(&input->file, input->command->call->server->sandbox, input->pipe.id);
	return err;
}

void input_close(struct command_input *input)
{
	stream_file_remove(&input->file);
	close_writer(input);
	take_back(input);
	relay_pipe_close(&input->pipe);
}
