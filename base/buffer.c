#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

void buffer_free(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){0};
}

char *buffer_reserve(struct buffer *buffer, size_t size)
{
	if (!buffer->data || buffer->capacity - buffer->length <= size) {
		buffer->capacity = MAX(buffer->capacity * 2, buffer->length + size + 64);
		buffer->data = xresize(buffer->data, buffer->capacity, 1);
		buffer->data[buffer->length] = '\0';
	}
	return buffer->data + buffer->length;
}

void buffer_set_length(struct buffer *buffer, size_t length)
{
	buffer->length = length;
	if (buffer->data)
		buffer->data[length] = '\0';
}

void buffer_add(struct buffer *buffer, const void *bytes, size_t size)
{
	if (!size)
		return;
	memcpy(buffer_reserve(buffer, size), bytes, size);
	buffer_set_length(buffer, buffer->length + size);
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
	buffer_add(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	char *text;
	va_list arguments;
	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (length < 0)
		out_of_memory();
	buffer_add(buffer, text, length);
	free(text);
}

void buffer_drop_front(struct buffer *buffer, size_t size)
{
	if (!size)
		return;
	memmove(buffer->data, buffer->data + size, buffer->length - size);
	buffer_set_length(buffer, buffer->length - size);
}

char *buffer_take(struct buffer *buffer)
{
	char *data = buffer->data ? buffer->data : xstrdup("");
	*buffer = (struct buffer){0};
	return data;
}

void strings_free(struct strings *strings)
{
	for (size_t i = 0; i < strings->count; i++)
		free(strings->items[i]);
	free(strings->items);
	*strings = (struct strings){0};
}

void strings_add_owned(struct strings *strings, char *text)
{
	strings->items = array_make_room(strings->items, strings->count + 1, sizeof(char *));
	strings->items[strings->count++] = text;
	strings->items[strings->count] = NULL;
}

void strings_add(struct strings *strings, const char *text)
{
	strings_add_owned(strings, xstrdup(text));
}

bool strings_contain(const struct strings *strings, const char *text)
{
	for (size_t i = 0; i < strings->count; i++)
		if (streq(strings->items[i], text))
			return true;
	return false;
}

static int compare_strings(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

void strings_sort(struct strings *strings)
{
	if (strings->count)
		qsort(strings->items, strings->count, sizeof(char *), compare_strings);
}

bool sorted_strings_contain(const struct strings *sorted, const char *text)
{
	return sorted->count && bsearch(&text, sorted->items, sorted->count, sizeof(text), compare_strings);
}
