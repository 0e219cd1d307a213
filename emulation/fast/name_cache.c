#include "emulation/fast/name_cache.h"

#include "base/reactor.h"
#include "vfs/core/cache_ops.h"
#include "vfs/core/lower.h"
#include "vfs/store/body.h"
#include "base/clock.h"
#include "emulation/core/fd/folders.h"

#define MAX_CACHED_DEPTH 64
#define LARGEST_ENTRY (MAX_CACHED_LISTING_BYTES + 32)
/* Names that a guest has made to collide are left out. */
#define MAX_CHAIN 64
/* Each change to a file is made in the entries of all its names. */
#define MAX_DESCRIBED_LINKS 16
/* More than a tick of the clock that stamps files, and of one that has only seconds. */
#define STAMP_TICK_MS 20
#define COARSE_STAMP_TICK_MS 2100

_Static_assert(sizeof(struct cache_stat) == sizeof(struct stat), "they are the same thing");

struct name_cache {
	struct vfs *vfs;
	struct cache_header *cache;
	struct approvals *approvals;
	struct vfs_user user;
	uint32_t used;
	uint64_t generation; /* a node's entry counts only if it is of this one */
	struct timer expiry;
};

static struct cache_entry *entry_at(const struct name_cache *names, uint32_t offset)
{
	return (struct cache_entry *)((char *)names->cache + offset);
}

/* Call before and after a change. */
static void step_sequence(const struct name_cache *names)
{
	__atomic_thread_fence(__ATOMIC_RELEASE);
	__atomic_store_n(&names->cache->sequence, names->cache->sequence + 1, __ATOMIC_RELAXED);
	__atomic_thread_fence(__ATOMIC_RELEASE);
}

static void empty_cache(struct name_cache *names)
{
	step_sequence(names);
	memset(names->cache->buckets, 0, sizeof(names->cache->buckets));
	names->cache->root = 0;
	names->cache->generation++;
	step_sequence(names);
	names->used = roundup(sizeof(struct cache_header), 8);
	names->generation++;
	approvals_withdraw_all(names->approvals);
}

static void expire(struct timer *timer)
{
	vfs_expire(CONTAINER_OF(timer, struct name_cache, expiry)->vfs);
}

void name_cache_stop(struct vfs *vfs)
{
	AUTO_FREE struct name_cache *names = TAKE(vfs->cache);
	if (!names)
		return;
	vfs->cache_ops = NULL;
	names->cache->is_off = true;
	empty_cache(names);
	timer_disarm(vfs->reactor, &names->expiry);
}

static void name_cache_empty(struct vfs *vfs)
{
	struct name_cache *names = vfs->cache;
	if (names->used > sizeof(struct cache_header) + 8)
		empty_cache(names);
}

static bool is_full(const struct name_cache *names)
{
	return names->used > CACHE_BYTES - LARGEST_ENTRY;
}

static void name_cache_tidy(struct vfs *vfs)
{
	struct name_cache *names = vfs->cache;
	approvals_collect(names->approvals);
	if (is_full(names) || names->approvals->table.is_full)
		empty_cache(names);
	timer_arm(vfs->reactor, &names->expiry, VFS_CACHE_MS);
}

static uint32_t allocate(struct name_cache *names, size_t size)
{
	uint32_t offset = names->used;
	names->used += roundup(size, 8);
	return offset;
}

/* The place that points to the entry, or to nothing. NULL if there is none, and no room in its chain. */
static uint32_t *find_link(const struct name_cache *names, uint32_t parent, const void *key, size_t length)
{
	uint32_t hash = cache_hash(parent, key, length);
	uint32_t *link = &names->cache->buckets[hash % CACHE_BUCKETS];
	for (int step = 1; *link; step++, link = &entry_at(names, *link)->next) {
		const struct cache_entry *entry = entry_at(names, *link);
		if (entry->hash == hash && entry->parent == parent && entry->key_length == length &&
		    memcmp(entry->key, key, length) == 0)
			break;
		if (step == MAX_CHAIN)
			return NULL;
	}
	return link;
}

static uint32_t new_entry(struct name_cache *names, uint32_t parent, const void *key, size_t length)
{
	uint32_t offset = allocate(names, sizeof(struct cache_entry) + length);
	struct cache_entry *entry = entry_at(names, offset);
	*entry = (struct cache_entry){
		.parent = parent, .hash = cache_hash(parent, key, length), .key_length = length};
	memcpy(entry->key, key, length);
	return offset;
}

