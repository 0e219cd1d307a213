/*
 * The input is a conversation through the gateway, inside TLS. Its first byte is '2' for HTTP/2. Then each
 * '~' starts a turn, and the byte after it says whose: 'g' or 's' for the bytes of the guest or the server,
 * 'G' or 'S' for the end of its stream, 'y' or 'n' for the answer to every question, 'p' for a pause. A '$'
 * of the server's stands for the secret.
 */
#include <nghttp2/nghttp2.h>

#include "helpers/gateway/exchange.h"
#include "helpers/gateway/http1_reader.h"
#include "tests/fuzz/fuzz.h"

#define SECRET "\xfe\xfd~real/+\xfc\xfb" /* with its '~', no input can spell it */
#define RULES "secret KEY@h stand-in\nallow GET h/a/**\nallow POST h/*?q=*\ndeny * h/a/no"
#define MAX_STEPS 100 /* for one turn, since a compressed body may be long */

struct conversation {
	struct gateway gateway;
	struct connection connection;
	struct buffer to_server, to_guest;
};

static void settle(struct conversation *talk)
{
	struct connection *connection = &talk->connection;
	for (int i = 0; i < MAX_STEPS && connection->phase == SPEAKING; i++) {
		const bool has_changed = connection->protocol->step(connection->state);
		buffer_add(&talk->to_server, connection->server.out.data, connection->server.out.length);
		buffer_add(&talk->to_guest, connection->guest.out.data, connection->guest.out.length);
		buffer_free(&connection->server.out);
		buffer_free(&connection->guest.out);
		buffer_free(&talk->gateway.reports.queue);
		if (!has_changed)
			break;
	}
}

static void take_turn(struct conversation *talk, char who, const uint8_t *data, size_t size)
{
	struct wire *wire = who == 'g' || who == 'G' ? &talk->connection.guest : &talk->connection.server;
	struct exchange *exchange;
	wire->has_ended |= who == 'G' || who == 'S';
	for (size_t i = 0; i < size && !wire->has_ended && (who == 'g' || who == 's'); i++) {
		if (who == 's' && data[i] == '$')
			buffer_add_text(&wire->in, SECRET);
		else
			buffer_add(&wire->in, data + i, 1);
	}
	DL_FOREACH(talk->connection.exchanges, exchange)
		if (exchange->state == EXCHANGE_ASKING && (who == 'y' || who == 'n'))
			exchange_take_answer(exchange, who == 'y');
	if (who == 'p' && talk->connection.phase == SPEAKING)
		talk->connection.protocol->pause(talk->connection.state);
	settle(talk);
}

static void check_target(const char *target, size_t length)
{
	AUTO_FREE char *raw = xstrndup(target, length);
	raw[strcspn(raw, "?")] = '\0';
	REQUIRE(percent_decode(raw));
	AUTO_FREE char *path = path_normalize(*raw == '*' ? "/" : raw);
	REQUIRE(!streq(path, "/a/no"));
}

/* What the server got is well-formed, and none of it is the denied request. */
static void check_http1(struct buffer *bytes)
{
	struct http1_reader reader = {0};
	AUTO_BUFFER struct buffer body = {0};
	http1_reader_start(&reader, HTTP_REQUEST);
	for (enum http1_event event; (event = http1_read(&reader, bytes, &body)) != HTTP1_MORE;) {
		REQUIRE(event != HTTP1_MALFORMED);
		if (event == HTTP1_HEAD)
			check_target(reader.first.data, reader.first.length);
		if (event == HTTP1_TOO_LARGE || head_get(&reader.head, "upgrade"))
			break;
		if (event == HTTP1_END)
			http1_reader_start(&reader, HTTP_REQUEST);
	}
	REQUIRE(!memmem(buffer_text(&body), body.length, SECRET, strlen(SECRET)));
	http1_reader_free(&reader);
}

static int check_field(UNUSED nghttp2_session *session, UNUSED const nghttp2_frame *frame,
		       const uint8_t *name, UNUSED size_t name_length, const uint8_t *value,
		       size_t value_length, UNUSED uint8_t flags, UNUSED void *context)
{
	if (streq((const char *)name, ":path"))
		check_target((const char *)value, value_length);
	return 0;
}

static void check_http2(const struct buffer *bytes)
{
	nghttp2_session_callbacks *callbacks;
	nghttp2_session *session;
	REQUIRE(nghttp2_session_callbacks_new(&callbacks) == 0);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, check_field);
	REQUIRE(nghttp2_session_server_new(&session, callbacks, NULL) == 0);
	nghttp2_session_mem_recv(session, (const uint8_t *)buffer_text(bytes), bytes->length);
	nghttp2_session_del(session);
	nghttp2_session_callbacks_del(callbacks);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct ruleset *ruleset = ruleset_new(1, NULL);
	struct conversation talk = {0};
	const bool is_http2 = size && *data == '2';
	ruleset_give_value(ruleset, "KEY", SECRET);
	REQUIRE(!ruleset_replace(ruleset, RULES));
	ruleset->asks = ruleset->reports_all = true;
	talk.connection = (struct connection){&talk.gateway, ruleset,    1,          {"h"},
					      443,           {.fd = -1}, {.fd = -1}, .is_verified = true};
	connection_speak(&talk.connection, is_http2 ? &http2_protocol : &http1_protocol);
	for (const uint8_t *end = data + size, *at = memchr(data, '~', size), *next; at && end - at >= 2;
	     at = next) {
		next = memchr(at + 2, '~', end - at - 2);
		take_turn(&talk, (char)at[1], at + 2, (next ?: end) - at - 2);
	}
	connection_clear(&talk.connection);
	REQUIRE(!talk.gateway.open_requests);
	REQUIRE(!memmem(buffer_text(&talk.to_guest), talk.to_guest.length, SECRET, strlen(SECRET)));
	if (is_http2)
		check_http2(&talk.to_server);
	else
		check_http1(&talk.to_server);
	buffer_free(&talk.to_guest);
	buffer_free(&talk.to_server);
	buffer_free(&talk.gateway.reports.queue);
	ruleset_free(ruleset);
	return 0;
}
