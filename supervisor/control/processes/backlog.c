#include "supervisor/control/processes/backlog.h"

uint64_t backlog_oldest(const struct backlog *backlog)
{
	return backlog_end(backlog) - MIN(backlog->bytes.length, BACKLOG_BYTES);
}

void backlog_add(struct backlog *backlog, const Trapbox__Output *output)
{
	const size_t size = output->data.len;
	buffer_add(&backlog->bytes, output->data.data, size);
	memset(buffer_reserve(&backlog->streams, size), (int)output->stream, size);
	buffer_set_length(&backlog->streams, backlog->bytes.length);
}

Trapbox__Output backlog_read(const struct backlog *backlog, uint64_t position, size_t room)
{
	const size_t offset = position - backlog->start, most = MIN(room, backlog->bytes.length - offset);
	const char *marks = backlog->streams.data + offset, *other = memchr(marks, !*marks, most);
	return *MESSAGE(
		Output, output, .stream = *marks,
		.data = {other ? (size_t)(other - marks) : most, (uint8_t *)backlog->bytes.data + offset});
}

void backlog_trim(struct backlog *backlog, uint64_t needed)
{
	const size_t old = MIN(needed, backlog_oldest(backlog)) - backlog->start;
	/* So that a byte is moved only a few times, however small the writes. */
	if (old < BACKLOG_BYTES / 2)
		return;
	buffer_drop_front(&backlog->bytes, old);
	buffer_drop_front(&backlog->streams, old);
	backlog->start += old;
}

void backlog_free(struct backlog *backlog)
{
	buffer_free(&backlog->bytes);
	buffer_free(&backlog->streams);
}
