/*
 * HTTP/2, with one nghttp2 session toward each side and a stream on one for each stream on the other. A
 * window opens only when its bytes have been passed on, so a stream that stalls holds up no other.
 */
#include <nghttp2/nghttp2.h>

#include "helpers/gateway/bounds.h"
#include "helpers/gateway/exchange.h"

/* A peer that does not read its answers is not read either. */
#define MAX_QUEUED_FRAMES 512

enum side {
	GUEST,
	SERVER,
};

/* What one side sends on a stream. */
struct flow {
	int32_t id;         /* on that side, or 0 before it is opened and after it is closed */
	struct head fields; /* that are being read, and at last the trailers */
	bool is_too_large, has_head, has_ended;
	struct buffer data;
	size_t taken;
};

struct stream {
	struct http2 *http;
	struct flow from[2];
	struct exchange *exchange;
	bool is_settled;     /* it has gone to the server, or been refused */
	bool is_forwarded;   /* to the server */
	struct buffer clean; /* of the response */
	size_t clean_taken;
	bool clean_has_ended;
	struct stream *prev, *next;
};

struct http2 {
	struct connection *connection;
	nghttp2_session *sessions[2];
	struct stream *streams;
	size_t stream_count;
	bool server_has_gone;
};

static void require_memory(int result)
{
	if (result == NGHTTP2_ERR_NOMEM)
		out_of_memory();
}

static enum side side_of(const struct http2 *http, const nghttp2_session *session)
{
	return session == http->sessions[GUEST] ? GUEST : SERVER;
}

static void reset(struct stream *stream, enum side side, uint32_t code)
{
	if (stream->from[side].id)
		require_memory(nghttp2_submit_rst_stream(stream->http->sessions[side], NGHTTP2_FLAG_NONE,
							 stream->from[side].id, code));
}

static void resume(struct stream *stream, enum side side)
{
	if (stream->from[side].id)
		require_memory(
			nghttp2_session_resume_data(stream->http->sessions[side], stream->from[side].id));
}

/* The caller frees it. A secret stays out of the compression table, where a guest could probe for it. */
static nghttp2_nv *pairs_of(const struct head *head)
{
	nghttp2_nv *pairs = xresize(NULL, head->count + 1, sizeof(*pairs)), *pair = pairs;
	FOR_EACH_FIELD(field, head)
		*pair++ = (nghttp2_nv){(uint8_t *)field->name, (uint8_t *)field->value, strlen(field->name),
				       strlen(field->value),
				       field->holds_secret ? NGHTTP2_NV_FLAG_NO_INDEX : NGHTTP2_NV_FLAG_NONE};
	return pairs;
}

/* Moves what is left only once as much has been taken, so that each byte moves about once. */
static void take_front(struct buffer *bytes, size_t *taken, size_t size)
{
	*taken += size;
	if (*taken * 2 < bytes->length)
		return;
	buffer_drop_front(bytes, *taken);
	*taken = 0;
	if (!bytes->length)
		buffer_free(bytes);
}

static void take_data(struct stream *stream, enum side side, size_t size)
{
	struct flow *flow = &stream->from[side];
	take_front(&flow->data, &flow->taken, size);
	if (flow->id && size)
		require_memory(nghttp2_session_consume_stream(stream->http->sessions[side], flow->id, size));
}

static void end_data(nghttp2_session *session, int32_t id, const struct head *trailers, uint32_t *flags)
{
	*flags |= NGHTTP2_DATA_FLAG_EOF;
	if (!trailers->count)
		return;
	AUTO_FREE nghttp2_nv *pairs = pairs_of(trailers);
	*flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
	require_memory(nghttp2_submit_trailer(session, id, pairs, trailers->count));
}

static ssize_t give_request_body(nghttp2_session *session, int32_t id, uint8_t *out, size_t room,
				 uint32_t *flags, nghttp2_data_source *source, UNUSED void *context)
{
	struct stream *stream = source->ptr;
	struct flow *flow = &stream->from[GUEST];
	const size_t size = MIN(room, flow->data.length - flow->taken);
	memcpy(out, buffer_text(&flow->data) + flow->taken, size);
	take_data(stream, GUEST, size);
	if (flow->has_ended && !flow->data.length) {
		exchange_take_request_trailers(&flow->fields);
		end_data(session, id, &flow->fields, flags);
	} else if (!size) {
		return NGHTTP2_ERR_DEFERRED;
	}
	return (ssize_t)size;
}

