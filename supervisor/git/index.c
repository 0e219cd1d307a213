/* The paths in git's index, versions 2 to 4, as gitformat-index(5) describes it. */
#include <endian.h>

#include "supervisor/git/repository.h"

#define HEADER_SIZE 12
#define STAT_SIZE 40
#define FLAG_EXTENDED 0x40 /* in the first byte of the flags */

static uint32_t word_at(const char *bytes)
{
	uint32_t word;
	memcpy(&word, bytes, sizeof(word));
	return be32toh(word);
}

/* Version 4 spells a path as how much to cut from the one before, and what to add. */
static size_t read_cut(const struct buffer *index, size_t *offset)
{
	size_t cut = 0;
	while (*offset < index->length && cut < PATH_MAX) {
		unsigned char byte = index->data[(*offset)++];
		cut += byte & 0x7f;
		if (!(byte & 0x80))
			return cut;
		cut = (cut + 1) << 7;
	}
	return SIZE_MAX;
}

void git_index_visit(const struct buffer *index, size_t hash_size, git_path_visitor *visit, void *context)
{
	if (index->length < HEADER_SIZE || !starts_with(index->data, "DIRC"))
		return;
	uint32_t version = word_at(index->data + 4), count = word_at(index->data + 8);
	char path[PATH_MAX];
	size_t length = 0;
	for (size_t offset = HEADER_SIZE; count-- && version >= 2 && version <= 4;) {
		size_t start = offset, flags = offset + STAT_SIZE + hash_size;
		if (flags >= index->length)
			return;
		offset = flags + (index->data[flags] & FLAG_EXTENDED ? 4 : 2);
		size_t cut = version == 4 ? read_cut(index, &offset) : length;
		if (cut > length || offset >= index->length)
			return;
		size_t added = strlen(index->data + offset);
		length -= cut;
		if (length + added >= sizeof(path))
			return;
		memcpy(path + length, index->data + offset, added + 1);
		length += added;
		offset += added + 1;
		if (version < 4)
			offset = start + roundup(offset - start, 8);
		if (!visit(path, context))
			return;
	}
}
