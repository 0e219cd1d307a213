#include "emulation/fast/name_cache.h"

#include "base/reactor.h"
#include "vfs/core/cache_ops.h"
#include "vfs/core/lower.h"
#include "vfs/store/body.h"

#define MAX_MIRRORED_DEPTH 64
#define LARGEST_ENTRY (MAX_CACHED_LISTING_BYTES + 32)
/* Names that a guest has made to collide are left out. */
#define MAX_CHAIN 64
/* Each change to a file is made in the entries of all its names. */
#define MAX_DESCRIBED_LINKS 16

_Static_assert(sizeof(struct cache_stat) == sizeof(struct stat), "they are the same thing");

struct mirror {
	struct vfs *vfs;
	struct cache_header *cache;
	struct vfs_user user;
	uint32_t used;
	uint64_t generation; /* a node's entry counts only if it is of this one */
	struct timer expiry;
};

static struct cache_entry *entry_at(const struct mirror *mirror, uint32_t offset)
{
	return (struct cache_entry *)((char *)mirror->cache + offset);
}

/* Call before and after a change. */
static void step_sequence(const struct mirror *mirror)
{
	__atomic_thread_fence(__ATOMIC_RELEASE);
	__atomic_store_n(&mirror->cache->sequence, mirror->cache->sequence + 1, __ATOMIC_RELAXED);
	__atomic_thread_fence(__ATOMIC_RELEASE);
}

static void empty_cache(struct mirror *mirror)
{
	step_sequence(mirror);
	memset(mirror->cache->buckets, 0, sizeof(mirror->cache->buckets));
	mirror->cache->root = 0;
	mirror->cache->generation++;
	step_sequence(mirror);
	mirror->used = roundup(sizeof(struct cache_header), 8);
	mirror->generation++;
}

static void expire(struct timer *timer)
{
	vfs_expire(CONTAINER_OF(timer, struct mirror, expiry)->vfs);
}

void mirror_stop(struct vfs *vfs)
{
	AUTO_FREE struct mirror *mirror = TAKE(vfs->cache);
	if (!mirror)
		return;
	vfs->cache_ops = NULL;
	mirror->cache->is_off = true;
	empty_cache(mirror);
	timer_disarm(vfs->reactor, &mirror->expiry);
}

static void mirror_empty(struct vfs *vfs)
{
	struct mirror *mirror = vfs->cache;
	if (mirror->used > sizeof(struct cache_header) + 8)
		empty_cache(mirror);
}

static bool is_full(const struct mirror *mirror)
{
	return mirror->used > CACHE_BYTES - LARGEST_ENTRY;
}

static void mirror_tidy(struct vfs *vfs)
{
	struct mirror *mirror = vfs->cache;
	if (is_full(mirror))
		empty_cache(mirror);
	timer_arm(vfs->reactor, &mirror->expiry, VFS_CACHE_MS);
}

static uint32_t allocate(struct mirror *mirror, size_t size)
{
	uint32_t offset = mirror->used;
	mirror->used += roundup(size, 8);
	return offset;
}

/* The place that points to the entry, or to nothing. NULL if there is none, and no room in its chain. */
static uint32_t *find_link(const struct mirror *mirror, uint32_t parent, const void *key, size_t length)
{
	uint32_t hash = cache_hash(parent, key, length);
	uint32_t *link = &mirror->cache->buckets[hash % CACHE_BUCKETS];
	for (int step = 1; *link; step++, link = &entry_at(mirror, *link)->next) {
		const struct cache_entry *entry = entry_at(mirror, *link);
		if (entry->hash == hash && entry->parent == parent && entry->key_length == length &&
		    memcmp(entry->key, key, length) == 0)
			break;
		if (step == MAX_CHAIN)
			return NULL;
	}
	return link;
}

static uint32_t new_entry(struct mirror *mirror, uint32_t parent, const void *key, size_t length)
{
	uint32_t offset = allocate(mirror, sizeof(struct cache_entry) + length);
	struct cache_entry *entry = entry_at(mirror, offset);
	*entry = (struct cache_entry){
		.parent = parent, .hash = cache_hash(parent, key, length), .key_length = length};
	memcpy(entry->key, key, length);
	return offset;
}

/* Other entries may still point to it, so it is also left saying nothing. */
static void remove_entry(const struct mirror *mirror, uint32_t *link)
{
	if (!link || !*link)
		return;
	struct cache_entry *entry = entry_at(mirror, *link);
	step_sequence(mirror);
	*link = entry->next;
	entry->flags = entry->granted = 0;
	step_sequence(mirror);
}

static uint32_t entry_of(const struct mirror *mirror, const struct vfs_node *node)
{
	bool is_current =
		node->cached.generation == mirror->generation && entry_at(mirror, node->cached.entry)->flags;
	return is_current ? node->cached.entry : 0;
}