/* Goes on until there is something to send, and then as far as to see whether that is the last. */
static bool clean_response_body(struct stream *stream)
{
	struct flow *flow = &stream->from[SERVER];
	struct echo *echo = &stream->exchange->echo;
	for (bool is_good = true; is_good;) {
		const size_t size = MIN(BATCH_BYTES, flow->data.length - flow->taken);
		const bool is_busy = echo_is_busy(echo);
		if (stream->clean_has_ended ||
		    (size || is_busy ? stream->clean.length > 0 : !flow->has_ended))
			return true;
		if (is_busy) {
			is_good = echo_drain(echo, &stream->clean);
		} else if (size) {
			is_good = echo_add(echo, flow->data.data + flow->taken, size, &stream->clean);
			take_data(stream, SERVER, size);
		} else {
			is_good = echo_end(echo, &stream->clean);
			echo_scrub_head(echo, &flow->fields);
			stream->clean_has_ended = true;
		}
	}
	return false;
}

static ssize_t give_response_body(nghttp2_session *session, int32_t id, uint8_t *out, size_t room,
				  uint32_t *flags, nghttp2_data_source *source, UNUSED void *context)
{
	struct stream *stream = source->ptr;
	if (!clean_response_body(stream))
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	const size_t size = MIN(room, stream->clean.length - stream->clean_taken);
	memcpy(out, buffer_text(&stream->clean) + stream->clean_taken, size);
	take_front(&stream->clean, &stream->clean_taken, size);
	if (stream->clean_has_ended && !stream->clean.length)
		end_data(session, id, &stream->from[SERVER].fields, flags);
	else if (!size)
		return NGHTTP2_ERR_DEFERRED;
	return (ssize_t)size;
}

static void respond(struct stream *stream, const struct head *head, bool has_body)
{
	AUTO_FREE nghttp2_nv *pairs = pairs_of(head);
	const nghttp2_data_provider body = {{.ptr = stream}, give_response_body};

	if (stream->from[GUEST].id)
		require_memory(nghttp2_submit_response(stream->http->sessions[GUEST], stream->from[GUEST].id,
						       pairs, head->count, has_body ? &body : NULL));
}

/* From now on, what either side sends on it is dropped. */
static void stop_forwarding(struct stream *stream)
{
	stream->is_settled = true;
	stream->is_forwarded = false;
	take_data(stream, GUEST, stream->from[GUEST].data.length - stream->from[GUEST].taken);
	reset(stream, SERVER, NGHTTP2_CANCEL);
}

static void send_refusal(struct stream *stream)
{
	AUTO_HEAD struct head head = {0};
	AUTO_FREE char *text = exchange_refusal(stream->exchange);
	stop_forwarding(stream);
	head_set(&head, ":status", decimal(stream->exchange->status).text);
	head_set(&head, "content-type", "text/plain");
	head_set(&head, "content-length", decimal(strlen(text)).text);
	buffer_add_text(&stream->clean, text);
	head_free(&stream->from[SERVER].fields);
	stream->clean_has_ended = true;
	respond(stream, &head, !streq(stream->exchange->method, "HEAD"));
}

static void abandon(struct stream *stream, enum gateway_outcome outcome, const char *reason, uint32_t code)
{
	if (stream->exchange)
		exchange_refuse(stream->exchange, outcome, 0, reason);
	stop_forwarding(stream);
	reset(stream, GUEST, code);
}

static void forward(struct stream *stream)
{
	struct exchange *exchange = stream->exchange;
	const struct flow *flow = &stream->from[GUEST];
	AUTO_FREE nghttp2_nv *pairs = pairs_of(&exchange->request);
	const nghttp2_data_provider body = {{.ptr = stream}, give_request_body};
	const bool is_whole = flow->has_ended && !flow->data.length && !flow->fields.count;
	const int32_t id =
		stream->http->server_has_gone
			? NGHTTP2_ERR_START_STREAM_NOT_ALLOWED
			: nghttp2_submit_request(stream->http->sessions[SERVER], NULL, pairs,
						 exchange->request.count, is_whole ? NULL : &body, stream);
	stream->is_settled = stream->is_forwarded = true;
	if (id > 0)
		stream->from[SERVER].id = id;
	else
		abandon(stream, GATEWAY_BROKEN, "the server takes no more requests on this connection",
			NGHTTP2_REFUSED_STREAM);
}

