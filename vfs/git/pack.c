/* Packs, with indexes of version 2. A guest may have written them, so every step is bounded. */
#include <zlib.h>

#include "vfs/git/index/index.h"
#include "vfs/git/objects.h"

#define INDEX_MAGIC "\377tOc\0\0\0\2"
#define FANOUT_START 8
#define NAMES_START (FANOUT_START + 256 * 4)
#define LARGE_OFFSET 0x80000000U
#define OFFSET_DELTA 6
#define NAMED_DELTA 7
#define MAX_PACKS 1024
#define MAX_CHAIN 4096
/* For all the steps of one chain of deltas. */
#define MAX_WORK_BYTES (4 * GIT_OBJECT_MAX_BYTES)
#define CHUNK_BYTES 4096

int git_inflate(int fd, off_t offset, struct buffer *out)
{
	z_stream stream = {0};
	if (inflateInit(&stream) != Z_OK)
		return -ENOMEM;
	unsigned char chunk[CHUNK_BYTES];
	int state = Z_OK;
	/* A stream can also go on and on without giving anything. */
	while (state == Z_OK && stream.total_out <= GIT_OBJECT_MAX_BYTES &&
	       stream.total_in <= 2 * stream.total_out + CHUNK_BYTES) {
		if (!stream.avail_in) {
			const ssize_t got = pread(fd, chunk, sizeof(chunk), offset + (off_t)stream.total_in);
			stream.next_in = chunk;
			stream.avail_in = MAX(got, 0);
		}
		const size_t room = MAX(CHUNK_BYTES, out->length / 2);
		stream.next_out = (unsigned char *)buffer_reserve(out, room);
		stream.avail_out = room;
		state = inflate(&stream, Z_NO_FLUSH);
		buffer_set_length(out, out->length + room - stream.avail_out);
	}
	inflateEnd(&stream);
	return state == Z_STREAM_END ? 0 : -EBADMSG;
}

/* Seven bits to the byte, the lowest first. */
static bool take_size(struct git_bytes *bytes, uint64_t *size)
{
	unsigned char byte = 0x80;
	*size = 0;
	for (int shift = 0; (byte & 0x80) && shift < 64 && git_bytes_take(bytes, &byte, 1); shift += 7)
		*size |= (uint64_t)(byte & 0x7f) << shift;
	return !(byte & 0x80);
}

/* A bit of `present` for each byte that is not left out as zero. */
static bool take_sparse_number(struct git_bytes *bytes, unsigned present, uint64_t *number)
{
	*number = 0;
	for (int shift = 0; present; present >>= 1, shift += 8) {
		unsigned char byte = 0;
		if ((present & 1) && !git_bytes_take(bytes, &byte, 1))
			return false;
		*number |= (uint64_t)byte << shift;
	}
	return true;
}

bool git_apply_delta(const struct buffer *base, const struct buffer *delta, struct buffer *out)
{
	struct git_bytes bytes = {delta->data, delta->length};
	uint64_t base_size, size;
	if (!take_size(&bytes, &base_size) || !take_size(&bytes, &size) || base_size != base->length ||
	    size > GIT_OBJECT_MAX_BYTES)
		return false;
	for (unsigned char order; out->length <= size && git_bytes_take(&bytes, &order, 1);) {
		const char *from = bytes.data;
		uint64_t start, length = order;
		if (order & 0x80) {
			if (!take_sparse_number(&bytes, order & 0x0f, &start) ||
			    !take_sparse_number(&bytes, order >> 4 & 0x07, &length))
				return false;
			length = length ?: 0x10000;
			if (start + length > base->length)
				return false;
			from = base->data + start;
		} else if (!order || !git_bytes_take(&bytes, NULL, length)) {
			return false;
		}
		buffer_add(out, from, length);
	}
	return out->length == size;
}

struct pack {
	int index, data;
	size_t hash_size;
};

static uint32_t word_at(int fd, uint64_t offset)
{
	uint32_t word;
	return pread(fd, &word, sizeof(word), (off_t)offset) == sizeof(word) ? be32toh(word) : 0;
}

/* The tables after the names: checksums, offsets, and the offsets that take eight bytes. */
static uint64_t offset_of_entry(const struct pack *pack, uint64_t number)
{
	const uint64_t count = word_at(pack->index, NAMES_START - 4),
		       offsets = NAMES_START + count * (pack->hash_size + 4);
	const uint32_t offset = word_at(pack->index, offsets + 4 * number);
	if (!(offset & LARGE_OFFSET))
		return offset;
	const uint64_t large = offsets + 4 * count + 8 * (uint64_t)(offset & ~LARGE_OFFSET);
	return ((uint64_t)word_at(pack->index, large) << 32 | word_at(pack->index, large + 4)) &
	       INT64_MAX >> 1;
}

