/* The life of a call, and the flow of its data in both directions. */
#include "supervisor/control/calls.h"

struct control_call *call_new(struct connection *connection, uint64_t id)
{
	struct control_call *call = NEW(struct control_call);
	*call = (struct control_call){.id = id, .server = connection->server, .connection = connection};
	HASH_ADD(hh, connection->calls, id, sizeof(id), call);
	return call;
}

void call_free(struct control_call *call)
{
	if (call->kind && call->connection->role < CONNECTION_BACKGROUND)
		server_note_use(call->server);
	if (call->kind && call->kind->release)
		call->kind->release(call);
	if (call->is_in_line)
		DL_DELETE(call->connection->awaiting_room, call);
	HASH_DEL(call->connection->calls, call);
	buffer_free(&call->input);
	free(call);
}

void call_send(struct control_call *call, Trapbox__Response *response)
{
	response->id = call->id;
	connection_send(call->connection, response);
}

int call_finish(struct control_call *call, Trapbox__Response *response)
{
	response->last = true;
	call_send(call, response);
	call_free(call);
	return 0;
}

int call_done(struct control_call *call)
{
	return call_finish(call, RESPONSE(DONE, done, EMPTY));
}

void call_fail(struct control_call *call, Trapbox__Error__Kind kind, int err, const char *message)
{
	connection_fail(call->connection, call->id, kind, err, message);
	call_free(call);
}

void call_cancel(struct control_call *call)
{
	if (call->kind->cancel)
		call->kind->cancel(call);
	else
		call_fail(call, ERROR_KIND(FAILED), -ECANCELED, NULL);
}

void call_set_window(struct control_call *call, uint32_t window)
{
	call->has_window = window;
	call->credit = window;
}

static size_t credit_of(const struct control_call *call)
{
	return call->has_window ? MIN(call->credit, CHUNK_BYTES) : CHUNK_BYTES;
}

size_t call_room(const struct control_call *call)
{
	return connection_is_full(call->connection) ? 0 : credit_of(call);
}

void call_await_room(struct control_call *call)
{
	call->wants_room = true;
	if (call->is_in_line || !credit_of(call))
		return;
	call->is_in_line = true;
	DL_APPEND(call->connection->awaiting_room, call);
	connection_flush_soon(call->connection);
}

void call_add_credit(struct control_call *call, uint32_t bytes)
{
	call->credit = MIN(call->credit + bytes, UINT32_MAX);
	if (call->wants_room)
		call_await_room(call);
}

void calls_offer_room(struct connection *connection)
{
	struct control_call *call;
	size_t turns;
	DL_COUNT(connection->awaiting_room, call, turns);
	while (turns-- && !connection_is_full(connection) && (call = connection->awaiting_room)) {
		DL_DELETE(connection->awaiting_room, call);
		call->is_in_line = false;
		call->wants_room = !credit_of(call);
		if (!call->wants_room)
			call->kind->on_room(call);
	}
}

void call_send_output(struct control_call *call, Trapbox__Output__Stream stream, const void *data,
		      size_t size)
{
	call->credit -= MIN(size, call->credit);
	call_send(call, RESPONSE(OUTPUT, output,
				 MESSAGE(Output, output, .stream = stream, .data = {size, (uint8_t *)data})));
}

ProtobufCBinaryData call_input(const struct control_call *call)
{
	return (ProtobufCBinaryData){call->input.length - call->input_used,
				     (uint8_t *)buffer_text(&call->input) + call->input_used};
}

static const char *fault_in(const struct control_call *call, const Trapbox__Input *input)
{
	if (!call->takes_input)
		return "this call takes no input";
	if (call->input_has_ended)
		return "input after its end";
	return call_input(call).len + input->data.len > INPUT_WINDOW_BYTES ? "input past the window" : NULL;
}

void call_add_input(struct control_call *call, const Trapbox__Input *input)
{
	const char *fault = fault_in(call, input);
	if (fault) {
		call_fail(call, ERROR_KIND(BAD_REQUEST), -EINVAL, fault);
		return;
	}
	if (call->input_used)
		buffer_drop_front(&call->input, call->input_used);
	call->input_used = 0;
	if (input->data.len)
		buffer_add(&call->input, input->data.data, input->data.len);
	call->input_has_ended = input->end;
	call->kind->on_input(call);
}

void call_drop_input(struct control_call *call)
{
	buffer_free(&call->input);
	call->input_used = 0;
}

void call_use_input(struct control_call *call, size_t size)
{
	call->input_used += size;
	if (call->input_used == call->input.length)
		call_drop_input(call);
	if (size && !call->input_has_ended)
		call_send(call, RESPONSE(CREDIT, credit, MESSAGE(Credit, credit, .bytes = size)));
}

static void look_at_wait(struct timer *timer)
{
	struct call_wait *wait = CONTAINER_OF(timer, struct call_wait, tick);
	if (wait->is_over(wait->call))
		wait->finish(wait->call, wait);
	else
		timer_arm(wait->call->server->sandbox->reactor, timer, 1);
}

static void release_wait(struct control_call *call)
{
	AUTO_FREE struct call_wait *wait = call->data;
	timer_disarm(call->server->sandbox->reactor, &wait->tick);
}

int call_wait_until(struct control_call *call, struct call_wait wait)
{
	static const struct call_kind kind = {.release = release_wait};
	struct call_wait *own = call->data = NEW(struct call_wait);
	*own = wait;
	own->call = call;
	own->tick.fire = look_at_wait;
	call->kind = &kind;
	look_at_wait(&own->tick);
	return 0;
}