static bool settle(struct stream *stream)
{
	if (stream->is_settled || !stream->exchange)
		return false;
	const bool has_changed = exchange_judge(stream->exchange);
	if (stream->exchange->state == EXCHANGE_PASSED)
		forward(stream);
	else if (stream->exchange->state == EXCHANGE_REFUSED)
		send_refusal(stream);
	return has_changed || stream->is_settled;
}

static void take_request_head(struct stream *stream)
{
	struct flow *flow = &stream->from[GUEST];
	const char *length = head_get(&flow->fields, "content-length"),
		   *path = head_get(&flow->fields, ":path") ?: "";
	flow->has_head = true;
	stream->exchange = exchange_new(stream->http->connection, head_get(&flow->fields, ":method") ?: "",
					path, &flow->fields, length && !streq(length, "0"));
	if (flow->is_too_large)
		exchange_refuse(stream->exchange, GATEWAY_AMBIGUOUS, STATUS_HEAD_TOO_LARGE,
				"the headers are too large");
	else if (*path && !strchr("/*", *path))
		exchange_refuse(stream->exchange, GATEWAY_AMBIGUOUS, STATUS_BAD_REQUEST,
				"the target is not a path");
}

static void take_response_head(struct stream *stream)
{
	struct flow *flow = &stream->from[SERVER];
	AUTO_HEAD struct head head = flow->fields;
	const int status = (int)strtol(head_get(&head, ":status") ?: "", NULL, 10);
	flow->fields = (struct head){0};
	if (flow->is_too_large)
		exchange_refuse(stream->exchange, GATEWAY_BROKEN, STATUS_BAD_GATEWAY,
				"the response's headers are too large");
	if (flow->is_too_large || !exchange_take_response(stream->exchange, status, &head)) {
		send_refusal(stream);
	} else if (status >= STATUS_OK) {
		flow->has_head = true;
		respond(stream, &head, !flow->has_ended);
	} else if (stream->from[GUEST].id) {
		AUTO_FREE nghttp2_nv *pairs = pairs_of(&head);
		require_memory(nghttp2_submit_headers(stream->http->sessions[GUEST], NGHTTP2_FLAG_NONE,
						      stream->from[GUEST].id, NULL, pairs, head.count, NULL));
	}
}

/* NULL if what that side sends on it is to be dropped. */
static struct stream *listening_stream(struct http2 *http, nghttp2_session *session, int32_t id)
{
	struct stream *stream = nghttp2_session_get_stream_user_data(session, id);
	return stream && (stream->is_forwarded || (!stream->is_settled && side_of(http, session) == GUEST))
		       ? stream
		       : NULL;
}

static int on_head_start(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
	struct http2 *http = context;
	if (side_of(http, session) != GUEST || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
		return 0;
	/* Those that the guest has reset still count until the server has been told. */
	if (http->stream_count >= 2 * MAX_STREAMS) {
		require_memory(nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id,
							 NGHTTP2_REFUSED_STREAM));
		return 0;
	}
	struct stream *stream = NEW(struct stream);
	stream->http = http;
	stream->from[GUEST].id = frame->hd.stream_id;
	DL_APPEND(http->streams, stream);
	http->stream_count++;
	return nghttp2_session_set_stream_user_data(session, frame->hd.stream_id, stream);
}

static int on_field(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
		    size_t name_length, const uint8_t *value, size_t value_length, UNUSED uint8_t flags,
		    void *context)
{
	struct stream *stream = listening_stream(context, session, frame->hd.stream_id);
	if (!stream)
		return 0;
	struct flow *flow = &stream->from[side_of(context, session)];
	flow->is_too_large |=
		!head_add(&flow->fields, (const char *)name, name_length, (const char *)value, value_length);
	return 0;
}

static int on_data(nghttp2_session *session, UNUSED uint8_t flags, int32_t id, const uint8_t *data,
		   size_t size, void *context)
{
	struct stream *stream = listening_stream(context, session, id);
	const enum side side = side_of(context, session);
	require_memory(stream ? nghttp2_session_consume_connection(session, size)
			      : nghttp2_session_consume(session, id, size));
	if (stream && side == GUEST && stream->exchange->forbids_body)
		abandon(stream, GATEWAY_AMBIGUOUS, "a GET or a HEAD has a body", NGHTTP2_PROTOCOL_ERROR);
	else if (stream)
		buffer_add(&stream->from[side].data, data, size);
	return 0;
}