/* Other entries may still point to it, so it is also left saying nothing. */
static void remove_entry(const struct name_cache *names, uint32_t *link)
{
	if (!link || !*link)
		return;
	struct cache_entry *entry = entry_at(names, *link);
	approval_withdraw(names->approvals, entry);
	
	step_sequence(names);
	*link = entry->next;
	entry->flags = entry->granted = 0;
	step_sequence(names);
}

static uint32_t entry_of(const struct name_cache *names, const struct vfs_node *node)
{
	bool is_current =
		node->cached.generation == names->generation && entry_at(names, node->cached.entry)->flags;
	return is_current ? node->cached.entry : 0;
}

static bool is_uncertain(const struct vfs_node *node)
{
	return !node->mount->store;
}

static void describe(const struct name_cache *names, struct vfs_node *node, struct cache_entry *entry)
{
	memcpy((char *)names->cache + entry->attributes, node->attr, sizeof(struct stat));
	entry->mount_id = node->mount->id;
	entry->flags = (entry->flags & ENTRY_STORED) | ENTRY_PRESENT | (vfs_is_mount_root(node) ? ENTRY_MOUNT_ROOT : 0) | (is_uncertain(node) ? ENTRY_UNCERTAIN : 0);
	entry->granted = 0;
	if (vfs_is_dir(node))
		entry->target = 0;
	/* A host file with several names can be changed through another, of which we do not know. */
	if (!node->inode && !vfs_is_dir(node) && node->host_links > 1 && !node->mount->read_only)
		return;
	if (node->inode && !vfs_is_dir(node) && node->attr->st_nlink > MAX_DESCRIBED_LINKS)
		return;
	bool may_be_written =
		node->inode && vfs_type(node) == S_IFREG && node->inode->settled_in != names->generation;
	entry->flags |= ENTRY_DESCRIBED | (may_be_written ? 0 : ENTRY_COMPLETE);
	for (int mask = X_OK; mask <= R_OK; mask <<= 1)
		if (!(mask == W_OK && is_uncertain(node)) && vfs_permission(node, &names->user, mask) == 0)
			entry->granted |= mask;
}

static bool can_be_cached(const struct vfs_node *node)
{
	const struct host_tree *host = node->mount->host;
	if (node->detached || !is_uncertain(node))
		return !node->detached && !(host && host->options.uncached);
	return node->mount->ops->host_path && !obstacle_to_approvals(CONTAINER_OF(node->mount->vfs, struct sandbox, vfs));
}

static uint32_t publish(struct name_cache *names, struct vfs_node *node, int depth)
{
	uint32_t offset = entry_of(names, node);
	if (offset || names->approvals->is_collecting || !can_be_cached(node) || depth == MAX_CACHED_DEPTH)
		return offset;
	uint32_t parent = node->parent ? publish(names, node->parent, depth + 1) : 0;
	/* It may have been reached by a descriptor or as a working folder, with no look at the host. */
	struct stat st;
	char text[PATH_MAX];
	if ((node->parent && !parent) || is_full(names) ||
	    ((!node->inode || vfs_is_dir(node)) && vfs_stat(node, &st)) ||
	    (vfs_type(node) == S_IFLNK && vfs_read_link(node, &names->user, text)))
		return 0;
	uint32_t *link =
		parent ? find_link(names, parent, node->name, strlen(node->name)) : &names->cache->root;
	if (!link || *link || (!parent && node != names->vfs->root) ||
	    (!node->inode && !lower_is_fresh(node)))
		return 0;
	offset = new_entry(names, parent, node->name, strlen(node->name));
	struct cache_entry *entry = entry_at(names, offset);
	entry->attributes = allocate(names, sizeof(struct cache_attributes));
	if (vfs_type(node) == S_IFLNK) {
		entry->target = allocate(names, strlen(text) + 1);
		memcpy((char *)names->cache + entry->target, text, strlen(text) + 1);
	}
	describe(names, node, entry);
	approve(names->approvals, node, entry, (void *)((char *)names->cache + entry->attributes));
	__atomic_store_n(link, offset, __ATOMIC_RELEASE);
	node->cached.generation = names->generation;
	return node->cached.entry = offset;
}

/* The user may be told of a name that is hidden or not mounted, so each try for one has to trap. */
static bool is_plain_absence(const struct vfs_node *dir)
{
	const struct vfs *vfs = dir->mount->vfs;
	bool is_edge = vfs_is_mount_root(dir) || dir->leads_to_mount;
	return !current_request.met_hidden &&
	       !(is_edge && (!dir->mount->host || dir->mount == vfs->root->mount));
}