static void describe(const struct mirror *mirror, struct vfs_node *node, struct cache_entry *entry)
{
	memcpy((char *)mirror->cache + entry->attributes, node->attr, sizeof(struct stat));
	entry->mount_id = node->mount->id;
	entry->flags = ENTRY_PRESENT | (vfs_is_mount_root(node) ? ENTRY_MOUNT_ROOT : 0);
	entry->granted = 0;
	if (vfs_is_dir(node))
		entry->target = 0;
	/* A host file with several names can be changed through another, of which we do not know. */
	if (!node->inode && !vfs_is_dir(node) && node->host_links > 1 && !node->mount->read_only)
		return;
	if (node->inode && !vfs_is_dir(node) && node->attr->st_nlink > MAX_DESCRIBED_LINKS)
		return;
	bool may_be_written =
		node->inode && vfs_type(node) == S_IFREG && node->inode->settled_in != mirror->generation;
	entry->flags |= ENTRY_DESCRIBED | (may_be_written ? 0 : ENTRY_COMPLETE);
	for (int mask = X_OK; mask <= R_OK; mask <<= 1)
		if (vfs_access(node, &mirror->user, mask) == 0)
			entry->granted |= mask;
}

static bool can_be_mirrored(const struct vfs_node *node)
{
	const struct host_tree *host = node->mount->host;
	return node->mount->store && !node->detached && !(host && host->options.uncached);
}