static void say_goodbye(struct http2 *http)
{
	nghttp2_session *session = http->sessions[GUEST];
	require_memory(nghttp2_submit_goaway(session, NGHTTP2_FLAG_NONE,
					     nghttp2_session_get_last_proc_stream_id(session),
					     NGHTTP2_NO_ERROR, NULL, 0));
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
	const enum side side = side_of(context, session);
	if (frame->hd.type == NGHTTP2_GOAWAY && side == SERVER)
		say_goodbye(context);
	if (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA)
		return 0;
	struct stream *stream = listening_stream(context, session, frame->hd.stream_id);
	if (!stream)
		return 0;
	struct flow *flow = &stream->from[side];
	if (flow->has_head && flow->is_too_large) {
		abandon(stream, GATEWAY_BROKEN, "the trailers are too large", NGHTTP2_INTERNAL_ERROR);
		return 0;
	}
	flow->has_ended = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
	if (flow->has_head)
		resume(stream, side == GUEST ? SERVER : GUEST);
	else if (side == GUEST)
		take_request_head(stream);
	else
		take_response_head(stream);
	return 0;
}

/* nghttp2 resets the stream itself. This is so that the request is reported. */
static int on_bad_frame(nghttp2_session *session, const nghttp2_frame *frame, int error, void *context)
{
	struct stream *stream = listening_stream(context, session, frame->hd.stream_id);
	if (!stream || stream->exchange)
		return 0;
	take_request_head(stream);
	exchange_refuse(stream->exchange, GATEWAY_AMBIGUOUS, 0, nghttp2_strerror(error));
	stop_forwarding(stream);
	return 0;
}

/*
 * A server may answer in full before the request has ended, and then wants no more of it. The guest is not
 * told so with a reset, at which some clients throw the answer away.
 */
static void note_server_close(struct stream *stream, uint32_t code)
{
	stream->from[SERVER].id = 0;
	if (!stream->is_forwarded)
		return;
	if (stream->from[SERVER].has_ended)
		stop_forwarding(stream);
	else
		abandon(stream, GATEWAY_BROKEN, "the server ended the stream early",
			code ?: NGHTTP2_INTERNAL_ERROR);
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
	struct stream *stream = nghttp2_session_get_stream_user_data(session, id);
	if (!stream)
		return 0;
	if (side_of(context, session) == SERVER) {
		note_server_close(stream, code);
		return 0;
	}
	stream->from[GUEST].id = 0;
	if (!stream->from[GUEST].has_ended || !stream->from[SERVER].has_ended)
		stop_forwarding(stream);
	return 0;
}

static void stream_free(struct stream *stream)
{
	DL_DELETE(stream->http->streams, stream);
	stream->http->stream_count--;
	for (size_t side = 0; side < ARRAY_SIZE(stream->from); side++) {
		head_free(&stream->from[side].fields);
		buffer_free(&stream->from[side].data);
	}
	buffer_free(&stream->clean);
	exchange_free(stream->exchange);
	free(stream);
}

/* A server's informational heads queue up for the guest, so that queue holds back both sides. */
static bool may_read(const struct http2 *http, enum side side)
{
	return nghttp2_session_get_outbound_queue_size(http->sessions[side]) < MAX_QUEUED_FRAMES &&
	       nghttp2_session_get_outbound_queue_size(http->sessions[GUEST]) < MAX_QUEUED_FRAMES &&
	       (side == SERVER || !reports_are_backed_up(&http->connection->gateway->reports));
}

static bool receive(struct http2 *http, enum side side, struct wire *wire)
{
	if (!wire->in.length || !may_read(http, side))
		return false;
	const ssize_t result = nghttp2_session_mem_recv(http->sessions[side], (const uint8_t *)wire->in.data,
							wire->in.length);
	buffer_set_length(&wire->in, 0);
	if (result < 0)
		connection_abort(http->connection, side == GUEST ? GATEWAY_AMBIGUOUS : GATEWAY_BROKEN,
				 nghttp2_strerror((int)result));
	return true;
}

static bool transmit(struct http2 *http, enum side side, struct wire *wire)
{
	bool has_sent = false;
	while (wire_has_room(wire)) {
		const uint8_t *data;
		const ssize_t size = nghttp2_session_mem_send(http->sessions[side], &data);
		if (size < 0)
			connection_abort(http->connection, GATEWAY_BROKEN, nghttp2_strerror((int)size));
		if (size <= 0)
			break;
		buffer_add(&wire->out, data, size);
		has_sent = true;
	}
	return has_sent;
}

