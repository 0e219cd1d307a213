/*
 * Follows a request's headers and body with llhttp. The server gets the guest's own bytes, so whatever two
 * servers might frame differently is refused, also where llhttp would let it pass: a request could hide in
 * the difference.
 */
#include "emulation/net/outside/inspect.h"

static struct http_reader *reader_of(llhttp_t *parser)
{
	return CONTAINER_OF(parser, struct http_reader, parser);
}

static void keep(char *text, size_t room, const char *data, size_t size)
{
	strncat(text, data, MIN(size, room - 1 - strlen(text)));
}

static bool is_named(const struct http_reader *http, const char *name)
{
	return http->state == HTTP_HEADERS && strcasecmp(http->name, name) == 0;
}

static int on_name(llhttp_t *parser, const char *data, size_t size)
{
	struct http_reader *http = reader_of(parser);
	keep(http->name, sizeof(http->name), data, size);
	return memchr(data, ' ', size) ? -1 : 0;
}

static int on_value(llhttp_t *parser, const char *data, size_t size)
{
	struct http_reader *http = reader_of(parser);
	if (is_named(http, "host"))
		keep(http->value, sizeof(http->value), data, size);
	return 0;
}

static int on_head_end(llhttp_t *parser)
{
	struct http_reader *http = reader_of(parser);
	const bool is_chunked = parser->flags & F_CHUNKED;
	http->state = is_chunked ? HTTP_CHUNK_SIZE : HTTP_BODY;
	return http->is_encoded && !is_chunked ? -1 : 0;
}

static int on_chunk(llhttp_t *parser)
{
	reader_of(parser)->state = parser->content_length ? HTTP_BODY : HTTP_TRAILERS;
	return 0;
}

static int on_end(llhttp_t *parser)
{
	reader_of(parser)->state = HTTP_ENDED;
	return HPE_PAUSED;
}

static bool parse(struct http_reader *http, const void *data, size_t size)
{
	const llhttp_errno_t error = llhttp_execute(&http->parser, data, size);
	return error == HPE_OK || error == HPE_PAUSED;
}

/* The real first line has been judged already, and may have a method that llhttp does not know. */
static void start(struct http_reader *http)
{
	static const char first_line[] = "POST / HTTP/1.1\r\n";
	static const llhttp_settings_t settings = {.on_header_field = on_name,
						   .on_header_value = on_value,
						   .on_headers_complete = on_head_end,
						   .on_chunk_header = on_chunk,
						   .on_message_complete = on_end};
	llhttp_init(&http->parser, HTTP_REQUEST, &settings);
	http->state = HTTP_HEADERS;
	parse(http, first_line, strlen(first_line));
}

static bool end_line(struct inspector *inspector)
{
	struct http_reader *http = &inspector->http;
	const unsigned state = http->state;
	if (http->line_length && is_named(http, "host") &&
	    (http->line_length > HTTP_LINE_KEPT || !inspector_allows_authority(inspector, http->value)))
		return false;
	http->is_encoded |= is_named(http, "transfer-encoding");
	http->line_length = 0;
	http->saw_return = false;
	if (state == HTTP_CHUNK_END)
		http->state = HTTP_CHUNK_SIZE;
	/* A chunk's size ends with its line, even within quotes. */
	return parse(http, "\r\n", 2) && !(state == HTTP_CHUNK_SIZE && http->state == HTTP_CHUNK_SIZE);
}

static bool take_line_byte(struct inspector *inspector, uint8_t byte)
{
	struct http_reader *http = &inspector->http;
	if (byte == '\n')
		return end_line(inspector);
	if (http->saw_return || !byte)
		return false;
	http->saw_return = byte == '\r';
	if (http->saw_return)
		return true;
	if (!http->line_length++) {
		/* Only some servers join a folded line to the one before. */
		if (byte != ' ' && byte != '\t')
			http->name[0] = http->value[0] = '\0';
		else if (!http->name[0] || is_named(http, "host") || is_named(http, "content-length") ||
			 is_named(http, "transfer-encoding"))
			return false;
	}
	return http->state != HTTP_CHUNK_END && parse(http, &byte, 1);
}

enum inspection inspect_http(struct inspector *inspector, const uint8_t *data, size_t *size)
{
	struct http_reader *http = &inspector->http;
	bool is_good;
	if (http->state == HTTP_UNSTARTED)
		start(http);
	if (http->state == HTTP_BODY) {
		*size = MIN(*size, http->parser.content_length);
		if (*size == http->parser.content_length)
			http->state = HTTP_CHUNK_END;
		is_good = *size && parse(http, data, *size);
	} else {
		*size = 1;
		is_good = take_line_byte(inspector, *data);
	}
	if (http->state == HTTP_ENDED)
		inspector->state = BETWEEN_MESSAGES;
	return is_good ? INSPECT_MORE : INSPECT_REFUSE;
}
