#include "vfs/store/format.h"

#include <endian.h>
#include <zlib.h>

#include "base/files.h"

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

void checksum_append(struct buffer *bytes)
{
	buffer_add(bytes, &(uint32_t){htole32(checksum_of(bytes->data, bytes->length))}, sizeof(uint32_t));
}

bool checksum_take(struct buffer *bytes, size_t start)
{
	uint32_t checksum;
	if (bytes->length < start + sizeof(checksum))
		return false;
	memcpy(&checksum, bytes->data + bytes->length - sizeof(checksum), sizeof(checksum));
	buffer_set_length(bytes, bytes->length - sizeof(checksum));
	return le32toh(checksum) == checksum_of(bytes->data, bytes->length);
}

bool file_holds(int dir_fd, const char *name, const struct buffer *bytes)
{
	AUTO_BUFFER struct buffer old = {0};
	return read_file_at(dir_fd, name, &old, bytes->length + 1) == 0 && old.length == bytes->length &&
	       memcmp(old.data, bytes->data, old.length) == 0;
}
