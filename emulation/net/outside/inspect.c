/* Tells TLS from HTTP, and reads a TLS hello. */
#include "emulation/net/outside/inspect.h"

enum {
	RECORD_CHANGE_CIPHER = 20,
	RECORD_HANDSHAKE = 22,
	RECORD_DATA = 23,
	TLS_MAJOR_VERSION = 3,
	HELLO_REQUEST = 0,
	CLIENT_HELLO = 1,
	HANDSHAKE_HEADER = 4,
	VERSION_AND_RANDOM = 34,
	EXTENSION_SERVER_NAME = 0,
};

/* Reading past the end gives nothing, and sets `*broken`. */
struct cursor {
	const uint8_t *data;
	size_t size;
	bool *broken;
};

static struct cursor take_bytes(struct cursor *from, size_t size)
{
	if (size > from->size) {
		*from->broken = true;
		size = from->size = 0;
	}
	struct cursor taken = {from->data, size, from->broken};
	from->data += size;
	from->size -= size;
	return taken;
}

static size_t take_number(struct cursor *from, size_t width)
{
	struct cursor bytes = take_bytes(from, width);
	size_t number = 0;
	for (size_t i = 0; i < bytes.size; i++)
		number = number << 8 | bytes.data[i];
	return number;
}

static struct cursor take_vector(struct cursor *from, size_t length_width)
{
	return take_bytes(from, take_number(from, length_width));
}

static bool allows_server_names(struct inspector *inspector, struct cursor extension)
{
	for (struct cursor names = take_vector(&extension, 2); names.size;) {
		take_number(&names, 1);
		struct cursor name = take_vector(&names, 2);
		AUTO_FREE char *text = xstrndup((const char *)name.data, name.size);
		if (strlen(text) != name.size || !inspector->allows(inspector, text))
			return false;
	}
	return true;
}

/*
 * Other protocols begin with a length, which can look like a record. A TLS server gives up at anything but a
 * hello, so only one in which it could find a name that we cannot is refused.
 */
static enum inspection read_hello(struct inspector *inspector)
{
	struct tls_reader *tls = &inspector->tls;
	bool broken = false;
	struct cursor message = {(const uint8_t *)tls->hello.data, tls->hello.length, &broken};
	if (message.size < HANDSHAKE_HEADER)
		return INSPECT_MORE;
	size_t type = take_number(&message, 1), length = take_number(&message, 3);
	/* Some servers skip an empty request for a hello. */
	if (type == HELLO_REQUEST && !length) {
		tls->hello.length = 0;
		return INSPECT_MORE;
	}
	if (type != CLIENT_HELLO)
		return INSPECT_DONE;
	if (message.size < length)
		return message.size < MAX_TLS_HELLO ? INSPECT_MORE : INSPECT_REFUSE;

	struct cursor hello = take_bytes(&message, length);
	take_bytes(&hello, VERSION_AND_RANDOM);
	take_vector(&hello, 1); /* session */
	take_vector(&hello, 2); /* ciphers */
	take_vector(&hello, 1); /* compression */
	if (broken)
		return INSPECT_DONE;
	for (struct cursor extensions = hello.size ? take_vector(&hello, 2) : hello; extensions.size;) {
		size_t kind = take_number(&extensions, 2);
		struct cursor extension = take_vector(&extensions, 2);
		if (kind == EXTENSION_SERVER_NAME && !allows_server_names(inspector, extension))
			return INSPECT_REFUSE;
	}
	return broken ? INSPECT_REFUSE : INSPECT_DONE;
}

static bool is_record_type(uint8_t byte)
{
	return byte >= RECORD_CHANGE_CIPHER && byte <= RECORD_DATA;
}

/* A hello may be spread over many records, and some servers let other records come before it. */
static enum inspection inspect_tls(struct inspector *inspector, const uint8_t *data, size_t size)
{
	struct tls_reader *tls = &inspector->tls;
	while (size) {
		if (!tls->record_left) {
			tls->header[tls->header_length++] = *data++;
			size--;
			if (tls->header_length == 2 && !is_record_type(tls->header[0]) &&
			    tls->header[1] != TLS_MAJOR_VERSION)
				return INSPECT_DONE;
			if (tls->header_length == sizeof(tls->header)) {
				tls->record_left = tls->header[3] << 8 | tls->header[4];
				tls->header_length = 0;
			}
			continue;
		}
		size_t part = MIN(size, tls->record_left);
		if (tls->header[0] == RECORD_HANDSHAKE) {
			if (tls->hello.length < HANDSHAKE_HEADER)
				part = MIN(part, HANDSHAKE_HEADER - tls->hello.length);
			buffer_add(&tls->hello, data,
				   MIN(part, HANDSHAKE_HEADER + MAX_TLS_HELLO - tls->hello.length));
			enum inspection outcome = read_hello(inspector);
			if (outcome != INSPECT_MORE)
				return outcome;
		}
		tls->record_left -= part;
		data += part;
		size -= part;
	}
	return INSPECT_MORE;
}

enum inspection inspect(struct inspector *inspector, const uint8_t *data, size_t size)
{
	enum inspection outcome = INSPECT_MORE;
	for (size_t at = 0, step; at < size && outcome == INSPECT_MORE; at += step) {
		if (inspector->state == BETWEEN_MESSAGES) {
			inspector->state = is_record_type(data[at]) ? IN_TLS : IN_FIRST_LINE;
			inspector->line = (struct line_reader){0};
			inspector->http = (struct http_reader){0};
		}
		if (inspector->state == IN_TLS)
			return inspect_tls(inspector, data + at, size - at);
		step = inspector->state == IN_HTTP ? size - at : 1;
		outcome = inspector->state == IN_HTTP ? inspect_http(inspector, data + at, &step)
						      : inspect_first_line(inspector, data[at]);
	}
	return outcome;
}

void inspector_clear(struct inspector *inspector)
{
	buffer_free(&inspector->tls.hello);
}