static void name_cache_forget_name(const struct vfs_node *dir, const char *name)
{
	const struct name_cache *names = dir->mount->vfs->cache;
	uint32_t parent = names ? entry_of(names, dir) : 0;
	if (parent)
		remove_entry(names, find_link(names, parent, name, strlen(name)));
}

/* By its own entry too, which open files point to, and which may have outlived that of its folder. */
static void name_cache_forget(const struct vfs_node *node)
{
	const struct name_cache *names = node->mount->vfs->cache;
	uint32_t offset = names ? entry_of(names, node) : 0;
	const struct cache_entry *entry = offset ? entry_at(names, offset) : NULL;
	if (entry && entry->parent)
		remove_entry(names, find_link(names, entry->parent, entry->key, entry->key_length));
	else if (names && node->parent)
		name_cache_forget_name(node->parent, node->name);
}

/* Then the host would never confirm it. */
static bool is_outdated(const struct name_cache *names, const struct vfs_node *node)
{
	const uint32_t offset = is_uncertain(node) ? entry_of(names, node) : 0;
	const struct stat *known = offset ? (void *)((char *)names->cache + entry_at(names, offset)->attributes) : NULL;
	return known && !vfs_is_dir(node) && (known->st_mode != node->attr->st_mode || known->st_nlink != node->attr->st_nlink);
}

static void name_cache_lookup(struct vfs_node *dir, const char *name, struct vfs_node *node)
{
	/* What a stacked VFS looks at is for its own cache. */
	struct name_cache *names = dir->mount->vfs->lookups_for_upper ? NULL : dir->mount->vfs->cache;
	if (names && node && is_outdated(names, node))
		name_cache_forget(node);
	if (names && node)
		publish(names, node, 0);
	uint32_t parent = names && !node && is_plain_absence(dir) ? publish(names, dir, 0) : 0;
	uint32_t *link = parent && !is_full(names) ? find_link(names, parent, name, strlen(name)) : NULL;
	if (!link || *link)
		return;
	uint32_t offset = new_entry(names, parent, name, strlen(name));
	entry_at(names, offset)->flags = ENTRY_ABSENT | (is_uncertain(dir) ? ENTRY_UNCERTAIN : 0);
	if (is_uncertain(dir))
		approve_absent(names->approvals, dir, name, entry_at(names, offset));
	__atomic_store_n(link, offset, __ATOMIC_RELEASE);
}

/* What is below a folder knows its parent by the entry, whose name cannot change. */
static void name_cache_before_move(const struct vfs_node *node)
{
	struct name_cache *names = node->mount->vfs->cache;
	if (names && vfs_is_dir(node) && entry_of(names, node))
		empty_cache(names);
}

static void name_cache_update(struct vfs_node *node)
{
	const struct name_cache *names = node->mount->vfs->cache;
	uint32_t offset = names ? entry_of(names, node) : 0;
	if (!offset)
		return;
	step_sequence(names);
	describe(names, node, entry_at(names, offset));
	step_sequence(names);
	if (!(entry_at(names, offset)->granted & R_OK))
		approval_withdraw(names->approvals, entry_at(names, offset));
}

static void name_cache_update_aliases(const struct vfs_inode *inode)
{
	const struct stat *attr = &inode->record->attr;
	if (!S_ISDIR(attr->st_mode) && attr->st_nlink > MAX_DESCRIBED_LINKS + 1)
		return;
	struct vfs_node *alias;
	DL_FOREACH2(inode->aliases, alias, next_alias)
		name_cache_update(alias);
}

void name_cache_settle(struct vfs_node *node)
{
	const struct name_cache *names = node->mount->vfs->cache;
	struct vfs_inode *inode = node->inode;
	/* A watcher would be told of our open. */
	if (!names || !inode || !inode->record->has_body || names->vfs->watches ||
	    inode->settled_in == names->generation)
		return;
	/* A log that is being written is asked about ever more rarely. */
	inode->looks++;
	if ((inode->looks & (inode->looks - 1)) || !entry_of(names, node))
		return;
	struct vfs_opened opened;
	if (vfs_peek(node, &opened))
		return;
	AUTO_CLOSE int fd = opened.fd;
	struct stat st;
	if (probe_lease(fd, F_RDLCK) || fstat(fd, &st))
		return;
	body_take_attributes(node->mount->store, inode->record, &st);
	inode->settled_in = names->generation;
	inode->looks = 0;
	name_cache_update_aliases(inode);
}

static void name_cache_unsettle(struct vfs_inode *inode)
{
	inode->looks = 0;
	if (!inode->settled_in)
		return;
	inode->settled_in = 0;
	name_cache_update_aliases(inode);
}

