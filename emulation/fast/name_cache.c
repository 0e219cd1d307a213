#include "emulation/fast/name_cache.h"

#include "vfs/core/cache_ops.h"
#include "vfs/core/lower.h"
#include "vfs/store/body.h"

#define MAX_CACHED_DEPTH 64
/* Each change to a file is made in the entries of all its names. */
#define MAX_DESCRIBED_LINKS 16

_Static_assert(sizeof(struct cache_stat) == sizeof(struct stat), "they are the same thing");

static void empty_cache(struct name_cache *names)
{
	approvals_withdraw_all(names->approvals);
	cache_clear(&names->memory);
	names->generation++;
}

static void expire(struct timer *timer)
{
	vfs_expire(CONTAINER_OF(timer, struct name_cache, expiry)->vfs);
}

void name_cache_stop(struct vfs *vfs)
{
	AUTO_FREE struct name_cache *names = vfs->cache;
	if (!names)
		return;
	names->memory.header->is_off = true;
	empty_cache(names);
	vfs->cache = NULL;
	vfs->cache_ops = NULL;
	timer_disarm(vfs->reactor, &names->expiry);
}

static void name_cache_empty(struct vfs *vfs)
{
	struct name_cache *names = vfs->cache;
	if (!cache_is_empty(&names->memory))
		empty_cache(names);
}

static void name_cache_tidy(struct vfs *vfs)
{
	struct name_cache *names = vfs->cache;
	approvals_collect(names->approvals);
	if (cache_is_full(&names->memory) || names->approvals->table.is_full)
		empty_cache(names);
	timer_arm(vfs->reactor, &names->expiry, VFS_CACHE_MS);
}

/* Other entries may still point to it, so it is also left saying nothing. */
static void remove_entry(const struct name_cache *names, uint32_t offset)
{
	if (!offset)
		return;
	struct cache_entry *entry = entry_at(&names->memory, offset);
	approval_withdraw(names->approvals, entry);
	cache_step(&names->memory);
	entry->flags = ENTRY_GONE;
	entry->granted = 0;
	cache_step(&names->memory);
}

static uint32_t entry_of(const struct name_cache *names, const struct vfs_node *node)
{
	bool is_current = node->cached.generation == names->generation &&
			  !(entry_at(&names->memory, node->cached.entry)->flags & ENTRY_GONE);
	return is_current ? node->cached.entry : 0;
}

static void describe(const struct name_cache *names, struct vfs_node *node, struct cache_entry *entry)
{
	memcpy(attributes_of(&names->memory, entry), node->attr, sizeof(struct stat));
	entry->mount_id = node->mount->id;
	const unsigned kept = ENTRY_STORED | ENTRY_IS_PARENT | (is_uncertain(node) ? 0 : ENTRY_FILLED);
	entry->flags = (entry->flags & kept) | ENTRY_PRESENT |
		       (vfs_is_mount_root(node) ? ENTRY_MOUNT_ROOT : 0) |
		       (is_uncertain(node) ? ENTRY_UNCERTAIN : 0);
	entry->granted = vfs_is_dir(node) && node->fd >= 0 ? IS_PINNED : 0;
	if (vfs_is_dir(node))
		entry->target = 0;
	/* A host file with several names can be changed through another, of which we do not know. */
	if (!node->inode && !vfs_is_dir(node) && node->host_links > 1 && !node->mount->read_only)
		return;
	if (node->inode && !vfs_is_dir(node) && node->attr->st_nlink > MAX_DESCRIBED_LINKS)
		return;
	/* A write would change its mode. */
	if (node->inode && node->inode->record->loses_set_id)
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
	return node->mount->ops->host_path &&
	       !obstacle_to_approvals(CONTAINER_OF(node->mount->vfs, struct sandbox, vfs));
}

static bool is_own_empty_folder(struct vfs_node *node)
{
	return vfs_is_dir(node) && node->inode && !node->inode->record->entries && !lower_shows_in(node) &&
	       !vfs_is_mount_root(node) && !node->leads_to_mount;
}

/* 0 if there is no bucket for it. `text` is that of a link. */
static uint32_t add_entry(struct name_cache *names, struct vfs_node *node, uint32_t parent, const char *text,
			  bool has_node)
{
	const uint32_t offset = cache_new_entry(&names->memory, parent, node->name, strlen(node->name));
	struct cache_entry *entry = entry_at(&names->memory, offset);
	entry->attributes = cache_allocate(&names->memory, sizeof(struct cache_attributes));
	*attributes_of(&names->memory, entry) =
		(struct cache_attributes){.host_device = node->host.device, .host_inode = node->host.inode};
	if (text) {
		entry->target = cache_allocate(&names->memory, strlen(text) + 1);
		memcpy(cache_at(&names->memory, entry->target), text, strlen(text) + 1);
	}
	describe(names, node, entry);
	entry->flags |= is_own_empty_folder(node) ? ENTRY_FILLED : 0;
	approve(names->approvals, node, offset, has_node);
	if (!parent)
		__atomic_store_n(&names->memory.header->root, offset, __ATOMIC_RELEASE);
	if (!parent || cache_add(&names->memory, offset))
		return offset;
	approval_withdraw(names->approvals, entry);
	return 0;
}

