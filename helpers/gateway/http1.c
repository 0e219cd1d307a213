/*
 * HTTP/1, and WebSocket after it. Each head and each chunk is written anew from what was parsed, so the
 * server cannot find a request in the stream that the gateway did not. Pipelined requests are taken one at a
 * time.
 */
#include "helpers/gateway/exchange.h"
#include "helpers/gateway/http1_reader.h"

enum part {
	IN_HEAD,
	IN_JUDGEMENT, /* of a request */
	IN_BODY,
	AT_END, /* of a response, whose decoder may have more to give */
	DONE,
};

struct half {
	struct http1_reader reader;
	enum part part;
	bool sends_chunks;
	bool may_go_on; /* the parser can, with no more input */
};

struct http1 {
	struct connection *connection;
	struct half request, response;
	struct exchange *exchange; /* from the end of the request's head */
	bool has_body, is_old, is_last, wants_websocket, is_websocket;
};

static void await_message(struct half *half, llhttp_type_t type)
{
	http1_reader_start(&half->reader, type);
	half->part = IN_HEAD;
	half->sends_chunks = half->may_go_on = false;
}

static void await_request(struct http1 *http)
{
	exchange_free(TAKE(http->exchange));
	await_message(&http->request, HTTP_REQUEST);
	await_message(&http->response, HTTP_RESPONSE);
	http->wants_websocket = false;
}

static void add_fields(struct buffer *out, const struct head *head)
{
	FOR_EACH_FIELD(field, head) {
		buffer_add_text(out, field->name);
		buffer_add_text(out, ": ");
		buffer_add_text(out, field->value);
		buffer_add_text(out, "\r\n");
	}
	buffer_add_text(out, "\r\n");
}

static void add_body(struct buffer *out, const struct half *half, const struct buffer *body)
{
	if (!body->length)
		return;
	if (half->sends_chunks)
		buffer_printf(out, "%zx\r\n", body->length);
	buffer_add(out, body->data, body->length);
	if (half->sends_chunks)
		buffer_add_text(out, "\r\n");
}

static void end_body(struct buffer *out, struct half *half)
{
	if (half->sends_chunks) {
		buffer_add_text(out, "0\r\n");
		add_fields(out, &half->reader.head);
	}
	half->part = DONE;
}

static const char *phrase_of(int status)
{
	return status == STATUS_FORBIDDEN     ? "Forbidden"
	       : status >= STATUS_BAD_GATEWAY ? "Gateway Error"
					      : "Bad Request";
}

/* Only a plain refusal with no body to skip leaves the connection fit for another request. */
static void send_refusal(struct http1 *http)
{
	const struct exchange *exchange = http->exchange;
	struct buffer *out = &http->connection->guest.out;
	AUTO_FREE char *text = exchange_refusal(exchange);
	const bool is_last = exchange->status != STATUS_FORBIDDEN || http->has_body || http->is_last;
	buffer_printf(out, "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n%s\r\n%s",
		      exchange->status, phrase_of(exchange->status), strlen(text),
		      is_last ? "Connection: close\r\n" : "", streq(exchange->method, "HEAD") ? "" : text);
	if (is_last)
		http->connection->phase = ENDING;
	else
		await_request(http);
}

/* Once a response has started, only a reset can tell the guest that it is not whole. */
static void give_up(struct http1 *http, enum gateway_outcome outcome, int status, const char *reason)
{
	if (http->response.part != IN_HEAD) {
		wire_send(&http->connection->guest);
		connection_abort(http->connection, outcome, reason);
		return;
	}
	exchange_refuse(http->exchange, outcome, status, reason);
	send_refusal(http);
}

static void fail_server(struct http1 *http, const char *reason)
{
	give_up(http, GATEWAY_BROKEN, STATUS_BAD_GATEWAY, reason);
}

static void start_exchange(struct http1 *http)
{
	struct http1_reader *reader = &http->request.reader;
	const char *target = buffer_text(&reader->first);
	http->exchange =
		exchange_new(http->connection, *target ? llhttp_method_name(reader->parser.method) : "",
			     target, &reader->head, http->has_body);
}

