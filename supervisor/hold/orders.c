#include "supervisor/hold/orders.h"

#include "base/message.h"
#include "supervisor/control/frames.h"

/* As for a journal. */
#define MAX_BYTES ((uint64_t)4 << 30)

struct header {
	int64_t word;
	uint64_t size;
};

int hold_send(int fd, int word, const struct buffer *bytes)
{
	return write_all(fd, &(struct header){word, bytes->length}, sizeof(struct header))
		       ?: write_all(fd, bytes->data, bytes->length);
}

int hold_receive(int fd, int *word, struct buffer *bytes)
{
	struct header header;
	int err = read_exactly(fd, bytes, sizeof(header));
	if (err)
		return err;
	memcpy(&header, bytes->data, sizeof(header));
	if (header.size > MAX_BYTES || header.word > INT_MAX || header.word < -INT_MAX)
		return -EPROTO;
	*word = (int)header.word;
	return read_exactly(fd, bytes, header.size);
}

void hold_add_lines(struct buffer *bytes, const struct strings *lines)
{
	for (size_t i = 0; i < lines->count; i++)
		buffer_add(bytes, lines->items[i], strlen(lines->items[i]) + 1);
}

void hold_take_lines(const struct buffer *bytes, size_t start, struct strings *lines)
{
	for (size_t at = start; at < bytes->length && lines->count < MAX_DIVERTED_LINES;
	     at += strlen(bytes->data + at) + 1)
		strings_add(lines, bytes->data + at);
}
