#include "vfs/store/format.h"

#include <zlib.h>

unsigned long format_version(const struct buffer *bytes, const char *magic, size_t *length)
{
	const char *text = buffer_text(bytes);
	char *end = NULL;
	unsigned long version = starts_with(text, magic) ? strtoul(text + strlen(magic), &end, 10) : 0;
	if (!version || *end != '\n')
		return 0;
	*length = end + 1 - text;
	return version;
}

uint32_t checksum_of(const void *data, size_t size)
{
	return crc32_z(0, data, size);
}