static void refuse_request(struct http1 *http, enum http1_event event)
{
	if (!http->exchange) {
		http->has_body = false;
		start_exchange(http);
	}
	AUTO_FREE char *reason = event == HTTP1_TOO_LARGE ? xstrdup("the headers are too large")
							  : xprintf("the request is malformed: %s",
								    http->request.reader.problem);
	give_up(http, GATEWAY_AMBIGUOUS,
		event == HTTP1_TOO_LARGE ? STATUS_HEAD_TOO_LARGE : STATUS_BAD_REQUEST, reason);
}

/* No coding but one `chunked`, and no length beside it. */
static bool is_framed_plainly(const struct http1_reader *reader)
{
	const char *coding = head_get(&reader->head, "transfer-encoding");
	return reader->parser.http_major == 1 &&
	       head_count(&reader->head, "content-length") + head_count(&reader->head, "transfer-encoding") <=
		       1 &&
	       (!coding || (strcasecmp(coding, "chunked") == 0 && (reader->parser.flags & F_CHUNKED) &&
			    reader->parser.http_minor));
}

/* What is sent on must be what the parser goes by. */
static void restate_length(struct http1_reader *reader)
{
	FOR_EACH_FIELD(field, &reader->head) {
		if (field_is(field, "content-length")) {
			free(field->value);
			field->value = xstrdup(decimal(reader->parser.content_length).text);
		}
	}
}

static bool is_websocket_upgrade(const struct head *head)
{
	return head_count(head, "upgrade") == 1 && strcasecmp(head_get(head, "upgrade"), "websocket") == 0;
}

static void take_request_head(struct http1 *http)
{
	struct http1_reader *reader = &http->request.reader;
	if (!is_framed_plainly(reader)) {
		reader->problem = "Its version or the length of its body is in doubt";
		refuse_request(http, HTTP1_MALFORMED);
		return;
	}
	restate_length(reader);
	http->request.sends_chunks = reader->parser.flags & F_CHUNKED;
	http->has_body = http->request.sends_chunks || reader->parser.content_length;
	http->is_old = !reader->parser.http_minor;
	http->is_last = !llhttp_should_keep_alive(&reader->parser);
	http->wants_websocket = !http->has_body && is_websocket_upgrade(&reader->head);
	/* Any other protocol, such as h2c, would carry requests that nobody judges. */
	if (!http->wants_websocket)
		head_remove(&reader->head, "upgrade");
	http->request.part = IN_JUDGEMENT;
	start_exchange(http);
}

static bool await_judgement(struct http1 *http)
{
	struct exchange *exchange = http->exchange;
	struct buffer *out = &http->connection->server.out;
	const bool has_changed = exchange_judge(exchange);
	if (exchange->state == EXCHANGE_REFUSED) {
		send_refusal(http);
		return true;
	}
	if (exchange->state != EXCHANGE_PASSED)
		return has_changed;
	buffer_printf(out, "%s %s HTTP/1.%d\r\n", exchange->method, exchange->target, !http->is_old);
	add_fields(out, &exchange->request);
	http->request.part = http->has_body ? IN_BODY : DONE;
	return true;
}

static bool step_request(struct http1 *http)
{
	struct half *half = &http->request;
	struct wire *guest = &http->connection->guest, *server = &http->connection->server;
	if (half->part == IN_JUDGEMENT)
		return await_judgement(http);
	if (half->part == DONE || !guest->in.length || !wire_has_room(server) ||
	    (half->part == IN_HEAD && !wire_has_room(guest)))
		return false;
	AUTO_BUFFER struct buffer body = {0};
	const enum http1_event event = http1_read(&half->reader, &guest->in, &body);
	add_body(&server->out, half, &body);
	if (event == HTTP1_HEAD) {
		take_request_head(http);
	} else if (event == HTTP1_END) {
		exchange_take_request_trailers(&half->reader.head);
		end_body(&server->out, half);
	} else if (event != HTTP1_MORE) {
		refuse_request(http, event);
	}
	return true;
}