/* 0 if the pack lacks it. */
static uint64_t find_offset(const struct pack *pack, const unsigned char *id)
{
	uint64_t low = *id ? word_at(pack->index, FANOUT_START + 4 * (*id - 1)) : 0;
	for (uint64_t high = word_at(pack->index, FANOUT_START + 4 * *id); low < high;) {
		const uint64_t middle = (low + high) / 2;
		struct git_id name = {0};
		(void)!pread(pack->index, name.bytes, pack->hash_size,
			     (off_t)(NAMES_START + middle * pack->hash_size));
		const int order = memcmp(name.bytes, id, pack->hash_size);
		if (!order)
			return offset_of_entry(pack, middle);
		if (order < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return 0;
}

/* Gives the type. For a delta, `*offset` becomes that of its base, which is in the same pack. */
static int read_entry(const struct pack *pack, uint64_t *offset, struct buffer *out)
{
	char head[64];
	const off_t start = (off_t)*offset;
	const ssize_t got = start ? pread(pack->data, head, sizeof(head), start) : 0;
	struct git_bytes bytes = {head, MAX(got, 0)};
	uint64_t size;
	if (!take_size(&bytes, &size))
		return -EBADMSG;
	const int type = *head >> 4 & 7;
	struct git_id base;
	const uint64_t distance = type == OFFSET_DELTA ? git_bytes_take_offset(&bytes) : 0;
	*offset -= MIN(distance, *offset);
	if (type == NAMED_DELTA)
		*offset = git_bytes_take(&bytes, base.bytes, pack->hash_size) ? find_offset(pack, base.bytes)
									      : 0;
	return git_inflate(pack->data, start + (bytes.data - head), out) ?: type;
}

static int read_chain(const struct pack *pack, uint64_t offset, struct buffer *out)
{
	AUTO_FREE struct buffer *deltas = NULL;
	size_t count = 0, work = 0;
	int type;
	while ((type = read_entry(pack, &offset, out)) >= OFFSET_DELTA && count < MAX_CHAIN &&
	       (work += out->length) <= MAX_WORK_BYTES) {
		APPEND(deltas, count) = *out;
		*out = (struct buffer){0};
	}
	type = type >= OFFSET_DELTA ? -EFBIG : type;
	while (count--) {
		AUTO_BUFFER struct buffer base = *out, delta = deltas[count];
		*out = (struct buffer){0};
		if (type >= 0 &&
		    ((work += base.length) > MAX_WORK_BYTES || !git_apply_delta(&base, &delta, out)))
			type = -EBADMSG;
	}
	return type;
}

static int read_from_pack(const struct git_objects *objects, const char *folder, const char *index_name,
			  const struct git_id *id, struct buffer *out)
{
	AUTO_CLOSE int index = git_source_open(objects->source, folder, index_name, NULL);
	struct pack pack = {index, -1, objects->hash_size};
	char magic[FANOUT_START];
	if (pread(index, magic, sizeof(magic), 0) != sizeof(magic) ||
	    memcmp(magic, INDEX_MAGIC, sizeof(magic)) != 0)
		return -ENOENT;
	const uint64_t offset = find_offset(&pack, id->bytes);
	if (!offset)
		return -ENOENT;
	AUTO_FREE char *name = xprintf("%.*s.pack", (int)(strrchr(index_name, '.') - index_name), index_name);
	AUTO_CLOSE int data = pack.data = git_source_open(objects->source, folder, name, NULL);
	return data < 0 ? data : read_chain(&pack, offset, out);
}

int git_pack_read(const struct git_objects *objects, const char *folder, const struct git_id *id,
		  struct buffer *out)
{
	AUTO_FREE char *packs = path_join(folder, "pack");
	AUTO_STRINGS struct strings names = {0};
	objects->source->list(objects->source->context, packs, &names);
	int type = -ENOENT;
	for (size_t i = 0, tried = 0; type == -ENOENT && i < names.count && tried < MAX_PACKS; i++) {
		if (!streq(strrchr(names.items[i], '.') ?: "", ".idx"))
			continue;
		type = read_from_pack(objects, packs, names.items[i], id, out);
		tried++;
	}
	return type;
}
