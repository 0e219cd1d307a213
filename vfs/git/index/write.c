#include "vfs/git/index/index.h"

static void add_word(struct buffer *out, uint32_t word)
{
	buffer_add(out, &(uint32_t){htobe32(word)}, sizeof(word));
}

static void add_half_word(struct buffer *out, uint16_t half)
{
	buffer_add(out, &(uint16_t){htobe16(half)}, sizeof(half));
}

/* Returns how much of `path` that leaves in place. Two bytes hold any cut below PATH_MAX. */
static size_t add_cut(struct buffer *out, const char *before, const char *path)
{
	size_t shared = 0;
	while (before[shared] && before[shared] == path[shared])
		shared++;
	size_t cut = strlen(before + shared);
	if (cut >> 7)
		buffer_add(out, &(unsigned char){0x80 | ((cut >> 7) - 1)}, 1);
	buffer_add(out, &(unsigned char){cut & 0x7f}, 1);
	return shared;
}

static void add_entry(struct buffer *out, const struct git_index *index, size_t number)
{
	static const char padding[8];
	const struct git_entry *entry = &index->entries[number];
	size_t start = out->length;
	buffer_add(out, &entry->stat, sizeof(entry->stat));
	buffer_add(out, entry->id, index->hash_size);
	add_half_word(out, entry->flags | (entry->more_flags ? GIT_ENTRY_EXTENDED : 0) |
				   MIN(strlen(entry->path), GIT_ENTRY_LENGTH));
	if (entry->more_flags)
		add_half_word(out, entry->more_flags);
	size_t shared = index->version == 4 ? add_cut(out, number ? entry[-1].path : "", entry->path) : 0;
	buffer_add_text(out, entry->path + shared);
	buffer_add(out, padding, index->version == 4 ? 1 : 8 - (out->length - start) % 8);
}

static void add_extension(struct buffer *out, const char *name, const struct buffer *contents)
{
	buffer_add_text(out, name);
	add_word(out, contents->length);
	buffer_add(out, contents->data, contents->length);
}

void git_index_seal(struct buffer *file, size_t hash_size)
{
	const size_t length = file->length - hash_size;
	memcpy(file->data + length, git_hash(hash_size, file->data, length).bytes, hash_size);
}

void git_index_write(const struct git_index *index, struct buffer *out)
{
	bool is_sparse = false, is_extended = false;
	for (size_t i = 0; i < index->count; i++) {
		is_sparse |= git_entry_is_folder(&index->entries[i]);
		is_extended |= index->entries[i].more_flags != 0;
	}
	buffer_add_text(out, "DIRC");
	add_word(out, index->version == 4 ? 4 : is_extended ? 3 : 2);
	add_word(out, index->count);
	for (size_t i = 0; i < index->count; i++)
		add_entry(out, index, i);
	if (index->resolve_undo.length)
		add_extension(out, "REUC", &index->resolve_undo);
	if (is_sparse)
		add_extension(out, "sdir", &(struct buffer){0});
	buffer_add(out, &(struct git_id){0}, index->hash_size);
	git_index_seal(out, index->hash_size);
}