static void send_response_head(struct http1 *http)
{
	struct http1_reader *reader = &http->response.reader;
	struct buffer *out = &http->connection->guest.out;
	AUTO_FREE char *phrase = buffer_take(&reader->first);
	echo_scrub_text(&http->exchange->echo, &phrase);
	buffer_printf(out, "HTTP/1.%d %03d %s\r\n", reader->parser.http_minor, reader->parser.status_code,
		      phrase);
	add_fields(out, &reader->head);
	head_free(&reader->head);
}

static void choose_response_framing(struct http1 *http)
{
	struct half *half = &http->response;
	struct head *head = &half->reader.head;
	if (head_get(head, "content-length"))
		return;
	half->sends_chunks = !http->is_old && half->reader.parser.http_minor &&
			     !llhttp_message_needs_eof(&half->reader.parser);
	if (!half->sends_chunks) {
		http->is_last = true;
		head_remove(head, "transfer-encoding");
		head_set(head, "Connection", "close");
	} else if (!head_get(head, "transfer-encoding")) {
		head_set(head, "Transfer-Encoding", "chunked");
	}
}

static void take_response_head(struct http1 *http)
{
	struct half *half = &http->response;
	llhttp_t *parser = &half->reader.parser;
	const int status = parser->status_code;
	const bool has_body = exchange_response_has_body(http->exchange, status);
	if (!is_framed_plainly(&half->reader)) {
		fail_server(http, "the length of the response's body is in doubt");
		return;
	}
	if (status == STATUS_SWITCHING &&
	    !(http->wants_websocket && is_websocket_upgrade(&half->reader.head))) {
		fail_server(http, "the server switched to a protocol that was not asked for");
		return;
	}
	if (!exchange_take_response(http->exchange, status, &half->reader.head)) {
		send_refusal(http);
		return;
	}
	if (has_body)
		choose_response_framing(http);
	else
		parser->flags |= F_SKIPBODY;
	http->is_last |= status >= STATUS_OK && !llhttp_should_keep_alive(parser);
	send_response_head(http);
	if (status == STATUS_SWITCHING) {
		http->is_websocket = true;
		echo_start_websocket(&http->exchange->echo);
	} else if (status < STATUS_OK) {
		await_message(half, HTTP_RESPONSE);
	} else {
		half->part = has_body ? IN_BODY : DONE;
		half->may_go_on = true;
	}
}

static void take_server_end(struct http1 *http)
{
	struct half *half = &http->response;
	if (half->part == IN_BODY && llhttp_message_needs_eof(&half->reader.parser) &&
	    !http->connection->server.was_reset) {
		half->part = AT_END;
	} else if (half->part == IN_HEAD) {
		/* With no 502, since a client tries again if a connection that it had kept turns out to be
		 * closed. */
		exchange_refuse(http->exchange, GATEWAY_BROKEN, 0,
				"the server closed the connection with no response");
		http->connection->phase = ENDING;
	} else {
		fail_server(http, "the server closed the connection before the end of its response");
	}
}

static bool step_response(struct http1 *http)
{
	struct half *half = &http->response;
	struct wire *guest = &http->connection->guest, *server = &http->connection->server;
	if (!http->exchange || http->request.part == IN_JUDGEMENT || half->part == DONE ||
	    !wire_has_room(guest))
		return false;
	struct echo *echo = &http->exchange->echo;
	AUTO_BUFFER struct buffer body = {0}, chunk = {0};
	struct buffer *clean = half->sends_chunks ? &chunk : &guest->out;
	enum http1_event event = HTTP1_MORE;
	bool is_good = true, is_over = false;
	if (echo_is_busy(echo)) {
		is_good = echo_drain(echo, clean);
	} else if (half->part == AT_END) {
		is_over = is_good = echo_end(echo, clean);
	} else if (server->in.length || half->may_go_on) {
		half->may_go_on = false;
		event = http1_read(&half->reader, &server->in, &body);
		is_good = !body.length || echo_add(echo, body.data, body.length, clean);
	} else if (server->has_ended) {
		take_server_end(http);
	} else {
		return false;
	}
	add_body(&guest->out, half, &chunk);
	if (!is_good) {
		fail_server(http, "the response's body is damaged, or cannot be searched for secrets");
	} else if (is_over) {
		echo_scrub_head(echo, &half->reader.head);
		end_body(&guest->out, half);
	} else if (event == HTTP1_HEAD) {
		take_response_head(http);
	} else if (event == HTTP1_END) {
		half->part = AT_END;
	} else if (event != HTTP1_MORE) {
		fail_server(http, event == HTTP1_TOO_LARGE ? "the response's headers are too large"
							   : "the response is malformed");
	}
	return true;
}

