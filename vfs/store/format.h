/* What the files of a store have in common. */
#pragma once

#include "base/buffer.h"

/* Reads a first line of `magic` and a number. Gives that number and the line's length, or 0. */
unsigned long format_version(const struct buffer *bytes, const char *magic, size_t *length);
uint32_t checksum_of(const void *data, size_t size);
/* For a file that ends in the checksum of all before it. The second takes that off, from past `start`. */
void checksum_append(struct buffer *bytes);
bool checksum_take(struct buffer *bytes, size_t start);
bool file_holds(int dir_fd, const char *name, const struct buffer *bytes);