static uint32_t publish(struct name_cache *names, struct vfs_node *node, int depth)
{
	uint32_t offset = entry_of(names, node);
	if (offset || names->approvals->is_collecting || !can_be_cached(node) || depth == MAX_CACHED_DEPTH)
		return offset;
	uint32_t parent = node->parent ? publish(names, node->parent, depth + 1) : 0;
	const uint32_t generation = names->generation;
	/* It may have been reached by a descriptor or as a working folder, with no look at the host. */
	struct stat st;
	NOT_ZEROED char text[PATH_MAX];
	const bool is_link = vfs_type(node) == S_IFLNK;
	if ((node->parent && !parent) || cache_is_full(&names->memory) ||
	    ((!node->inode || vfs_is_dir(node)) && vfs_stat(node, &st)) ||
	    (is_link && vfs_read_link(node, &names->user, text)))
		return 0;
	/* What that look has found may have emptied the cache, and the parent's entry with it. */
	if (names->generation != generation)
		return 0;
	const bool is_taken = parent ? cache_find(&names->memory, parent, node->name, strlen(node->name))
				     : names->memory.header->root || node != names->vfs->root;
	if (is_taken || (!node->inode && !lower_is_fresh(node)))
		return 0;
	offset = add_entry(names, node, parent, is_link ? text : NULL, true);
	node->cached.generation = offset ? names->generation : 0;
	return node->cached.entry = offset;
}

static void begin_stand_in(struct vfs_node *dir, const char *name, struct vfs_node *node)
{
	*node = (struct vfs_node){dir->mount, dir, .name = (char *)name, .attr = &node->own_attr, .fd = -1};
}

bool name_cache_glance(struct vfs_node *dir, const char *name)
{
	struct name_cache *names = dir->mount->vfs->cache;
	const uint32_t parent = entry_of(names, dir);
	struct vfs_node node;
	if (!parent || cache_is_full(&names->memory) || !dir->mount->ops->glance || node_child(dir, name))
		return false;
	const uint32_t known = cache_find(&names->memory, parent, name, strlen(name));
	begin_stand_in(dir, name, &node);
	return known ? entry_at(&names->memory, known)->flags & ENTRY_PRESENT
		     : dir->mount->ops->glance(&node) && add_entry(names, &node, parent, NULL, false);
}

static void bind_as_cached(const struct name_cache *names, uint32_t offset, struct vfs_node *node)
{
	const struct cache_attributes *known =
		attributes_of(&names->memory, entry_at(&names->memory, offset));
	memcpy(&node->own_attr, &known->st, sizeof(struct stat));
	lower_bind_plain(node, (struct file_id){known->host_device, known->host_inode});
}

void name_cache_recall(struct vfs_node *dir, uint32_t offset, struct vfs_node *node)
{
	const struct name_cache *names = dir->mount->vfs->cache;
	begin_stand_in(dir, entry_at(&names->memory, offset)->key, node);
	bind_as_cached(names, offset, node);
}

struct vfs_node *name_cache_adopt(struct vfs_node *dir, uint32_t offset, bool may_take_name)
{
	struct name_cache *names = dir->mount->vfs->cache;
	const char *name = entry_at(&names->memory, offset)->key;
	names->is_adopting = true;
	struct vfs_node *node = may_take_name && !dir->removed && !node_child(dir, name)
					? node_add(dir, name)
					: node_new(dir->mount, dir, name);
	names->is_adopting = false;
	bind_as_cached(names, offset, node);
	node->cached.generation = names->generation;
	node->cached.entry = offset;
	return node;
}

static struct vfs_node *name_cache_find_node(struct vfs_node *dir, const char *name)
{
	const struct name_cache *names = dir->mount->vfs->cache;
	const uint32_t parent = entry_of(names, dir),
		       offset = parent ? cache_find(&names->memory, parent, name, strlen(name)) : 0;
	struct cache_entry *entry = entry_at(&names->memory, offset);
	if (!offset || !(entry->flags & ENTRY_PRESENT) ||
	    !S_ISREG(attributes_of(&names->memory, entry)->st.mode))
		return NULL;
	struct vfs_node *node = name_cache_adopt(dir, offset, true);
	approval_take_node(names->approvals, entry->approval, node);
	return node;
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
	struct name_cache *names = dir->mount->vfs->cache;
	const uint32_t parent = names->is_adopting ? 0 : entry_of(names, dir);
	if (!parent)
		return;
	const uint32_t offset = cache_find(&names->memory, parent, name, strlen(name));
	remove_entry(names, offset);
	if (offset || !(entry_at(&names->memory, parent)->flags & ENTRY_FILLED))
		return;
	/* An entry that says nothing keeps just this name from counting as absent. */
	const uint32_t unknown = cache_is_full(&names->memory)
					 ? 0
					 : cache_new_entry(&names->memory, parent, name, strlen(name));
	if (unknown)
		entry_at(&names->memory, unknown)->flags = ENTRY_GONE;
	if (unknown && cache_add(&names->memory, unknown))
		return;
	cache_step(&names->memory);
	entry_at(&names->memory, parent)->flags &= ~ENTRY_FILLED;
	cache_step(&names->memory);
}

