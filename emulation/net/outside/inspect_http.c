/*
 * Follows the requests on an HTTP/1 connection, body by body. Whatever two servers might frame differently is
 * refused, because a request could hide in the difference.
 */
#include <ctype.h>

#include "emulation/net/address.h"
#include "emulation/net/outside/inspect.h"

/* RFC 9112 lets a server take any of these for a space. */
#define BLANKS " \t\v\f"

static const char version_mark[] = "http/";

static bool is_token_byte(uint8_t byte)
{
	return isalnum(byte) || (byte && strchr("!#$%&'*+-.^_`|~", byte));
}

static bool is_blank(uint8_t byte)
{
	return byte && strchr(BLANKS, byte);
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

static char *target_of(struct http_reader *http)
{
	char *target = http->line + strcspn(http->line, BLANKS);
	return target + strspn(target, BLANKS);
}

/* A target such as "http://name/" outranks the Host header. */
static bool allows_target(struct inspector *inspector)
{
	char *line = inspector->http.line, *target = target_of(&inspector->http);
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
	return (end || !is_cut_short(&inspector->http)) && allows_authority(inspector, target);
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

/* Codings are applied in turn, so only the last says how the body is framed. */
static bool read_codings(struct http_reader *http, char *value)
{
	bool was_chunked = http->is_chunked;
	if (strcasecmp(value, "identity") == 0)
		return !was_chunked;
	char *last = strrchr(value, ',');
	http->is_encoded = true;
	http->is_chunked = strcasecmp(trimmed(last ? last + 1 : value), "chunked") == 0;
	return !was_chunked;
}

static bool read_header(struct inspector *inspector)
{
	struct http_reader *http = &inspector->http;
	char *value = http->line, *name = strsep(&value, ":");
	if (is_blank(name[0]))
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
		is_good = read_codings(http, value);
	else
		http->last_header_matters = false;
	return is_good && !(http->last_header_matters && is_cut_short(http));
}

static bool end_head(struct inspector *inspector)
{
	struct http_reader *http = &inspector->http;
	if (http->is_encoded) {
		http->state = HTTP_CHUNK_SIZE;
		return http->is_chunked && !http->has_length;
	}
	inspector->to_skip = http->body_length;
	inspector->state = BETWEEN_MESSAGES;
	return true;
}

static bool read_chunk_size(struct inspector *inspector)
{
	struct http_reader *http = &inspector->http;
	size_t digits = strspn(http->line, "0123456789abcdefABCDEF");
	const char *rest = http->line + digits + strspn(http->line + digits, BLANKS);
	if (!digits || digits > 16 || (*rest && *rest != ';'))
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

static void follow_words(struct http_reader *http, uint8_t byte)
{
	bool was_in_word = http->is_in_word;
	http->is_in_word = !is_blank(byte) && byte != '\r';
	if (!http->is_in_word)
		return;
	if (!was_in_word) {
		http->word_count++;
		http->word_length = 0;
	}
	if (http->word_length < sizeof(http->last_word) - 1) {
		http->last_word[http->word_length++] = (char)tolower(byte);
		http->last_word[http->word_length] = '\0';
	}
	http->mentions_version |= http->word_count > 2 && streq(http->last_word, version_mark);
}

static bool ends_with_version(const struct http_reader *http)
{
	const char *number = http->last_word + strlen(version_mark);
	return starts_with(http->last_word, version_mark) && isdigit((uint8_t)number[0]) &&
	       (strchr(number, '.') || http->word_length == sizeof(http->last_word) - 1) &&
	       !number[strspn(number, "0123456789.")];
}

/* What a server could take for a path or a URL. One that we cannot see the start of may be either. */
static bool has_target(struct http_reader *http)
{
	const char *target = target_of(http), *end = target;
	while (isalnum((uint8_t)*end) || (*end && strchr("+-.", *end)))
		end++;
	return *target == '/' || starts_with(end, "://") ||
	       (is_cut_short(http) && end + strlen("://") > http->line + HTTP_LINE_KEPT);
}

static bool is_tunnel_request(struct http_reader *http)
{
	return starts_with(http->line, "CONNECT ") && *target_of(http) != '{'; /* which is NATS */
}

/* Many protocols are lines of words, and any of those may hold "http/". */
static bool is_request_line(struct http_reader *http)
{
	return ends_with_version(http) ||
	       (http->mentions_version && (has_target(http) || is_tunnel_request(http)));
}

/* A server answers this once, and closes. Some read headers first. */
static enum inspection read_bare_request(struct inspector *inspector)
{
	struct http_reader *http = &inspector->http;
	size_t length = strcspn(http->line, BLANKS);
	bool has_method = (length == strlen("GET") && starts_with(http->line, "GET")) ||
			  (length == strlen("HEAD") &&
			   (starts_with(http->line, "HEAD") || starts_with(http->line, "POST")));
	if (!has_method || !has_target(http))
		return INSPECT_DONE;
	http->state = HTTP_AFTER_BARE_REQUEST;
	return allows_target(inspector) ? INSPECT_MORE : INSPECT_REFUSE;
}

/* It may be another protocol after all, so nothing but a name is a reason to refuse it. */
static enum inspection read_after_bare_request(struct inspector *inspector)
{
	if (!inspector->http.line_length)
		return INSPECT_DONE;
	bool is_host = strncasecmp(inspector->http.line, "host:", strlen("host:")) == 0;
	return !is_host || read_header(inspector) ? INSPECT_MORE : INSPECT_REFUSE;
}

static enum inspection end_line(struct inspector *inspector)
{
	struct http_reader *http = &inspector->http;
	enum inspection outcome;
	http->line[MIN(http->line_length, HTTP_LINE_KEPT)] = '\0';
	if (http->state == HTTP_REQUEST_LINE && !is_request_line(http))
		outcome = read_bare_request(inspector);
	else if (http->state == HTTP_AFTER_BARE_REQUEST)
		outcome = read_after_bare_request(inspector);
	else
		outcome = !http->has_stray_byte && read_line(inspector) ? INSPECT_MORE : INSPECT_REFUSE;
	http->line_length = 0;
	http->saw_return = false;
	return outcome;
}

enum inspection inspect_http(struct inspector *inspector, uint8_t byte)
{
	struct http_reader *http = &inspector->http;
	if (http->state == HTTP_METHOD) {
		if (!http->line_length && isspace(byte))
			return INSPECT_MORE;
		if (is_blank(byte))
			http->state = HTTP_REQUEST_LINE;
		else if (!is_token_byte(byte))
			return INSPECT_DONE;
	}
	if (byte == '\n')
		return end_line(inspector);
	http->has_stray_byte |= http->saw_return || !byte;
	http->saw_return = byte == '\r';
	if (http->state <= HTTP_REQUEST_LINE)
		follow_words(http, byte);
	if (byte == '\r')
		return INSPECT_MORE;
	if (http->line_length < HTTP_LINE_KEPT)
		http->line[http->line_length] = (char)byte;
	http->line_length++;
	return INSPECT_MORE;
}