static uint32_t publish(struct mirror *mirror, struct vfs_node *node, int depth)
{
	uint32_t offset = entry_of(mirror, node);
	if (offset || !can_be_mirrored(node) || depth == MAX_MIRRORED_DEPTH)
		return offset;
	uint32_t parent = node->parent ? publish(mirror, node->parent, depth + 1) : 0;
	/* It may have been reached by a descriptor or as a working folder, with no look at the host. */
	struct stat st;
	char text[PATH_MAX];
	if ((node->parent && !parent) || is_full(mirror) ||
	    ((!node->inode || vfs_is_dir(node)) && vfs_stat(node, &st)) ||
	    (vfs_type(node) == S_IFLNK && vfs_read_link(node, &mirror->user, text)))
		return 0;
	uint32_t *link =
		parent ? find_link(mirror, parent, node->name, strlen(node->name)) : &mirror->cache->root;
	if (!link || *link || (!parent && node != mirror->vfs->root) ||
	    (!node->inode && !lower_is_fresh(node)))
		return 0;
	offset = new_entry(mirror, parent, node->name, strlen(node->name));
	struct cache_entry *entry = entry_at(mirror, offset);
	entry->attributes = allocate(mirror, sizeof(struct cache_stat));
	if (vfs_type(node) == S_IFLNK) {
		entry->target = allocate(mirror, strlen(text) + 1);
		memcpy((char *)mirror->cache + entry->target, text, strlen(text) + 1);
	}
	describe(mirror, node, entry);
	__atomic_store_n(link, offset, __ATOMIC_RELEASE);
	node->cached.generation = mirror->generation;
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

static void mirror_lookup(struct vfs_node *dir, const char *name, struct vfs_node *node)
{
	/* What a stacked VFS looks at is for its own cache. */
	struct mirror *mirror = dir->mount->vfs->lookups_for_upper ? NULL : dir->mount->vfs->cache;
	if (mirror && node)
		publish(mirror, node, 0);
	uint32_t parent = mirror && !node && is_plain_absence(dir) ? publish(mirror, dir, 0) : 0;
	uint32_t *link = parent && !is_full(mirror) ? find_link(mirror, parent, name, strlen(name)) : NULL;
	if (!link || *link)
		return;
	uint32_t offset = new_entry(mirror, parent, name, strlen(name));
	entry_at(mirror, offset)->flags = ENTRY_ABSENT;
	__atomic_store_n(link, offset, __ATOMIC_RELEASE);
}

static void mirror_forget_name(const struct vfs_node *dir, const char *name)
{
	const struct mirror *mirror = dir->mount->vfs->cache;
	uint32_t parent = mirror ? entry_of(mirror, dir) : 0;
	if (parent)
		remove_entry(mirror, find_link(mirror, parent, name, strlen(name)));
}

/* By its own entry too, which open files point to, and which may have outlived that of its folder. */
static void mirror_forget(const struct vfs_node *node)
{
	const struct mirror *mirror = node->mount->vfs->cache;
	uint32_t offset = mirror ? entry_of(mirror, node) : 0;
	const struct cache_entry *entry = offset ? entry_at(mirror, offset) : NULL;
	if (entry && entry->parent)
		remove_entry(mirror, find_link(mirror, entry->parent, entry->key, entry->key_length));
	else if (mirror && node->parent)
		mirror_forget_name(node->parent, node->name);
}

/* What is below a folder knows its parent by the entry, whose name cannot change. */
static void mirror_before_move(const struct vfs_node *node)
{
	struct mirror *mirror = node->mount->vfs->cache;
	if (mirror && vfs_is_dir(node) && entry_of(mirror, node))
		empty_cache(mirror);
}

static void mirror_update(struct vfs_node *node)
{
	const struct mirror *mirror = node->mount->vfs->cache;
	uint32_t offset = mirror ? entry_of(mirror, node) : 0;
	if (!offset)
		return;
	step_sequence(mirror);
	describe(mirror, node, entry_at(mirror, offset));
	step_sequence(mirror);
}

static void mirror_update_aliases(const struct vfs_inode *inode)
{
	const struct stat *attr = &inode->record->attr;
	if (!S_ISDIR(attr->st_mode) && attr->st_nlink > MAX_DESCRIBED_LINKS + 1)
		return;
	struct vfs_node *alias;
	DL_FOREACH2(inode->aliases, alias, next_alias)
		mirror_update(alias);
}

void mirror_settle(struct vfs_node *node)
{
	const struct mirror *mirror = node->mount->vfs->cache;
	struct vfs_inode *inode = node->inode;
	/* A watcher would be told of our open. */
	if (!mirror || !inode || !inode->record->has_body || mirror->vfs->watches ||
	    inode->settled_in == mirror->generation)
		return;
	/* A log that is being written is asked about ever more rarely. */
	inode->looks++;
	if ((inode->looks & (inode->looks - 1)) || !entry_of(mirror, node))
		return;
	struct vfs_opened opened;
	if (vfs_peek(node, &opened))
		return;
	AUTO_CLOSE int fd = opened.fd;
	struct stat st;
	if (probe_lease(fd, F_RDLCK) || fstat(fd, &st))
		return;
	body_take_attributes(node->mount->store, inode->record, &st);
	inode->settled_in = mirror->generation;
	inode->looks = 0;
	mirror_update_aliases(inode);
}

static void mirror_unsettle(struct vfs_inode *inode)
{
	inode->looks = 0;
	if (!inode->settled_in)
		return;
	inode->settled_in = 0;
	mirror_update_aliases(inode);
}

uint32_t mirror_entry(struct vfs_node *node)
{
	struct mirror *mirror = node->mount->vfs->cache;
	return mirror ? publish(mirror, node, 0) : 0;
}

void mirror_set_listing(struct vfs_node *dir, const struct buffer *entries)
{
	struct mirror *mirror = dir->mount->vfs->cache;
	uint32_t offset = mirror_entry(dir);
	if (!offset || is_full(mirror) || entries->length > MAX_CACHED_LISTING_BYTES)
		return;
	uint32_t place = allocate(mirror, sizeof(struct cache_listing) + entries->length);
	struct cache_listing *listing = (struct cache_listing *)((char *)mirror->cache + place);
	listing->size = entries->length;
	memcpy(listing->entries, entries->data, entries->length);
	__atomic_store_n(&entry_at(mirror, offset)->target, place, __ATOMIC_RELEASE);
}

bool mirror_read_listing(const struct vfs_node *dir, struct buffer *entries)
{
	const struct mirror *mirror = dir->mount->vfs->cache;
	uint32_t offset = mirror ? entry_of(mirror, dir) : 0,
		 place = offset ? entry_at(mirror, offset)->target : 0;
	if (!place)
		return false;
	const struct cache_listing *listing = (const struct cache_listing *)((char *)mirror->cache + place);
	buffer_add(entries, listing->entries, listing->size);
	return true;
}

void mirror_set(struct vfs *vfs, uint32_t kind, const void *key, size_t length, struct vfs_node *node,
		unsigned flags)
{
	struct mirror *mirror = vfs->cache;
	uint32_t target = mirror && node ? publish(mirror, node, 0) : 0;
	uint32_t *link = mirror ? find_link(mirror, kind, key, length) : NULL;
	if (!link || (!*link && is_full(mirror)))
		return;
	uint32_t offset = *link ?: new_entry(mirror, kind, key, length);
	struct cache_entry *entry = entry_at(mirror, offset);
	if (*link && entry->target == target && entry->flags == flags)
		return;
	bool is_seen = *link;
	if (is_seen)
		step_sequence(mirror);
	entry->target = target;
	entry->flags = flags;
	__atomic_store_n(link, offset, __ATOMIC_RELEASE);
	if (is_seen)
		step_sequence(mirror);
}

void mirror_unset(struct vfs *vfs, uint32_t kind, const void *key, size_t length)
{
	if (vfs->cache)
		remove_entry(vfs->cache, find_link(vfs->cache, kind, key, length));
}

static const struct cache_ops ops = {
	.tidy = mirror_tidy,
	.empty = mirror_empty,
	.lookup = mirror_lookup,
	.forget_name = mirror_forget_name,
	.forget = mirror_forget,
	.before_move = mirror_before_move,
	.update = mirror_update_aliases,
	.unsettle = mirror_unsettle,
};

void mirror_start(struct vfs *vfs, struct cache_header *memory, const struct vfs_user *user)
{
	struct mirror *mirror = vfs->cache = NEW(struct mirror);
	*mirror = (struct mirror){vfs, memory, *user, roundup(sizeof(*memory), 8), 1, {.fire = expire}};
	vfs->cache_ops = &ops;
	memory->generation = 1;
	timer_arm(vfs->reactor, &mirror->expiry, VFS_CACHE_MS);
}