/* By its own entry too, which open files point to, and which may have outlived that of its folder. */
static void name_cache_forget(const struct vfs_node *node)
{
	struct name_cache *names = node->mount->vfs->cache;
	const uint32_t offset = entry_of(names, node);
	/* What is below a folder knows its parent by the entry, whose name cannot change. */
	if (offset && (entry_at(&names->memory, offset)->flags & ENTRY_IS_PARENT) && !node->removed)
		empty_cache(names);
	else if (offset && node->parent)
		remove_entry(names, offset);
	else if (node->parent)
		name_cache_forget_name(node->parent, node->name);
}

/* Then the host would never confirm it. */
static bool is_outdated(const struct name_cache *names, const struct vfs_node *node)
{
	const uint32_t offset = is_uncertain(node) ? entry_of(names, node) : 0;
	const struct stat *known =
		offset ? (void *)attributes_of(&names->memory, entry_at(&names->memory, offset)) : NULL;
	return known && !vfs_is_dir(node) &&
	       (known->st_mode != node->attr->st_mode || known->st_nlink != node->attr->st_nlink);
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
	if (!parent || cache_is_full(&names->memory) ||
	    cache_find(&names->memory, parent, name, strlen(name)))
		return;
	const uint32_t offset = cache_new_entry(&names->memory, parent, name, strlen(name));
	entry_at(&names->memory, offset)->flags = ENTRY_ABSENT | (is_uncertain(dir) ? ENTRY_UNCERTAIN : 0);
	if (is_uncertain(dir))
		approve_absent(names->approvals, dir, name, entry_at(&names->memory, offset));
	cache_add(&names->memory, offset);
}

static void name_cache_update(struct vfs_node *node)
{
	const struct name_cache *names = node->mount->vfs->cache;
	uint32_t offset = names ? entry_of(names, node) : 0;
	if (!offset)
		return;
	cache_step(&names->memory);
	describe(names, node, entry_at(&names->memory, offset));
	cache_step(&names->memory);
	if (!(entry_at(&names->memory, offset)->granted & R_OK))
		approval_withdraw(names->approvals, entry_at(&names->memory, offset));
}

static void name_cache_pin(struct vfs_node *dir, bool is_pinned)
{
	const struct name_cache *names = dir->mount->vfs->cache;
	const uint32_t offset = is_uncertain(dir) ? entry_of(names, dir) : 0;
	if (!offset)
		return;
	uint8_t *granted = &entry_at(&names->memory, offset)->granted;
	__atomic_store_n(granted, (*granted & ~IS_PINNED) | (is_pinned ? IS_PINNED : 0), __ATOMIC_SEQ_CST);
	if (!is_pinned)
		approvals_collect(names->approvals);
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

void name_cache_set(struct vfs *vfs, uint32_t kind, const void *key, size_t length, struct vfs_node *node,
		    unsigned flags)
{
	struct name_cache *names = vfs->cache;
	if (!names)
		return;
	const uint32_t target = node ? publish(names, node, 0) : 0,
		       known = cache_find(&names->memory, kind, key, length);
	if (known ? entry_at(&names->memory, known)->target == target &&
			    entry_at(&names->memory, known)->flags == flags
		  : cache_is_full(&names->memory))
		return;
	const uint32_t offset = known ?: cache_new_entry(&names->memory, kind, key, length);
	if (known)
		cache_step(&names->memory);
	entry_at(&names->memory, offset)->target = target;
	entry_at(&names->memory, offset)->flags = flags;
	if (known)
		cache_step(&names->memory);
	else
		cache_add(&names->memory, offset);
}

void name_cache_unset(struct vfs *vfs, uint32_t kind, const void *key, size_t length)
{
	const struct name_cache *names = vfs->cache;
	if (names)
		remove_entry(names, cache_find(&names->memory, kind, key, length));
}

static const struct cache_ops ops = {
	.tidy = name_cache_tidy,
	.empty = name_cache_empty,
	.find_node = name_cache_find_node,
	.lookup = name_cache_lookup,
	.forget_name = name_cache_forget_name,
	.forget = name_cache_forget,
	.pin = name_cache_pin,
	.update_node = name_cache_update,
	.update = name_cache_update_aliases,
	.unsettle = name_cache_unsettle,
};

void name_cache_start(struct vfs *vfs, struct cache_header *memory, struct approvals *approvals,
		      const struct vfs_user *user)
{
	struct name_cache *names = vfs->cache = NEW(struct name_cache);
	*names = (struct name_cache){vfs, {.header = memory}, approvals, *user, 1, .expiry.fire = expire};
	approvals->memory = &names->memory;
	vfs->cache_ops = &ops;
	cache_clear(&names->memory);
	timer_arm(vfs->reactor, &names->expiry, VFS_CACHE_MS);
}
