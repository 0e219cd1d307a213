#include "supervisor/cells/interpreter.h"

#include <signal.h>

#define CALL_ID 1
#define WINDOW_BYTES (256 << 10)

static void tell(struct interpreter *interpreter, Trapbox__Request *request)
{
	request->id = CALL_ID;
	requests_take(&interpreter->link, request);
}

static void take_response(struct interpreter *interpreter, Trapbox__Response *response)
{
	if (response->last) {
		interpreter->end = response;
		return;
	}
	if (response->body_case == TRAPBOX__RESPONSE__BODY_PROGRESS) {
		interpreter->progress = response;
		return;
	}
	if (response->body_case == TRAPBOX__RESPONSE__BODY_OUTPUT) {
		const ProtobufCBinaryData data = response->output->data;
		buffer_add(&interpreter->unread[response->output->stream], data.data, data.len);
		interpreter->output_allowed -= data.len;
	} else if (response->body_case == TRAPBOX__RESPONSE__BODY_CREDIT) {
		interpreter->input_room += response->credit->bytes;
	}
	message_free(&response);
}

static void take_responses(struct interpreter *interpreter)
{
	for (Trapbox__Response *response; (response = link_take_response(&interpreter->link));)
		take_response(interpreter, response);
}

static struct reactor *reactor_of(const struct interpreter *interpreter)
{
	return interpreter->link.server->sandbox->reactor;
}

void interpreter_wake_owner(struct interpreter *interpreter)
{
	if (interpreter->wake->state == IO_IDLE)
		reactor_post(reactor_of(interpreter), interpreter->wake);
}

static void on_responses(struct io_op *op, int result UNUSED)
{
	struct interpreter *interpreter = CONTAINER_OF(op, struct interpreter, link.flush);
	take_responses(interpreter);
	calls_offer_room(&interpreter->link);
	interpreter_send(interpreter);
	interpreter_wake_owner(interpreter);
}

struct interpreter *interpreter_start(struct control_server *server, const Trapbox__Context *settings,
				      struct io_op *wake)
{
	const struct language *language = language_named(settings->language);
	struct interpreter *interpreter = NEW(struct interpreter);
	*interpreter = (struct interpreter){
		.link = {.server = server,
			 .role = CONNECTION_INTERPRETER,
			 .number_at_door = NO_CLIENT,
			 .is_greeted = true,
			 .flush.done = on_responses},
		.wake = wake,
		.language = language,
		.input_room = INPUT_WINDOW_BYTES,
		.output_allowed = WINDOW_BYTES,
	};
	AUTO_FREE char *first_code = language_first_code(language);
	ProtobufCBinaryData arguments[] = {settings->program, bytes_of_text(language->flag),
					   bytes_of_text(first_code)};
	/* The limit on output is for each cell. */
	tell(interpreter, REQUEST(EXEC, exec,
				  MESSAGE(Exec, exec, .n_arguments = ARRAY_SIZE(arguments),
					  .arguments = arguments, .n_environment = settings->n_environment,
					  .environment = settings->environment, .workdir = settings->workdir,
					  .stdin = true, .window = WINDOW_BYTES, .max_output = UINT64_MAX)));
	language_add_sources(language, &interpreter->unsent);
	return interpreter;
}

void interpreter_free(struct interpreter *interpreter)
{
	interpreter_kill(interpreter);
	link_close(&interpreter->link);
	buffer_free(&interpreter->unsent);
	buffer_free(&interpreter->unread[0]);
	buffer_free(&interpreter->unread[1]);
	message_free(&interpreter->progress);
	message_free(&interpreter->end);
	free(interpreter);
}

void interpreter_send(struct interpreter *interpreter)
{
	struct buffer *unsent = &interpreter->unsent;
	const size_t size = MIN(unsent->length, interpreter->input_room);
	if (!size)
		return;
	interpreter->input_room -= size;
	tell(interpreter,
	     REQUEST(INPUT, input, MESSAGE(Input, input, .data = {size, (uint8_t *)unsent->data})));
	buffer_drop_front(unsent, size);
	if (!unsent->length)
		buffer_free(unsent);
}

static void allow_output(struct interpreter *interpreter, size_t in_all)
{
	if (in_all < interpreter->output_allowed + WINDOW_BYTES / 4)
		return;
	const size_t more = in_all - interpreter->output_allowed;
	interpreter->output_allowed = in_all;
	tell(interpreter, REQUEST(CREDIT, credit, MESSAGE(Credit, credit, .bytes = more)));
}

void interpreter_read_on(struct interpreter *interpreter)
{
	const size_t held = interpreter->unread[0].length + interpreter->unread[1].length;
	allow_output(interpreter, WINDOW_BYTES - MIN(held, WINDOW_BYTES));
}

void interpreter_read_idly(struct interpreter *interpreter)
{
	for (size_t i = 0; i < ARRAY_SIZE(interpreter->unread); i++) {
		struct buffer *unread = &interpreter->unread[i];
		if (!unread->length) {
			buffer_free(unread);
		} else if (unread->length > WINDOW_BYTES) {
			buffer_drop_front(unread, unread->length - WINDOW_BYTES);
			interpreter->has_dropped_output = true;
		}
	}
	allow_output(interpreter, WINDOW_BYTES);
}

void interpreter_interrupt(struct interpreter *interpreter)
{
	tell(interpreter,
	     REQUEST(SIGNAL, signal, MESSAGE(Signal, signal, .number = SIGINT, .leaves_nothing = true)));
}

void interpreter_kill_children(struct interpreter *interpreter)
{
	tell(interpreter,
	     REQUEST(SIGNAL, signal,
		     MESSAGE(Signal, signal, .number = SIGKILL, .target = TRAPBOX__SIGNAL__TARGET__RECENT)));
}

void interpreter_kill(struct interpreter *interpreter)
{
	if (!interpreter->is_killed)
		tell(interpreter, REQUEST(CANCEL, cancel, EMPTY));
	interpreter->is_killed = true;
}

void interpreter_ask_progress(struct interpreter *interpreter)
{
	tell(interpreter, REQUEST(PROGRESS, progress, EMPTY));
}

void interpreter_note_sandbox_end(struct interpreter *interpreter)
{
	struct control_call *call = interpreter->link.calls;
	if (call)
		call->kind->on_end(call);
	take_responses(interpreter);
}
