/* A split index holds only what differs from a shared one. Two bitmaps say which shared entries differ. */
#include "vfs/git/index/index.h"

#define WORD_BITS 64

struct bitmap {
	bool *bits;
	size_t count;
};

static bool take_long_word(struct git_bytes *bytes, uint64_t *word)
{
	if (!git_bytes_take(bytes, word, sizeof(*word)))
		return false;
	*word = be64toh(*word);
	return true;
}

static bool set_bit(struct bitmap bitmap, uint64_t position)
{
	if (position >= bitmap.count)
		return false;
	bitmap.bits[position] = true;
	return true;
}

/* A marker word gives a bit, how many words of that bit are left out, and how many plain words follow. */
static bool take_run(struct git_bytes *words, struct bitmap bitmap, uint64_t *position)
{
	uint64_t marker, word;
	if (!take_long_word(words, &marker))
		return false;
	uint64_t end = *position + (marker >> 1 & UINT32_MAX) * WORD_BITS;
	for (; (marker & 1) && *position < end; ++*position)
		if (!set_bit(bitmap, *position))
			return false;
	*position = MIN(end, bitmap.count);
	for (uint64_t plain = marker >> 33; plain; plain--, *position += WORD_BITS) {
		if (!take_long_word(words, &word))
			return false;
		for (; word; word &= word - 1)
			if (!set_bit(bitmap, *position + __builtin_ctzll(word)))
				return false;
	}
	return true;
}

/* In the EWAH form of git's bitmap-format: counts of bits and of words, the words, and the last marker. */
static bool take_bitmap(struct git_bytes *bytes, struct bitmap bitmap)
{
	uint32_t word_count;
	if (!git_bytes_take(bytes, NULL, sizeof(uint32_t)) || !git_bytes_take_word(bytes, &word_count))
		return false;
	struct git_bytes words = {bytes->data, word_count * sizeof(uint64_t)};
	if (!git_bytes_take(bytes, NULL, words.length + sizeof(uint32_t)))
		return false;
	for (uint64_t position = 0; words.length;)
		if (!take_run(&words, bitmap, &position))
			return false;
	return true;
}

static void move_entry(struct git_index *to, struct git_entry *entry)
{
	APPEND(to->entries, to->count) = *entry;
	entry->path = NULL;
}

bool git_index_join(struct git_index *index, struct git_index *shared, struct git_bytes bitmaps)
{
	AUTO_FREE bool *deleted = xalloc(shared->count + 1), *replaced = xalloc(shared->count + 1);
	if (bitmaps.length && (!take_bitmap(&bitmaps, (struct bitmap){deleted, shared->count}) ||
			       !take_bitmap(&bitmaps, (struct bitmap){replaced, shared->count})))
		return false;
	AUTO_GIT_INDEX struct git_index own = {.entries = TAKE(index->entries), .count = index->count};
	index->count = 0;

	/* The replacements come first, and have no paths. */
	size_t next = 0;
	for (size_t i = 0; i < shared->count; i++) {
		if (!replaced[i])
			continue;
		if (next == own.count)
			return false;
		char *path = shared->entries[i].path;
		shared->entries[i] = own.entries[next++];
		shared->entries[i].path = path;
	}
	for (size_t i = 0; i < shared->count; i++) {
		if (deleted[i])
			continue;
		int order = 1;
		while (next < own.count &&
		       (order = git_entry_compare(&own.entries[next], &shared->entries[i])) < 0)
			move_entry(index, &own.entries[next++]);
		if (order)
			move_entry(index, &shared->entries[i]);
	}
	while (next < own.count)
		move_entry(index, &own.entries[next++]);
	return true;
}
