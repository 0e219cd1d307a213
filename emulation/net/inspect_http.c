/*
 * Follows the requests on an HTTP/1 connection, body by body. Whatever two servers might frame differently is
 * refused, because a request could hide in the difference.
 */
#include <ctype.h>

#include "emulation/net/address.h"
#include "emulation/net/inspect.h"

#define BLANKS " \t"

static const char version_mark[] = "http/";

static bool is_token_byte(uint8_t byte)
{
	return isalnum(byte) || (byte && strchr("!#$%&'*+-.^_`|~", byte));
}

static bool is_cut_short(const struct http_reader *http)
{
	return http->line_length > HTTP_LINE_KEPT;
}

static char *trimmed(char *text)
{
	text += strspn(text, BLANKS);
	size_t length = strlen(text);
	while (length && strchr(BLANKS, text[length - 1]))
		text[--length] = '\0';
	return text;
}

static bool allows_authority(struct inspector *inspector, char *authority)
{
	char *host, *port;
	if (!*authority)
		return true;
	return split_host_and_port(authority, &host, &port) && !(port && port[strspn(port, "0123456789")]) &&
	       inspector->allows(inspector, host);
}

/* A target such as "http://name/" outranks the Host header. */
static bool allows_target(struct inspector *inspector)
{
	char *line = inspector->http.line, *target = line + strcspn(line, BLANKS);
	target += strspn(target, BLANKS);
	if (*target == '/' || *target == '*')
		return true;
	if (!starts_with(line, "CONNECT ")) {
		target += strcspn(target, ":" BLANKS);
		if (!starts_with(target, "://"))
			return *target != ':' && !is_cut_short(&inspector->http);
		target += strlen("://");
	}
	char *end = strpbrk(target, "/?#" BLANKS);
	if (end)
		*end = '\0';
	return end && allows_authority(inspector, target);
}

static bool read_length(struct http_reader *http, const char *value)
{
	uint64_t length;
	while (value[0] == '0' && value[1])
		value++;
	if (!parse_decimal(value, INT64_MAX, &length) || (http->has_length && length != http->body_length))
		return false;
	http->has_length = true;
	http->body_length = length;
	return true;
}

static bool read_header(struct inspector *inspector)
{
	struct http_reader *http = &inspector->http;
	char *value = http->line, *name = strsep(&value, ":");
	if (isblank((uint8_t)name[0]))
		return !http->last_header_matters;
	if (!value)
		return !is_cut_short(http);
	name = trimmed(name);
	value = trimmed(value);

	bool is_good = true;
	http->last_header_matters = true;
	if (strcasecmp(name, "host") == 0)
		is_good = allows_authority(inspector, value);
	else if (strcasecmp(name, "content-length") == 0)
		is_good = read_length(http, value);
	else if (strcasecmp(name, "transfer-encoding") == 0)
		is_good = http->is_chunked = strcasecmp(value, "chunked") == 0;
	else
		http->last_header_matters = false;
	return is_good && !(http->last_header_matters && is_cut_short(http));
}

static bool end_head(struct inspector *inspector)
{
	struct http_reader *http = &inspector->http;
	if (http->is_chunked) {
		http->state = HTTP_CHUNK_SIZE;
		return !http->has_length;
	}
	inspector->to_skip = http->body_length;
	inspector->state = BETWEEN_MESSAGES;
	return true;
}

static bool read_chunk_size(struct inspector *inspector)
{
	struct http_reader *http = &inspector->http;
	size_t digits = strspn(http->line, "0123456789abcdefABCDEF");
	if (!digits || digits > 16 || !strchr(";" BLANKS, http->line[digits]))
		return false;
	inspector->to_skip = strtoull(http->line, NULL, 16);
	http->state = inspector->to_skip ? HTTP_CHUNK_END : HTTP_TRAILERS;
	return true;
}

static bool read_line(struct inspector *inspector)
{
	struct http_reader *http = &inspector->http;
	switch (http->state) {
	case HTTP_HEADERS:
		return http->line_length ? read_header(inspector) : end_head(inspector);
	case HTTP_CHUNK_SIZE:
		return read_chunk_size(inspector);
	case HTTP_CHUNK_END:
		http->state = HTTP_CHUNK_SIZE;
		return !http->line_length;
	case HTTP_TRAILERS:
		if (!http->line_length)
			inspector->state = BETWEEN_MESSAGES;
		return true;
	default:
		http->state = HTTP_HEADERS;
		return allows_target(inspector);
	}
}

static void look_for_version(struct http_reader *http, uint8_t byte)
{
	if (!version_mark[http->version_matched])
		return;
	if (tolower(byte) == version_mark[http->version_matched])
		http->version_matched++;
	else
		http->version_matched = tolower(byte) == version_mark[0];
}

static enum inspection end_line(struct inspector *inspector)
{
	struct http_reader *http = &inspector->http;
	if (http->state == HTTP_REQUEST_LINE && version_mark[http->version_matched])
		return INSPECT_DONE;
	http->line[MIN(http->line_length, HTTP_LINE_KEPT)] = '\0';
	bool is_good = !http->has_stray_byte && read_line(inspector);
	http->line_length = 0;
	http->saw_return = false;
	return is_good ? INSPECT_MORE : INSPECT_REFUSE;
}

enum inspection inspect_http(struct inspector *inspector, uint8_t byte)
{
	struct http_reader *http = &inspector->http;
	if (http->state == HTTP_METHOD) {
		if (!http->line_length && isspace(byte))
			return INSPECT_MORE;
		if (isblank(byte))
			http->state = HTTP_REQUEST_LINE;
		else if (!is_token_byte(byte))
			return INSPECT_DONE;
	}
	if (byte == '\n')
		return end_line(inspector);
	http->has_stray_byte |= http->saw_return || !byte;
	http->saw_return = byte == '\r';
	if (byte == '\r')
		return INSPECT_MORE;
	look_for_version(http, byte);
	if (http->line_length < HTTP_LINE_KEPT)
		http->line[http->line_length] = (char)byte;
	http->line_length++;
	return INSPECT_MORE;
}
