#include "supervisor/door/notes.h"

#include "base/helper.h"

struct wire_note {
	uint32_t kind, client;
	char texts[3 * PATH_MAX]; /* each with a NUL */
};

#define HEADER_BYTES offsetof(struct wire_note, texts)

int note_send(int socket, const struct door_note *note, const char *const *texts)
{
	AUTO_BUFFER struct buffer bytes = {0};
	buffer_add(&bytes, (uint32_t[]){note->kind, note->client}, HEADER_BYTES);
	for (; texts && *texts; texts++)
		buffer_add(&bytes, *texts, strlen(*texts) + 1);
	return send_fds(socket, (struct iovec){bytes.data, bytes.length}, note->fds, note->fd_count);
}

int note_receive(int socket, struct door_note *note)
{
	struct wire_note wire;
	*note = (struct door_note){.fd_count = MAX_NOTE_FDS};
	const int size = receive_fds(socket, (struct iovec){&wire, sizeof(wire)}, note->fds, &note->fd_count);
	if (size < (int)HEADER_BYTES)
		return size < 0 ? size : -EPIPE;
	note->kind = wire.kind;
	note->client = wire.client;
	const char *end = (const char *)&wire + size;
	for (const char *text = wire.texts; text < end; text += strnlen(text, end - text) + 1)
		strings_add_owned(&note->texts, xstrndup(text, end - text));
	return 0;
}

void note_free(struct door_note *note)
{
	for (int i = 0; i < note->fd_count; i++)
		close_fd(&note->fds[i]);
	strings_free(&note->texts);
}
