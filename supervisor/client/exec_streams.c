#include "supervisor/client/exec_streams.h"

#include "base/message.h"

/* O_PATH marks one that was closed. */
static bool is_same_output(void)
{
	struct stat out, err;
	return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
	       same_file(file_id_of(&out), file_id_of(&err)) &&
	       !((fcntl(STDOUT_FILENO, F_GETFL) | fcntl(STDERR_FILENO, F_GETFL)) & O_PATH) &&
	       terminal_number(STDOUT_FILENO) == terminal_number(STDERR_FILENO);
}

static int open_stream(struct exec_streams *streams, int fd)
{
	struct user_stream *stream = fd ? &streams->outputs[fd - 1] : &streams->keyboard.stream;
	struct stream_traits *traits = &streams->traits[fd];
	/* A pty takes what is typed, whether or not anyone reads it. */
	if (streams->has_pty || (!fd && !streams->reads_input))
		return user_stream_open(stream, fd, fd ? O_WRONLY : O_RDONLY);
	int err = user_stream_open_for_guest(stream, fd, fd, traits);
	if (traits->is_file)
		user_file_open(&streams->files[fd], fd, !fd);
	return err;
}

static Trapbox__Stream *describe(struct exec_streams *streams, int fd)
{
	const struct stream_traits *traits = &streams->traits[fd];
	streams->descriptions[fd] =
		*MESSAGE(Stream, stream, .is_file = traits->is_file, .appends = traits->appends,
			 .is_peeked = traits->is_peeked, .capacity = traits->capacity);
	return &streams->descriptions[fd];
}

int exec_streams_open(struct exec_streams *streams, struct client *client, Trapbox__Exec *exec)
{
	*streams = (struct exec_streams){.client = client,
					 .keyboard = {.stream.fd = -1, .guardian_pipe = -1},
					 .outputs = {{.fd = -1}, {.fd = -1}},
					 .has_pty = exec->terminal,
					 .reads_input = exec->stdin,
					 .input_room = client->input_window};
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		int err = open_stream(streams, fd);
		if (err)
			return report_errno(err, "cannot relay the command's streams");
	}
	exec->stdin_is = describe(streams, STDIN_FILENO);
	exec->stdout_is = describe(streams, STDOUT_FILENO);
	exec->stderr_is = describe(streams, STDERR_FILENO);
	exec->merges_output = is_same_output();
	return 0;
}

void exec_streams_close(struct exec_streams *streams)
{
	user_terminal_close(&streams->keyboard);
	user_stream_close(&streams->outputs[0]);
	user_stream_close(&streams->outputs[1]);
}

static int send_input(struct exec_streams *streams, void *data, size_t size)
{
	struct termios modes;
	streams->saw_interrupt_key |= streams->is_raw &&
				      user_terminal_own_modes(&streams->keyboard, &modes) == 0 &&
				      has_key(&modes, VINTR, data, size);
	streams->reads_input = size;
	streams->input_room -= size;
	streams->input_sent += size;
	return client_send(streams->client,
			   REQUEST(INPUT, input, MESSAGE(Input, input, .data = {size, data}, .end = !size)));
}

/* The command's pty does the echoing and makes the signals. */
int exec_streams_take_terminal(struct exec_streams *streams)
{
	struct termios modes;
	if (!streams->has_pty || !streams->reads_input || !user_terminal_is_ours(&streams->keyboard) ||
	    user_terminal_own_modes(&streams->keyboard, &modes))
		return 0;
	char keys[2 * TERMINAL_INPUT_BYTES];
	const size_t count =
		user_terminal_take_lines(&streams->keyboard, keys, MIN(sizeof(keys), streams->input_room));
	make_raw(&modes);
	user_terminal_set_modes(&streams->keyboard, &modes);
	streams->is_raw = true;
	return count ? send_input(streams, keys, count) : 0;
}

bool exec_streams_want_input(const struct exec_streams *streams)
{
	const size_t least_room = streams->keyboard.stream.peeks ? streams->client->input_window : 1;
	return streams->reads_input && streams->input_room >= least_room;
}

