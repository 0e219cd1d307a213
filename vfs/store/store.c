#include "vfs/store/store.h"

void store_join_pool(struct store *store, struct store **pool)
{
	store->pool = pool;
	DL_APPEND2(*pool, store, previous_in_pool, next_in_pool);
}

bool store_is_full(const struct store *store)
{
	size_t bytes = store->pool ? 0 : store->record_bytes;
	for (const struct store *each = store->pool ? *store->pool : NULL; each; each = each->next_in_pool)
		bytes += each->record_bytes;
	return bytes > STORE_MAX_RECORD_BYTES;
}

struct short_text host_link_key(uint64_t number, struct timespec modified)
{
	return short_printf("%lu.%ld.%ld", number, modified.tv_sec, modified.tv_nsec);
}
