#include "supervisor/control/frames.h"

#include <endian.h>
#include <poll.h>

#include "base/files.h"
#include "base/message.h"

#define SKIP_BYTES 65536
#define MAX_TEXT_BYTES 4096

void message_pack(struct buffer *out, const ProtobufCMessage *message)
{
	uint8_t *room = (uint8_t *)buffer_reserve(out, protobuf_c_message_get_packed_size(message));
	buffer_set_length(out, out->length + protobuf_c_message_pack(message, room));
}

void frame_add(struct buffer *out, const ProtobufCMessage *message)
{
	size_t size = protobuf_c_message_get_packed_size(message);
	uint32_t header = htobe32(size);
	buffer_add(out, &header, sizeof(header));
	protobuf_c_message_pack(message, (uint8_t *)buffer_reserve(out, size));
	buffer_set_length(out, out->length + size);
}

uint32_t frame_length(const void *header)
{
	uint32_t length;
	memcpy(&length, header, sizeof(length));
	return be32toh(length);
}

int read_exactly(int fd, struct buffer *out, size_t size)
{
	buffer_reserve(out, 0);
	buffer_set_length(out, 0);
	while (out->length < size) {
		const size_t step = MIN(size - out->length, FRAME_MAX_BYTES);
		int count = or_errno(read(fd, buffer_reserve(out, step), step));
		if (count == 0 || count == -ECONNRESET)
			return -EPIPE;
		if (count == -EAGAIN)
			poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1);
		else if (count < 0 && count != -EINTR)
			return count;
		buffer_set_length(out, out->length + MAX(count, 0));
	}
	return 0;
}

int frame_read(int fd, struct buffer *frame)
{
	int err = read_exactly(fd, frame, FRAME_HEADER_BYTES);
	if (err)
		return err;
	uint32_t length = frame_length(frame->data);
	if (length <= FRAME_MAX_BYTES)
		return read_exactly(fd, frame, length);
	for (; length && !err; length -= frame->length)
		err = read_exactly(fd, frame, MIN(length, SKIP_BYTES));
	return err ?: -EMSGSIZE;
}

void message_free(void *message_pointer)
{
	ProtobufCMessage **message = message_pointer;
	if (*message)
		protobuf_c_message_free_unpacked(TAKE(*message), NULL);
}

char *text_for_client(const char *text)
{
	AUTO_FREE char *start = xstrndup(text ?: "", MAX_TEXT_BYTES);
	struct buffer out = {0};
	buffer_add_escaped(&out, start);
	return buffer_take(&out);
}

char *lines_for_client(const struct strings *lines)
{
	struct buffer out = {0};
	for (size_t i = 0; i < lines->count; i++) {
		AUTO_FREE char *line = text_for_client(lines->items[i]);
		buffer_printf(&out, "%s%s", i ? "\n" : "", line);
	}
	return buffer_take(&out);
}

void frame_add_error(struct buffer *out, uint64_t id, Trapbox__Error__Kind kind, int err, const char *message)
{
	char *text = message && *message ? (char *)message : strerror(-err);
	Trapbox__Response *response =
		RESPONSE(ERROR, error, MESSAGE(Error, error, .kind = kind, .number = -err, .message = text));
	response->id = id;
	response->last = id != 0;
	frame_add(out, &response->base);
}

void frame_write_error(int fd, uint64_t id, Trapbox__Error__Kind kind, int err, const char *message)
{
	AUTO_BUFFER struct buffer frame = {0};
	frame_add_error(&frame, id, kind, err, message);
	write_all(fd, frame.data, frame.length);
}

int frame_write_response(int fd, uint64_t id, Trapbox__Response *response)
{
	AUTO_BUFFER struct buffer frame = {0};
	response->id = id;
	frame_add(&frame, &response->base);
	return write_all(fd, frame.data, frame.length);
}

ProtobufCBinaryData bytes_of_text(const char *text)
{
	return (ProtobufCBinaryData){text ? strlen(text) : 0, (uint8_t *)text};
}

ProtobufCBinaryData *bytes_of_strings(char *const *items, size_t count)
{
	ProtobufCBinaryData *list = xresize(NULL, count + 1, sizeof(*list));
	for (size_t i = 0; i < count; i++)
		list[i] = bytes_of_text(items[i]);
	return list;
}

char *text_of_bytes(ProtobufCBinaryData bytes)
{
	if (!bytes.len)
		return xstrdup("");
	return memchr(bytes.data, '\0', bytes.len) ? NULL : xstrndup((const char *)bytes.data, bytes.len);
}

int strings_of_bytes(struct strings *strings, const ProtobufCBinaryData *items, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		char *text = text_of_bytes(items[i]);
		if (!text)
			return -EINVAL;
		strings_add_owned(strings, text);
	}
	return 0;
}

int hello_check_version(const Trapbox__Hello *hello)
{
	if (hello->version != CONTROL_VERSION)
		report_error("trapbox " TRAPBOX_VERSION " speaks version %d of the protocol, not %u",
			     CONTROL_VERSION, hello->version);
	else if (hello->base.n_unknown_fields)
		report_error("trapbox " TRAPBOX_VERSION " does not know a field of this Hello");
	else
		return 0;
	return -EPROTONOSUPPORT;
}