static bool step_websocket(struct http1 *http)
{
	struct wire *guest = &http->connection->guest, *server = &http->connection->server;
	const bool sends = guest->in.length && wire_has_room(server),
		   receives = server->in.length && wire_has_room(guest);
	if (sends) {
		buffer_add(&server->out, guest->in.data, guest->in.length);
		buffer_set_length(&guest->in, 0);
	}
	if (receives) {
		if (!echo_add(&http->exchange->echo, server->in.data, server->in.length, &guest->out))
			connection_abort(http->connection, GATEWAY_BROKEN,
					 "a WebSocket frame cannot be searched for secrets");
		buffer_set_length(&server->in, 0);
	} else if (server->has_ended && !server->in.length) {
		http->connection->phase = ENDING;
	}
	return sends || receives;
}

/* Between requests, anything that a server says is a farewell. */
static bool step_between(struct http1 *http)
{
	struct connection *connection = http->connection;
	const bool server_has_gone =
		(connection->server.has_ended && !connection->server_problem) || connection->server.in.length;
	const bool guest_has_gone = connection->guest.has_ended && !connection->guest.in.length;
	if (!http->exchange) {
		if (server_has_gone || guest_has_gone)
			connection->phase = ENDING;
	} else if (http->response.part != DONE) {
		return false;
	} else if (http->request.part == DONE && !http->is_last) {
		await_request(http);
		return true;
	} else if (http->request.part == DONE || server_has_gone || guest_has_gone) {
		connection->phase = ENDING;
	}
	return false;
}

static bool step(void *state)
{
	struct http1 *http = state;
	struct connection *connection = http->connection;
	bool has_changed = false;
	for (bool goes_on = true; goes_on && connection->phase == SPEAKING; has_changed |= goes_on)
		goes_on = http->is_websocket
				  ? step_websocket(http)
				  : step_between(http) || (connection->phase == SPEAKING &&
							   (step_request(http) || step_response(http)));
	/* A guest that has only shut down its writing still gets its response, if the server would send it
	 * natively. */
	if (connection->guest.has_ended && !connection->guest.in.length && !connection->server.should_end) {
		if (http->request.part == IN_JUDGEMENT && http->exchange->state == EXCHANGE_ASKING)
			connection->phase = ENDING;
		else if (http->request.part != IN_JUDGEMENT)
			has_changed = connection->server.should_end = true;
	}
	return has_changed;
}

static bool take_pause(void *state)
{
	struct http1 *http = state;
	AUTO_BUFFER struct buffer body = {0};
	if (http->response.part != IN_BODY || http->connection->server.in.length ||
	    !echo_awaits_pause(&http->exchange->echo))
		return false;
	echo_release(&http->exchange->echo, &body);
	add_body(&http->connection->guest.out, &http->response, &body);
	return true;
}

static void *start(struct connection *connection)
{
	struct http1 *http = NEW(struct http1);
	http->connection = connection;
	await_request(http);
	return http;
}

static void stop(void *state)
{
	struct http1 *http = state;
	exchange_free(http->exchange);
	http1_reader_free(&http->request.reader);
	http1_reader_free(&http->response.reader);
	free(http);
}

const struct protocol http1_protocol = {start, step, take_pause, stop};