static bool is_over(const struct http2 *http, enum side side, const struct wire *wire)
{
	return (wire->has_ended && !wire->in.length) || !(nghttp2_session_want_read(http->sessions[side]) ||
							  nghttp2_session_want_write(http->sessions[side]));
}

/* The responses that have come whole are still delivered. */
static void lose_server(struct http2 *http)
{
	struct stream *stream;
	http->server_has_gone = true;
	DL_FOREACH(http->streams, stream)
		note_server_close(stream, NGHTTP2_INTERNAL_ERROR);
	say_goodbye(http);
}

static bool step(void *state)
{
	struct http2 *http = state;
	struct connection *connection = http->connection;
	struct stream *stream, *next;
	const bool has_server = !http->server_has_gone && !connection->server_problem;
	bool has_changed = receive(http, GUEST, &connection->guest);
	if (has_server && connection->phase == SPEAKING)
		has_changed |= receive(http, SERVER, &connection->server);
	if (connection->phase != SPEAKING)
		return true;
	DL_FOREACH(http->streams, stream)
		has_changed |= settle(stream);
	if (has_server)
		has_changed |= transmit(http, SERVER, &connection->server);
	has_changed |= transmit(http, GUEST, &connection->guest);
	if (has_server && is_over(http, SERVER, &connection->server)) {
		lose_server(http);
		has_changed = true;
	}
	DL_FOREACH_SAFE(http->streams, stream, next)
		if (!stream->from[GUEST].id && !stream->from[SERVER].id)
			stream_free(stream);
	if (connection->phase == SPEAKING && is_over(http, GUEST, &connection->guest))
		connection->phase = ENDING;
	return has_changed;
}

static bool take_pause(void *state)
{
	struct http2 *http = state;
	struct stream *stream;
	bool has_more = false;
	DL_FOREACH(http->streams, stream) {
		if (!stream->is_forwarded || stream->from[SERVER].data.length ||
		    http->connection->server.in.length || !echo_awaits_pause(&stream->exchange->echo))
			continue;
		echo_release(&stream->exchange->echo, &stream->clean);
		resume(stream, GUEST);
		has_more = true;
	}
	return has_more;
}

static void start_session(struct http2 *http, enum side side)
{
	nghttp2_session_callbacks *callbacks;
	nghttp2_option *options;
	require_memory(nghttp2_session_callbacks_new(&callbacks));
	require_memory(nghttp2_option_new(&options));
	nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_head_start);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, on_field);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
	nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
	nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, on_bad_frame);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
	nghttp2_option_set_no_auto_window_update(options, true);
	nghttp2_option_set_no_closed_streams(options, true);
	nghttp2_option_set_max_send_header_block_length(options, 4 * MAX_HEAD_BYTES);
	require_memory((side == GUEST ? nghttp2_session_server_new2 : nghttp2_session_client_new2)(
		&http->sessions[side], callbacks, http, options));
	nghttp2_session_callbacks_del(callbacks);
	nghttp2_option_del(options);

	const nghttp2_settings_entry settings[] = {
		{NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE,
		 side == GUEST ? GUEST_WINDOW_BYTES : SERVER_WINDOW_BYTES},
		{NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, MAX_HEAD_BYTES},
		{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_STREAMS},
		{NGHTTP2_SETTINGS_ENABLE_PUSH, false},
	};
	require_memory(nghttp2_submit_settings(http->sessions[side], NGHTTP2_FLAG_NONE, settings,
					       ARRAY_SIZE(settings) - (side == GUEST)));
	require_memory(nghttp2_session_set_local_window_size(http->sessions[side], NGHTTP2_FLAG_NONE, 0,
							     MAX_STREAMS * SERVER_WINDOW_BYTES));
}

static void *start(struct connection *connection)
{
	struct http2 *http = NEW(struct http2);
	http->connection = connection;
	start_session(http, GUEST);
	start_session(http, SERVER);
	return http;
}

static void stop(void *state)
{
	struct http2 *http = state;
	struct stream *stream, *next;
	nghttp2_session_del(http->sessions[GUEST]);
	nghttp2_session_del(http->sessions[SERVER]);
	DL_FOREACH_SAFE(http->streams, stream, next)
		stream_free(stream);
	free(http);
}

const struct protocol http2_protocol = {start, step, take_pause, stop};
