/* A growing run of bytes. It always ends in a NUL that is not counted, so text can be read in place. */
#pragma once

#include "base/base.h"

struct buffer {
	char *data;
	size_t length;
	size_t capacity;
};

void buffer_free(struct buffer *buffer);
#define AUTO_BUFFER CLEANUP(buffer_free)

/* Makes room for `size` more bytes and returns where they go. The length stays as it is. */
char *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_add(struct buffer *buffer, const void *bytes, size_t size);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_set_length(struct buffer *buffer, size_t length);
void buffer_drop_front(struct buffer *buffer, size_t size);
/* Hands the contents, never NULL, to the caller and leaves the buffer empty. */
char *buffer_take(struct buffer *buffer);

static inline const char *buffer_text(const struct buffer *buffer)
{
	return buffer->data ? buffer->data : "";
}

/* Runs over the lines of a buffer, which it cuts up in place. Empty lines are skipped. */
#define FOR_EACH_LINE(line, buffer)                                                        \
	for (char *line##_rest,                                                            \
	     *line = (buffer)->data ? strtok_r((buffer)->data, "\n", &line##_rest) : NULL; \
	     line; line = strtok_r(NULL, "\n", &line##_rest))

/* A NULL-terminated list of strings that it owns. */
struct strings {
	char **items;
	size_t count;
};

void strings_free(struct strings *strings);
#define AUTO_STRINGS CLEANUP(strings_free)
void strings_add_owned(struct strings *strings, char *text);
void strings_add(struct strings *strings, const char *text);
bool strings_contain(const struct strings *strings, const char *text);
void strings_sort(struct strings *strings);
bool sorted_strings_contain(const struct strings *sorted, const char *text);
