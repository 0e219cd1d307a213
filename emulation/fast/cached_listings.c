#include "emulation/fast/cached_listings.h"

#include "base/clock.h"
#include "emulation/core/fd/folders.h"
#include "emulation/fast/name_cache.h"
#include "vfs/core/lower.h"

/* More than a tick of the clock that stamps files, and of one that has only seconds. */
#define STAMP_TICK_MS 20
#define COARSE_STAMP_TICK_MS 2100

/* If not, the folder could change again with no change of its time. */
static bool has_been_still(const struct vfs_node *dir)
{
	const struct timespec now = file_time_now(), changed = dir->attr->st_ctim;
	const int64_t age_ms =
		MIN(now.tv_sec - changed.tv_sec, INT_MAX) * 1000 + (now.tv_nsec - changed.tv_nsec) / 1000000;
	return age_ms > (int64_t)(monotonic_ms() - dir->mount->vfs->now_ms) +
				(changed.tv_nsec ? STAMP_TICK_MS : COARSE_STAMP_TICK_MS);
}

bool listing_can_be_cached(struct vfs_node *dir)
{
	return name_cache_entry(dir) &&
	       (!is_uncertain(dir) || (vfs_stat(dir, &(struct stat){0}) == 0 && has_been_still(dir)));
}

static void set_listing(struct vfs_node *dir, const struct buffer *entries)
{
	struct name_cache *names = dir->mount->vfs->cache;
	if (!listing_can_be_cached(dir) || cache_is_full(&names->memory) ||
	    entries->length > MAX_CACHED_LISTING_BYTES)
		return;
	uint32_t place = cache_allocate(&names->memory, sizeof(struct cache_listing) + entries->length);
	struct cache_listing *listing = cache_at(&names->memory, place);
	*listing = (struct cache_listing){entries->length,
					  {dir->attr->st_ctim.tv_sec, dir->attr->st_ctim.tv_nsec}};
	memcpy(listing->entries, entries->data, entries->length);
	off64_t position = 0;
	for (size_t offset = 0; offset < entries->length;) {
		struct dirent64 *entry = (struct dirent64 *)(listing->entries + offset);
		entry->d_off = ++position << POSITION_SHIFT;
		offset += entry->d_reclen;
	}
	struct cache_entry *folder = entry_at(&names->memory, name_cache_entry(dir));
	const bool is_seen = folder->target;
	if (is_seen)
		cache_step(&names->memory);
	folder->flags &= ~ENTRY_FILLED;
	__atomic_store_n(&folder->target, place, __ATOMIC_RELEASE);
	if (is_seen)
		cache_step(&names->memory);
}

static bool read_listing(struct vfs_node *dir, struct buffer *entries)
{
	const struct name_cache *names = dir->mount->vfs->cache;
	uint32_t offset = name_cache_entry(dir),
		 place = offset ? entry_at(&names->memory, offset)->target : 0;
	if (!place)
		return false;
	const struct cache_listing *listing = cache_at(&names->memory, place);
	struct stat st;
	if (is_uncertain(dir) &&
	    (vfs_stat(dir, &st) || !time_equal(st.st_ctim, (struct timespec){listing->changed.seconds,
									     listing->changed.nanoseconds})))
		return false;
	buffer_add(entries, listing->entries, listing->size);
	return true;
}

int listing_from_cache(struct vfs_node *dir, struct vfs_listing *listing)
{
	if (read_listing(dir, &listing->entries))
		return 0;
	int err = vfs_list(dir, listing);
	if (!err)
		set_listing(dir, &listing->entries);
	return err;
}

void cached_listing_note_filled(struct vfs_node *dir, const struct vfs_listing *listing)
{
	const struct name_cache *names = dir->mount->vfs->cache;
	const uint32_t offset = name_cache_entry(dir);
	/* A try for a name that is hidden or not mounted has to trap. */
	if (!offset || vfs_is_mount_root(dir) || dir->leads_to_mount ||
	    (is_uncertain(dir) && !entry_at(&names->memory, offset)->target))
		return;
	if (lower_has_only(dir, listing))
		__atomic_or_fetch(&entry_at(&names->memory, offset)->flags, ENTRY_FILLED, __ATOMIC_RELEASE);
}
