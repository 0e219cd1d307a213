#include "emulation/fast/cache_memory.h"

#define LARGEST_ENTRY (MAX_CACHED_LISTING_BYTES + 64)
/* Few, so that a short run touches few pages. */
#define FIRST_BUCKETS 2048U
#define GROWTH 32U
#define FIRST_OFFSET roundup(sizeof(struct cache_header), 8)

void cache_clear(struct cache_memory *memory)
{
	struct cache_header *header = memory->header;
	cache_step(memory);
	memset(header->buckets, 0, (header->bucket_mask + 1) * sizeof(*header->buckets));
	header->bucket_mask = FIRST_BUCKETS - 1;
	header->root = 0;
	header->generation++;
	cache_step(memory);
	memory->used = FIRST_OFFSET;
	memory->keys = 0;
}

bool cache_is_empty(const struct cache_memory *memory)
{
	return memory->used == FIRST_OFFSET;
}

bool cache_is_full(const struct cache_memory *memory)
{
	return memory->used > CACHE_BYTES - LARGEST_ENTRY || memory->keys > MAX_CACHE_BUCKETS / 8 * 5;
}

uint32_t cache_allocate(struct cache_memory *memory, size_t size)
{
	const uint32_t offset = memory->used;
	memory->used += roundup(size, 8);
	return offset;
}

/* The one that has that key, or else is free. NULL if there is neither. */
static uint32_t *find_bucket(const struct cache_memory *memory, uint32_t hash, uint32_t parent,
			     const void *key, size_t length)
{
	for (unsigned probe = 0; probe < MAX_PROBES; probe++) {
		uint32_t *bucket = &memory->header->buckets[cache_bucket(memory->header, hash, probe)];
		const struct cache_entry *entry = entry_at(memory, *bucket & OFFSET_BITS);
		if (!*bucket || (!((*bucket ^ hash) & ~OFFSET_BITS) && entry->parent == parent &&
				 entry->key_length == length && memcmp(entry->key, key, length) == 0))
			return bucket;
	}
	return NULL;
}

uint32_t cache_find(const struct cache_memory *memory, uint32_t parent, const void *key, size_t length)
{
	const uint32_t *bucket = find_bucket(memory, cache_hash(parent, key, length), parent, key, length);
	const uint32_t offset = bucket ? *bucket & OFFSET_BITS : 0;
	return offset && !(entry_at(memory, offset)->flags & ENTRY_GONE) ? offset : 0;
}

uint32_t cache_new_entry(struct cache_memory *memory, uint32_t parent, const void *key, size_t length)
{
	const uint32_t offset = cache_allocate(memory, offsetof(struct cache_entry, key) + length + 1);
	struct cache_entry *entry = entry_at(memory, offset);
	*entry = (struct cache_entry){.parent = parent, .key_length = length};
	*(char *)mempcpy(entry->key, key, length) = '\0';
	return offset;
}

static bool put(struct cache_memory *memory, uint32_t offset)
{
	const struct cache_entry *entry = entry_at(memory, offset);
	const uint32_t hash = cache_hash(entry->parent, entry->key, entry->key_length);
	uint32_t *bucket = find_bucket(memory, hash, entry->parent, entry->key, entry->key_length);
	if (!bucket)
		return false;
	memory->keys += !*bucket;
	__atomic_store_n(bucket, (hash & ~OFFSET_BITS) | offset, __ATOMIC_RELEASE);
	return true;
}

static void grow(struct cache_memory *memory)
{
	struct cache_header *header = memory->header;
	uint32_t old[FIRST_BUCKETS];
	memcpy(old, header->buckets, sizeof(old));
	cache_step(memory);
	memset(header->buckets, 0, sizeof(old));
	header->bucket_mask = FIRST_BUCKETS * GROWTH - 1;
	memory->keys = 0;
	/* Only keys that were made to collide can find no bucket, and then the cache is emptied. */
	for (size_t i = 0; i < FIRST_BUCKETS; i++)
		if (old[i] && !put(memory, old[i] & OFFSET_BITS))
			memory->keys = MAX_CACHE_BUCKETS;
	cache_step(memory);
}

bool cache_add(struct cache_memory *memory, uint32_t offset)
{
	if (memory->keys == FIRST_BUCKETS / 8 * 5 && memory->header->bucket_mask < FIRST_BUCKETS)
		grow(memory);
	struct cache_entry *parent = entry_at(memory, entry_at(memory, offset)->parent);
	if (entry_at(memory, offset)->parent >= FIRST_OFFSET && !(parent->flags & ENTRY_IS_PARENT))
		__atomic_or_fetch(&parent->flags, ENTRY_IS_PARENT, __ATOMIC_RELAXED);
	return put(memory, offset);
}