int exec_streams_send_input(struct exec_streams *streams)
{
	NOT_ZEROED uint8_t chunk[CHUNK_BYTES];
	int count =
		user_stream_read(&streams->keyboard.stream, chunk, MIN(sizeof(chunk), streams->input_room));
	if (count == -EAGAIN)
		return 0;
	/* A terminal that has been hung up gives EIO. */
	if (count < 0 && count != -EIO)
		return report_errno(count, "cannot read from stdin");
	return send_input(streams, chunk, MAX(count, 0));
}

static void give_input_back(struct exec_streams *streams, uint64_t read)
{
	const uint64_t unread = streams->input_sent - MIN(read, streams->input_sent);
	if (streams->traits[STDIN_FILENO].is_file)
		lseek(STDIN_FILENO, -(off_t)unread, SEEK_CUR);
	else
		user_stream_stop_peeking(&streams->keyboard.stream, unread);
	streams->input_sent -= unread;
}

/* A pipe gives its writer SIGPIPE. A pty has no way to lose only its reader. */
static int lose_reader(struct exec_streams *streams)
{
	streams->has_lost_reader[streams->pending_stream] = true;
	streams->pending.len = 0;
	if (streams->has_pty)
		return client_send(streams->client, REQUEST(CANCEL, cancel, EMPTY));
	return client_send(streams->client,
			   REQUEST(CLOSE_OUTPUT, close_output,
				   MESSAGE(Output, output, .stream = streams->pending_stream)));
}

int exec_streams_write_pending(struct exec_streams *streams)
{
	const unsigned index = streams->pending_stream;
	int count = user_stream_write(&streams->outputs[index], streams->pending.data, streams->pending.len);
	if (count == -EAGAIN)
		return 0;
	if (count == -EPIPE || count == -ECONNRESET)
		return lose_reader(streams);
	if (count < 0)
		return report_errno(count, "cannot write to %s", index ? "stderr" : "stdout");
	user_file_note_written(&streams->files[index + 1], count);
	streams->pending.data += count;
	streams->pending.len -= count;
	return 0;
}

static int serve_file_request(struct exec_streams *streams, const Trapbox__FileRequest *asked)
{
	const unsigned fd = asked->fd;
	if (fd > STDERR_FILENO || !streams->traits[fd].is_file)
		return report_errno(EPROTO, "sandbox %s", streams->client->name);
	if (fd == STDIN_FILENO) {
		give_input_back(streams, asked->input_read);
		streams->input_room = streams->client->input_window;
		streams->reads_input = true;
	}
	const struct file_request request = {asked->operation, asked->whence, asked->offset, asked->data.len};
	const struct file_answer answer =
		user_file_serve(&streams->files[fd], &request, asked->data.data, asked->room);
	return client_send(
		streams->client,
		REQUEST(FILE_ANSWER, file_answer,
			MESSAGE(FileAnswer, file_answer, .fd = fd, .result = answer.result,
				.output_bytes = answer.output_bytes, .device = answer.device,
				.inode = answer.inode, .mode = answer.mode, .modified_ns = answer.modified_ns,
				.data = {answer.size, (uint8_t *)answer.data})));
}

int exec_streams_take_response(struct exec_streams *streams, const Trapbox__Response *response)
{
	switch (response->body_case) {
	case TRAPBOX__RESPONSE__BODY_CREDIT:
		streams->input_room += response->credit->bytes;
		return 0;
	case TRAPBOX__RESPONSE__BODY_FILE_REQUEST:
		return serve_file_request(streams, response->file_request);
	case TRAPBOX__RESPONSE__BODY_EXIT:
		give_input_back(streams, response->exit->input_read);
		return 0;
	case TRAPBOX__RESPONSE__BODY_OUTPUT:
		streams->pending_stream = response->output->stream == TRAPBOX__OUTPUT__STREAM__STDERR;
		if (streams->has_lost_reader[streams->pending_stream])
			return 0;
		streams->pending = response->output->data;
		return exec_streams_write_pending(streams);
	default:
		return 0;
	}
}
