#include "helpers/gateway/frames.h"

enum {
	FINAL = 0x80,
	RESERVED = 0x70,
	OPCODE = 0x0f,
	CONTROL = 0x08,
	MASKED = 0x80,
	LENGTH_OF_2_BYTES = 126,
	LENGTH_OF_8_BYTES = 127,
	GRPC_HEADER_BYTES = 5,
};

static uint64_t big_endian(const uint8_t *bytes, size_t count)
{
	uint64_t number = 0;
	for (size_t i = 0; i < count; i++)
		number = number << 8 | bytes[i];
	return number;
}

static size_t length_width(uint8_t code)
{
	return code == LENGTH_OF_8_BYTES ? 8 : code == LENGTH_OF_2_BYTES ? 2 : 0;
}

static void add_header(struct buffer *out, uint8_t first, uint64_t length)
{
	const uint8_t code = length > UINT16_MAX ? LENGTH_OF_8_BYTES : MIN(length, LENGTH_OF_2_BYTES);
	buffer_add(out, (uint8_t[]){first, code}, 2);
	for (size_t i = length_width(code); i--;)
		buffer_add(out, &(uint8_t){length >> 8 * i}, 1);
}

static bool is_whole_message(uint8_t first)
{
	return (first & FINAL) && (first & OPCODE) && !(first & CONTROL);
}

static bool read_websocket_header(struct frames *frames, uint8_t byte, struct buffer *out)
{
	const uint8_t *header = frames->header;
	frames->header[frames->header_length++] = byte;
	if (frames->header_length < 2 || frames->header_length < 2 + length_width(header[1]))
		return true;
	frames->left = length_width(header[1]) ? big_endian(header + 2, length_width(header[1])) : header[1];
	frames->header_length = 0;
	frames->is_in_payload = true;
	if ((header[0] & RESERVED) || (header[1] & MASKED))
		return false;
	if (header[0] & CONTROL)
		return frames->left < LENGTH_OF_2_BYTES;
	if (is_whole_message(header[0]))
		add_header(out, header[0], frames->left);
	else if (header[0] & OPCODE)
		frames->opcode = header[0] & OPCODE;
	return true;
}

static void pass_websocket_payload(struct frames *frames, struct scrubber *scrubber, const char *data,
				   size_t size, struct buffer *out)
{
	const uint8_t first = frames->header[0];
	frames->left -= size;
	frames->is_in_payload = frames->left;
	const bool is_end = !frames->left && (first & FINAL);
	const enum scrub_moment moment = is_end ? SCRUB_AT_END : SCRUB_MIDWAY;
	if (is_whole_message(first)) {
		scrub(scrubber, data, size, moment, out);
		return;
	}
	AUTO_BUFFER struct buffer payload = {0};
	if (first & CONTROL) {
		buffer_add(&frames->control, data, size);
		if (frames->left)
			return;
		payload = frames->control;
		frames->control = (struct buffer){0};
		scrub_whole(scrubber, &payload);
		add_header(out, first, payload.length);
	} else {
		/* What is held back moves to a later fragment, so these are cut anew. */
		scrub(scrubber, data, size, moment, &payload);
		if (!payload.length && !is_end)
			return;
		add_header(out, frames->opcode | (is_end ? FINAL : 0), payload.length);
		frames->opcode = 0;
	}
	buffer_add(out, payload.data, payload.length);
}

bool frames_scrub_websocket(struct frames *frames, struct scrubber *scrubber, const char *data, size_t size,
			    struct buffer *out)
{
	for (const char *end = data + size; data < end;) {
		if (!frames->is_in_payload && !read_websocket_header(frames, *data++, out))
			return false;
		if (frames->is_in_payload) {
			const size_t part = MIN((size_t)(end - data), frames->left);
			pass_websocket_payload(frames, scrubber, data, part, out);
			data += part;
		}
	}
	return true;
}

/* A header is scrubbed with its message, in case the body is not gRPC after all. */
bool frames_scrub_grpc(struct frames *frames, struct scrubber *scrubber, const char *data, size_t size,
		       struct buffer *out)
{
	for (size_t part; size; data += part, size -= part) {
		if (frames->left) {
			part = MIN(size, frames->left);
			frames->left -= part;
		} else {
			part = 1;
			frames->header[frames->header_length++] = *data;
			if (frames->header[0])
				return false;
			if (frames->header_length == GRPC_HEADER_BYTES) {
				frames->left = big_endian(frames->header + 1, GRPC_HEADER_BYTES - 1);
				frames->header_length = 0;
			}
		}
		scrub(scrubber, data, part,
		      frames->left || frames->header_length ? SCRUB_MIDWAY : SCRUB_AT_END, out);
	}
	return true;
}

void frames_free(struct frames *frames)
{
	buffer_free(&frames->control);
}
