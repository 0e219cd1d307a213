#include "supervisor/stdio/relay.h"
#include "emulation/files/output_meter.h"

static size_t meter_output(void *owner, char *data UNUSED, size_t size)
{
	struct relay *relay = owner;
	size = output_meter_take(relay->sandbox, size);
	user_file_note_written(&relay->file, size);
	return size;
}

static struct user_stream *user_side(struct relay *relay)
{
	return relay->is_output ? &relay->pump.to : &relay->pump.from;
}

static struct user_stream *guest_side(struct relay *relay)
{
	return relay->is_output ? &relay->pump.from : &relay->pump.to;
}

int relay_open(struct relay *relay)
{
	relay->pipe = RELAY_PIPE_INIT;
	relay->pump = (struct pump){.reactor = relay->sandbox->reactor,
				    .from.fd = -1,
				    .to.fd = -1,
				    .filter = relay->is_output ? meter_output : NULL,
				    .owner = relay};
	int err =
		user_stream_open_for_guest(user_side(relay), relay->number, relay->is_output, &relay->traits)
			?: relay_pipe_open(&relay->pipe, relay->is_output, relay->traits);
	guest_side(relay)->fd = take_fd(&relay->pipe.ours);
	if (relay->traits.is_file)
		user_file_open(&relay->file, relay->number, !relay->is_output);
	return err;
}

static void give_input_back(struct relay *relay)
{
	const size_t unread = relay_pipe_take_back(&relay->pipe) + pump_drop_held(&relay->pump);
	/* The pump closes its copy at the end of the input. */
	if (relay->traits.is_file)
		lseek(relay->number, -(off_t)unread, SEEK_CUR);
	else
		user_stream_stop_peeking(&relay->pump.from, unread);
}

static int rewind_input(struct relay *relay)
{
	struct pump *pump = &relay->pump;
	AUTO_CLOSE int writer = relay_pipe_reopen(&relay->pipe);
	if (writer < 0)
		return writer;
	give_input_back(relay);
	pump_close(pump);
	pump->to.fd = take_fd(&writer);
	pump->error = pump->error ?: user_stream_open(&pump->from, relay->number, O_RDONLY);
	pump_start(pump);
	return pump->error;
}

struct file_answer relay_serve(struct relay *relay, const struct file_request *request, const void *data)
{
	const int err = relay->is_output ? pump_flush(&relay->pump) : rewind_input(relay);
	if (err)
		return (struct file_answer){.result = err};
	const struct output_meter *meter = output_meter_of(relay->sandbox);
	const struct file_answer answer = user_file_serve(
		&relay->file, request, data, meter->limit ? meter->limit - meter->bytes : UINT64_MAX);
	output_meter_take(relay->sandbox, answer.output_bytes);
	return answer;
}

static void answer_at_once(struct stream_file *file)
{
	const struct file_answer answer =
		relay_serve(CONTAINER_OF(file, struct relay, stream_file), &file->request, file->data);
	stream_file_answer(file, &answer);
}

void relay_add_stream_file(struct relay *relay)
{
	relay->stream_file = (struct stream_file){.ask = answer_at_once, .is_input = !relay->is_output};
	stream_file_add(&relay->stream_file, relay->sandbox, relay->pipe.id);
}

int relay_close(struct relay *relay)
{
	stream_file_remove(&relay->stream_file);
	if (relay->pipe.reader >= 0)
		give_input_back(relay);
	pump_close(&relay->pump);
	relay_pipe_close(&relay->pipe);
	return relay->pump.error;
}
