/* Writing the memory of the name cache: its buckets and entries; see guest/name_cache.h. */
#pragma once

#include "base/base.h"
#include "guest/name_cache.h"

struct cache_memory {
	struct cache_header *header;
	uint32_t used, keys;
};

static inline void *cache_at(const struct cache_memory *memory, uint32_t offset)
{
	return (char *)memory->header + offset;
}

static inline struct cache_entry *entry_at(const struct cache_memory *memory, uint32_t offset)
{
	return cache_at(memory, offset);
}

static inline struct cache_attributes *attributes_of(const struct cache_memory *memory,
						     const struct cache_entry *entry)
{
	return cache_at(memory, entry->attributes);
}

/* Call before and after a change to what guests can see. */
static inline void cache_step(const struct cache_memory *memory)
{
	__atomic_thread_fence(__ATOMIC_RELEASE);
	__atomic_store_n(&memory->header->sequence, memory->header->sequence + 1, __ATOMIC_RELAXED);
	__atomic_thread_fence(__ATOMIC_RELEASE);
}

/* Also makes zeros ready for use. */
void cache_clear(struct cache_memory *memory);
bool cache_is_empty(const struct cache_memory *memory);
/* If not, there is room for one more entry or listing. */
bool cache_is_full(const struct cache_memory *memory);
uint32_t cache_allocate(struct cache_memory *memory, size_t size);

/* 0 if there is none, or it has gone. */
uint32_t cache_find(const struct cache_memory *memory, uint32_t parent, const void *key, size_t length);
/* One that guests do not see until it is added. Its key is followed by a NUL. */
uint32_t cache_new_entry(struct cache_memory *memory, uint32_t parent, const void *key, size_t length);
/* In place of any that has gone. False if there is no bucket for it. */
bool cache_add(struct cache_memory *memory, uint32_t offset);
