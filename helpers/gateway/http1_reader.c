#include "helpers/gateway/http1_reader.h"

#include "helpers/gateway/bounds.h"

static struct http1_reader *reader_of(llhttp_t *parser)
{
	return CONTAINER_OF(parser, struct http1_reader, parser);
}

static int stop_with(struct http1_reader *reader, enum http1_event event)
{
	reader->event = event;
	return event == HTTP1_HEAD || event == HTTP1_END ? HPE_PAUSED : -1;
}

static int collect(struct http1_reader *reader, struct buffer *text, const char *data, size_t size)
{
	if (text->length + size > MAX_HEAD_BYTES)
		return stop_with(reader, HTTP1_TOO_LARGE);
	if (memchr(data, '\0', size))
		return stop_with(reader, HTTP1_MALFORMED);
	buffer_add(text, data, size);
	return 0;
}

static bool end_field(struct http1_reader *reader)
{
	if (!reader->has_name)
		return true;
	const char *value = buffer_text(&reader->value);
	size_t length = reader->value.length;
	while (length && strchr(" \t", value[length - 1]))
		length--;
	const bool fits =
		head_add(&reader->head, buffer_text(&reader->name), reader->name.length, value, length);
	buffer_set_length(&reader->name, 0);
	buffer_set_length(&reader->value, 0);
	reader->has_name = false;
	return fits;
}

static int on_first(llhttp_t *parser, const char *data, size_t size)
{
	return collect(reader_of(parser), &reader_of(parser)->first, data, size);
}

static int on_name(llhttp_t *parser, const char *data, size_t size)
{
	struct http1_reader *reader = reader_of(parser);
	return end_field(reader) ? collect(reader, &reader->name, data, size)
				 : stop_with(reader, HTTP1_TOO_LARGE);
}

static int on_name_end(llhttp_t *parser)
{
	reader_of(parser)->has_name = true;
	return 0;
}

static int on_value(llhttp_t *parser, const char *data, size_t size)
{
	return collect(reader_of(parser), &reader_of(parser)->value, data, size);
}

static int end_fields(struct http1_reader *reader, enum http1_event event)
{
	if (!end_field(reader))
		return stop_with(reader, HTTP1_TOO_LARGE);
	return stop_with(reader, head_is_well_formed(&reader->head) ? event : HTTP1_MALFORMED);
}

static int on_head_end(llhttp_t *parser)
{
	return end_fields(reader_of(parser), HTTP1_HEAD);
}

static int on_body(llhttp_t *parser, const char *data, size_t size)
{
	buffer_add(reader_of(parser)->body, data, size);
	return 0;
}

static int on_end(llhttp_t *parser)
{
	return end_fields(reader_of(parser), HTTP1_END);
}

void http1_reader_free(struct http1_reader *reader)
{
	buffer_free(&reader->first);
	buffer_free(&reader->name);
	buffer_free(&reader->value);
	head_free(&reader->head);
}

void http1_reader_start(struct http1_reader *reader, llhttp_type_t type)
{
	static const llhttp_settings_t settings = {
		.on_url = on_first,
		.on_status = on_first,
		.on_header_field = on_name,
		.on_header_field_complete = on_name_end,
		.on_header_value = on_value,
		.on_headers_complete = on_head_end,
		.on_body = on_body,
		.on_message_complete = on_end,
	};
	http1_reader_free(reader);
	*reader = (struct http1_reader){0};
	llhttp_init(&reader->parser, type, &settings);
}

enum http1_event http1_read(struct http1_reader *reader, struct buffer *in, struct buffer *body)
{
	const char *data = buffer_text(in);
	reader->event = HTTP1_MORE;
	reader->body = body;
	const llhttp_errno_t error = llhttp_execute(&reader->parser, data, in->length);
	buffer_drop_front(in, error == HPE_PAUSED ? (size_t)(llhttp_get_error_pos(&reader->parser) - data)
						  : in->length);
	llhttp_resume(&reader->parser);
	if (reader->event == HTTP1_MALFORMED)
		reader->problem = "A header has a character that it may not";
	if (reader->event != HTTP1_MORE || error == HPE_OK)
		return reader->event;
	reader->problem = llhttp_get_error_reason(&reader->parser);
	return HTTP1_MALFORMED;
}
