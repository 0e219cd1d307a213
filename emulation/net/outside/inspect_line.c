/*
 * Tells the first line of an HTTP/1 request from that of another protocol, and checks the host in its target.
 * A parser cannot do that, because a line that it rejects may still be a request to a lenient server.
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

static bool is_cut_short(const struct line_reader *reader)
{
	return reader->length > HTTP_LINE_KEPT;
}

static char *trimmed(char *text)
{
	text += strspn(text, BLANKS);
	size_t length = strlen(text);
	while (length && strchr(BLANKS, text[length - 1]))
		text[--length] = '\0';
	return text;
}

bool inspector_allows_authority(struct inspector *inspector, char *authority)
{
	authority = trimmed(authority);
	char *host, *port;
	if (!*authority)
		return true;
	return split_host_and_port(authority, &host, &port) && !(port && port[strspn(port, "0123456789")]) &&
	       inspector->allows(inspector, host);
}

static char *target_of(struct line_reader *reader)
{
	char *target = reader->text + strcspn(reader->text, BLANKS);
	return target + strspn(target, BLANKS);
}

/* A target such as "http://name/" outranks the Host header. */
static bool allows_target(struct inspector *inspector)
{
	char *line = inspector->line.text, *target = target_of(&inspector->line);
	if (*target == '/' || *target == '*')
		return true;
	if (!starts_with(line, "CONNECT ")) {
		target += strcspn(target, ":" BLANKS);
		if (!starts_with(target, "://"))
			return *target != ':' && !is_cut_short(&inspector->line);
		target += strlen("://");
	}
	char *end = strpbrk(target, "/?#" BLANKS);
	if (end)
		*end = '\0';
	return (end || !is_cut_short(&inspector->line)) && inspector_allows_authority(inspector, target);
}

static void follow_words(struct line_reader *reader, uint8_t byte)
{
	bool was_in_word = reader->is_in_word;
	reader->is_in_word = !is_blank(byte) && byte != '\r';
	if (!reader->is_in_word)
		return;
	if (!was_in_word) {
		reader->word_count++;
		reader->word_length = 0;
	}
	if (reader->word_length < sizeof(reader->last_word) - 1) {
		reader->last_word[reader->word_length++] = (char)tolower(byte);
		reader->last_word[reader->word_length] = '\0';
	}
	reader->mentions_version |= reader->word_count > 2 && streq(reader->last_word, version_mark);
}

static bool ends_with_version(const struct line_reader *reader)
{
	const char *number = reader->last_word + strlen(version_mark);
	return starts_with(reader->last_word, version_mark) && isdigit((uint8_t)number[0]) &&
	       (strchr(number, '.') || reader->word_length == sizeof(reader->last_word) - 1) &&
	       !number[strspn(number, "0123456789.")];
}

/* What a server could take for a path or a URL. One that we cannot see the start of may be either. */
static bool has_target(struct line_reader *reader)
{
	const char *target = target_of(reader), *end = target;
	while (isalnum((uint8_t)*end) || (*end && strchr("+-.", *end)))
		end++;
	return *target == '/' || starts_with(end, "://") ||
	       (is_cut_short(reader) && end + strlen("://") > reader->text + HTTP_LINE_KEPT);
}

static bool is_tunnel_request(struct line_reader *reader)
{
	return starts_with(reader->text, "CONNECT ") && *target_of(reader) != '{'; /* which is NATS */
}

/* Many protocols are lines of words, and any of those may hold "http/". */
static bool is_request_line(struct line_reader *reader)
{
	return ends_with_version(reader) ||
	       (reader->mentions_version && (has_target(reader) || is_tunnel_request(reader)));
}

/* A server answers this once, and closes. Some read headers first. */
static enum inspection read_bare_request(struct inspector *inspector)
{
	struct line_reader *reader = &inspector->line;
	size_t length = strcspn(reader->text, BLANKS);
	bool has_method = (length == strlen("GET") && starts_with(reader->text, "GET")) ||
			  (length == strlen("HEAD") &&
			   (starts_with(reader->text, "HEAD") || starts_with(reader->text, "POST")));
	if (!has_method || !has_target(reader))
		return INSPECT_DONE;
	reader->state = HTTP_AFTER_BARE_REQUEST;
	return allows_target(inspector) ? INSPECT_MORE : INSPECT_REFUSE;
}

/* It may be another protocol after all, so nothing but a name is a reason to refuse it. */
static enum inspection read_after_bare_request(struct inspector *inspector)
{
	if (!inspector->line.length)
		return INSPECT_DONE;
	bool is_host = strncasecmp(inspector->line.text, "host:", strlen("host:")) == 0;
	if (!is_host)
		return INSPECT_MORE;
	return !is_cut_short(&inspector->line) &&
			       inspector_allows_authority(inspector, inspector->line.text + strlen("host:"))
		       ? INSPECT_MORE
		       : INSPECT_REFUSE;
}

static enum inspection end_line(struct inspector *inspector)
{
	struct line_reader *reader = &inspector->line;
	enum inspection outcome = INSPECT_MORE;
	reader->text[MIN(reader->length, HTTP_LINE_KEPT)] = '\0';
	if (reader->state == HTTP_REQUEST_LINE && !is_request_line(reader))
		outcome = read_bare_request(inspector);
	else if (reader->state == HTTP_AFTER_BARE_REQUEST)
		outcome = read_after_bare_request(inspector);
	else if (reader->has_stray_byte || !allows_target(inspector))
		outcome = INSPECT_REFUSE;
	else
		inspector->state = IN_HTTP;
	reader->length = 0;
	reader->saw_return = false;
	return outcome;
}

enum inspection inspect_first_line(struct inspector *inspector, uint8_t byte)
{
	struct line_reader *reader = &inspector->line;
	if (reader->state == HTTP_METHOD) {
		if (!reader->length && isspace(byte))
			return INSPECT_MORE;
		if (is_blank(byte))
			reader->state = HTTP_REQUEST_LINE;
		else if (!is_token_byte(byte))
			return INSPECT_DONE;
	}
	if (byte == '\n')
		return end_line(inspector);
	reader->has_stray_byte |= reader->saw_return || !byte;
	reader->saw_return = byte == '\r';
	if (reader->state <= HTTP_REQUEST_LINE)
		follow_words(reader, byte);
	if (byte == '\r')
		return INSPECT_MORE;
	if (reader->length < HTTP_LINE_KEPT)
		reader->text[reader->length] = (char)byte;
	reader->length++;
	return INSPECT_MORE;
}
