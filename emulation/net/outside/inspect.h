/*
 * Finds the names that a guest asks a server for: the server name of a TLS hello, and the host of each
 * HTTP/1 request. One address often serves many sites, so the address alone does not settle which is reached.
 *
 * It holds nothing back, and so cannot stall any protocol. A server acts only on a whole hello or request
 * head, and the bytes that would complete a bad one are refused.
 */
#pragma once

#include <llhttp.h>

#include "base/buffer.h"

#define MAX_TLS_HELLO (16 << 10)
#define HTTP_LINE_KEPT 512

enum inspection {
	INSPECT_MORE,
	INSPECT_DONE, /* nothing later in the stream can be read */
	INSPECT_REFUSE,
};

struct tls_reader {
	uint8_t header[5];
	size_t header_length, record_left;
	struct buffer hello;
};

struct line_reader {
	enum {
		HTTP_METHOD,
		HTTP_REQUEST_LINE,
		HTTP_AFTER_BARE_REQUEST, /* one with no version */
	} state;
	char text[HTTP_LINE_KEPT + 1];
	size_t length; /* may be more than is kept */
	/* Of the request line, which may be too long to keep. */
	char last_word[sizeof("HTTP/1.1") + 1];
	size_t word_length, word_count;
	bool is_in_word, mentions_version, saw_return, has_stray_byte;
};

struct http_reader {
	llhttp_t parser;
	enum {
		HTTP_UNSTARTED,
		HTTP_HEADERS,
		HTTP_BODY,
		HTTP_CHUNK_SIZE,
		HTTP_CHUNK_END,
		HTTP_TRAILERS,
		HTTP_ENDED,
	} state;
	char name[sizeof("transfer-encoding") + 1], value[HTTP_LINE_KEPT + 1]; /* as much as fits */
	size_t line_length;
	bool saw_return, is_encoded;
};

struct inspector {
	/* `host` is a name or an address, with no port. */
	bool (*allows)(struct inspector *inspector, const char *host);

	enum {
		BETWEEN_MESSAGES,
		IN_TLS,
		IN_FIRST_LINE,
		IN_HTTP
	} state;
	struct tls_reader tls;
	struct line_reader line;
	struct http_reader http;
};

/* Takes the guest's next bytes. Call it no more once it has said anything but INSPECT_MORE. */
enum inspection inspect(struct inspector *inspector, const uint8_t *data, size_t size);
void inspector_clear(struct inspector *inspector);

/* For inspect() and its parts alone. */
enum inspection inspect_first_line(struct inspector *inspector, uint8_t byte);
/* `*size` goes out as how many bytes it has taken. */
enum inspection inspect_http(struct inspector *inspector, const uint8_t *data, size_t *size);
/* For "HOST[:PORT]", which it cuts up. */
bool inspector_allows_authority(struct inspector *inspector, char *authority);
