#include "helpers/fetch/http.h"

#include <llhttp.h>

#include "base/message.h"

#define MAX_HEAD_BYTES (256 << 10)
#define MAX_KEPT_BODY_BYTES (1 << 20)
#define READ_BYTES (256 << 10)

struct exchange {
	llhttp_t parser;
	const struct url *url;
	const struct http_request *request;
	struct http_response *response;
	struct buffer word;
	uint64_t offset, idle_bytes; /* in the file; that have come since the body last grew */
	int err;
	bool is_done;
};

static int on_word(llhttp_t *parser, const char *text, size_t length)
{
	buffer_add(&((struct exchange *)parser->data)->word, text, length);
	return 0;
}

static int on_word_end(llhttp_t *parser)
{
	struct exchange *exchange = parser->data;
	strings_add_owned(&exchange->response->headers, buffer_take(&exchange->word));
	return 0;
}

static bool goes_to_file(const struct exchange *exchange)
{
	return exchange->request->file >= 0 && http_is_success(exchange->response);
}

static int refuse_size(struct exchange *exchange)
{
	exchange->err = report_error("%s sends more than the %lu bytes that are expected or allowed",
				     exchange->url->authority, exchange->request->max_bytes);
	return -1;
}

static int on_head_end(llhttp_t *parser)
{
	struct exchange *exchange = parser->data;
	exchange->response->status = parser->status_code;
	if (!goes_to_file(exchange))
		return 0;
	const bool goes_on = parser->status_code == HTTP_PARTIAL &&
			     http_header(exchange->response, "Content-Range",
					 short_printf("bytes %lu-", exchange->offset).text);
	if (!goes_on && (ftruncate(exchange->request->file, 0) || parser->status_code == HTTP_PARTIAL)) {
		report_error("%s has sent another range than was asked for", exchange->url->authority);
		exchange->err = -E_PASSING;
		return -1;
	}
	exchange->offset = goes_on ? exchange->offset : 0;
	return (parser->flags & F_CONTENT_LENGTH) &&
			       parser->content_length > exchange->request->max_bytes - exchange->offset
		       ? refuse_size(exchange)
		       : 0;
}

static int on_body(llhttp_t *parser, const char *bytes, size_t size)
{
	struct exchange *exchange = parser->data;
	exchange->idle_bytes = 0;
	if (!goes_to_file(exchange)) {
		buffer_add(&exchange->response->body, bytes, size);
		exchange->is_done = exchange->response->body.length > MAX_KEPT_BODY_BYTES;
		return 0;
	}
	if (size > exchange->request->max_bytes - exchange->offset)
		return refuse_size(exchange);
	const int count = or_errno(pwrite(exchange->request->file, bytes, size, (off_t)exchange->offset));
	exchange->offset += size;
	exchange->err =
		count == (int)size ? 0 : report_errno(count < 0 ? count : ENOSPC, "storing a download");
	return exchange->err ? -1 : 0;
}

static int on_end(llhttp_t *parser)
{
	struct exchange *exchange = parser->data;
	exchange->is_done = parser->status_code >= 200;
	if (!exchange->is_done)
		strings_free(&exchange->response->headers);
	return exchange->is_done ? HPE_PAUSED : 0;
}

static void write_request(const struct exchange *exchange, struct buffer *out)
{
	const struct http_request *request = exchange->request;
	buffer_printf(out,
		      "%s %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: trapbox/" TRAPBOX_VERSION
		      "\r\nConnection: close\r\n%s",
		      request->form ? "POST" : "GET", exchange->url->target, exchange->url->authority,
		      request->headers ?: "");
	if (request->authorization)
		buffer_printf(out, "Authorization: %s\r\n", request->authorization);
	if (exchange->offset)
		buffer_printf(out, "Range: bytes=%lu-\r\n", exchange->offset);
	if (request->form)
		buffer_printf(out,
			      "Content-Type: application/x-www-form-urlencoded\r\nContent-Length: %zu\r\n",
			      strlen(request->form));
	buffer_printf(out, "\r\n%s", request->form ?: "");
}

static int read_response(struct exchange *exchange, struct line *line)
{
	AUTO_FREE char *bytes = xalloc(READ_BYTES);
	const char *who = exchange->url->authority;
	for (;;) {
		const int count = line_read(line, exchange->url, bytes, READ_BYTES);
		if (count < 0)
			return count;
		exchange->idle_bytes += count;
		const enum llhttp_errno problem = count ? llhttp_execute(&exchange->parser, bytes, count)
							: llhttp_finish(&exchange->parser);
		if (exchange->err || exchange->is_done)
			return exchange->err;
		if (!count) {
			report_error("%s has cut its answer short", who);
			return -E_PASSING;
		}
		if (problem || exchange->idle_bytes > MAX_HEAD_BYTES)
			return report_error("%s does not answer in HTTP: %s", who,
					    problem ? llhttp_get_error_reason(&exchange->parser)
						    : "its headers do not end");
	}
}

int http_exchange(struct line_settings *settings, const struct url *url, const struct http_request *request,
		  struct http_response *response)
{
	static const llhttp_settings_t callbacks = {
		.on_header_field = on_word,
		.on_header_value = on_word,
		.on_header_field_complete = on_word_end,
		.on_header_value_complete = on_word_end,
		.on_headers_complete = on_head_end,
		.on_body = on_body,
		.on_message_complete = on_end,
	};
	struct stat st = {0};
	fstat(request->file, &st);
	struct exchange exchange = {.url = url,
				    request,
				    response,
				    .offset = (uint64_t)st.st_size < request->max_bytes ? st.st_size : 0};
	llhttp_init(&exchange.parser, HTTP_RESPONSE, &callbacks);
	exchange.parser.data = &exchange;
	http_response_free(response);
	AUTO_BUFFER struct buffer text = {0};
	write_request(&exchange, &text);
	CLEANUP(line_close) struct line line;
	const int err = line_open(&line, settings, url) ?: line_write(&line, url, &text) ?: read_response(&exchange, &line);
	buffer_free(&exchange.word);
	return err;
}

const char *http_header(const struct http_response *response, const char *name, const char *start)
{
	char *const *words = response->headers.items;
	for (size_t i = 0; i + 1 < response->headers.count; i += 2)
		if (strcasecmp(words[i], name) == 0 && strncasecmp(words[i + 1], start, strlen(start)) == 0)
			return words[i + 1];
	return NULL;
}

void http_response_free(struct http_response *response)
{
	strings_free(&response->headers);
	buffer_free(&response->body);
	response->status = 0;
}