uint32_t name_cache_entry(struct vfs_node *node)
{
	struct name_cache *names = node->mount->vfs->cache;
	return names ? publish(names, node, 0) : 0;
}

/* If not, the folder could change again with no change of its time. */
static bool has_been_still(const struct vfs_node *dir)
{
	const struct timespec now = file_time_now(), changed = dir->attr->st_ctim;
	const int64_t age_ms = MIN(now.tv_sec - changed.tv_sec, INT_MAX) * 1000 + (now.tv_nsec - changed.tv_nsec) / 1000000;
	return age_ms > (int64_t)(monotonic_ms() - dir->mount->vfs->now_ms) + (changed.tv_nsec ? STAMP_TICK_MS : COARSE_STAMP_TICK_MS);
}

bool name_cache_takes_listing(struct vfs_node *dir)
{
	return name_cache_entry(dir) && (!is_uncertain(dir) || (vfs_stat(dir, &(struct stat){0}) == 0 && has_been_still(dir)));
}

void name_cache_set_listing(struct vfs_node *dir, const struct buffer *entries)
{
	struct name_cache *names = dir->mount->vfs->cache;
	if (!name_cache_takes_listing(dir) || is_full(names) || entries->length > MAX_CACHED_LISTING_BYTES)
		return;
	uint32_t place = allocate(names, sizeof(struct cache_listing) + entries->length);
	struct cache_listing *listing = (struct cache_listing *)((char *)names->cache + place);
	*listing = (struct cache_listing){entries->length, {dir->attr->st_ctim.tv_sec, dir->attr->st_ctim.tv_nsec}};
	memcpy(listing->entries, entries->data, entries->length);
	off64_t position = 0;
	for (size_t offset = 0; offset < entries->length;) {
		struct dirent64 *entry = (struct dirent64 *)(listing->entries + offset);
		entry->d_off = ++position << POSITION_SHIFT;
		offset += entry->d_reclen;
	}
	__atomic_store_n(&entry_at(names, entry_of(names, dir))->target, place, __ATOMIC_RELEASE);
}

bool name_cache_read_listing(struct vfs_node *dir, struct buffer *entries)
{
	const struct name_cache *names = dir->mount->vfs->cache;
	uint32_t offset = names ? entry_of(names, dir) : 0,
		 place = offset ? entry_at(names, offset)->target : 0;
	if (!place)
		return false;
	const struct cache_listing *listing = (const struct cache_listing *)((char *)names->cache + place);
	struct stat st;
	if (is_uncertain(dir) && (vfs_stat(dir, &st) || !time_equal(st.st_ctim, (struct timespec){listing->changed.seconds, listing->changed.nanoseconds})))
		return false;
	buffer_add(entries, listing->entries, listing->size);
	return true;
}

void name_cache_set(struct vfs *vfs, uint32_t kind, const void *key, size_t length, struct vfs_node *node,
		    unsigned flags)
{
	struct name_cache *names = vfs->cache;
	uint32_t target = names && node ? publish(names, node, 0) : 0;
	uint32_t *link = names ? find_link(names, kind, key, length) : NULL;
	if (!link || (!*link && is_full(names)))
		return;
	uint32_t offset = *link ?: new_entry(names, kind, key, length);
	struct cache_entry *entry = entry_at(names, offset);
	if (*link && entry->target == target && entry->flags == flags)
		return;
	bool is_seen = *link;
	if (is_seen)
		step_sequence(names);
	entry->target = target;
	entry->flags = flags;
	__atomic_store_n(link, offset, __ATOMIC_RELEASE);
	if (is_seen)
		step_sequence(names);
}

void name_cache_unset(struct vfs *vfs, uint32_t kind, const void *key, size_t length)
{
	if (vfs->cache)
		remove_entry(vfs->cache, find_link(vfs->cache, kind, key, length));
}

static const struct cache_ops ops = {
	.tidy = name_cache_tidy,
	.empty = name_cache_empty,
	.lookup = name_cache_lookup,
	.forget_name = name_cache_forget_name,
	.forget = name_cache_forget,
	.before_move = name_cache_before_move,
	.update = name_cache_update_aliases,
	.unsettle = name_cache_unsettle,
};

void name_cache_start(struct vfs *vfs, struct cache_header *memory, struct approvals *approvals, const struct vfs_user *user)
{
	struct name_cache *names = vfs->cache = NEW(struct name_cache);
	*names = (struct name_cache){vfs, memory, approvals, *user, roundup(sizeof(*memory), 8), 1, {.fire = expire}};
	vfs->cache_ops = &ops;
	memory->generation = 1;
	timer_arm(vfs->reactor, &names->expiry, VFS_CACHE_MS);
}
