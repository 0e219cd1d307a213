/* What the files of a store have in common. */
#pragma once

#include "base/buffer.h"

/* Reads a first line of `magic` and a number. Gives that number and the line's length, or 0. */
unsigned long format_version(const struct buffer *bytes, const char *magic, size_t *length);
uint32_t checksum_of(const void *data, size_t size);
