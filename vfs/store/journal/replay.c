/* Putting records into the tree, when a store is opened and when it is restored. */
#include <linux/limits.h>

#include "base/clock.h"
#include "vfs/store/birth.h"
#include "vfs/store/body.h"
#include "vfs/store/commit.h"
#include "vfs/store/journal/record.h"
#include "vfs/store/relocations.h"
#include "vfs/store/tree.h"

struct replay {
	struct store *store;
	bool removes;
};

/* NULL if there is a NUL in it. */
static char *text_of(ProtobufCBinaryData bytes)
{
	if (bytes.len && memchr(bytes.data, 0, bytes.len))
		return NULL;
	return xstrndup(bytes.len ? (const char *)bytes.data : "", bytes.len);
}

static bool is_path(const char *path)
{
	return path && (!*path || *path == '/');
}

static bool is_id(uint64_t id)
{
	return id && !(id >> STORE_ID_BITS);
}

/* Its own record may be still to come. */
static struct inode *inode_of(struct store *store, uint64_t id)
{
	struct inode *inode = id ? inode_find(store, id) ?: inode_new(store, id) : NULL;
	if (inode)
		inode_changed(store, inode);
	return inode;
}

static struct timespec time_of(int64_t seconds, uint32_t nanoseconds)
{
	return (struct timespec){seconds, nanoseconds % NS_PER_SECOND};
}

static bool put_layer(struct store *store, uint64_t id, const Trapbox__Store__Layer *value)
{
	AUTO_FREE char *guest_path = text_of(value->guest_path), *host_path = text_of(value->host_path);
	const struct layer *each;
	size_t count;
	LL_COUNT(store->layers, each, count);
	if (value->role > LAYER_IMAGE || !guest_path || !is_path(host_path) || count > 2 * STORE_MAX_LAYERS)
		return false;
	relocations_follow(store, id, &guest_path, &host_path);
	layer_set(store, inode_of(store, id),
		  &(struct layer_spec){value->role, guest_path, host_path, value->flags, value->owners,
				       value->uid, value->gid});
	return true;
}

/* Whoever has it open keeps it, as after a rename over it. */
static void end_file(struct store *store, struct inode *inode)
{
	if (inode->user && inode->has_body)
		store->feed->losing_body(inode);
	if (inode->user)
		store->feed->split_off(inode_split_off(store, inode));
	body_forget_writer(store, inode);
	inode->has_body = false;
	inode->attr = (struct stat){0};
	free(TAKE(inode->origin));
	free(TAKE(inode->link_target));
}

static bool is_file_type(mode_t mode)
{
	return S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode) || S_ISSOCK(mode) ||
	       S_ISCHR(mode) || S_ISBLK(mode);
}

static bool put_inode(struct store *store, uint64_t id, const Trapbox__Store__Inode *value)
{
	AUTO_FREE char *origin = value->has_origin ? text_of(value->origin) : NULL;
	AUTO_FREE char *target = S_ISLNK(value->mode) ? text_of(value->link_target) : NULL;
	if (!is_file_type(value->mode) || value->epoch > store->epoch.number ||
	    (value->has_origin && !is_path(origin)) ||
	    (S_ISLNK(value->mode) && (!target || strlen(target) >= PATH_MAX)))
		return false;
	struct inode *inode = inode_of(store, id);
	const bool has_ended = inode->user && !inode->is_recorded;
	if (((inode->attr.st_mode ^ value->mode) & S_IFMT) || inode->is_transient || has_ended ||
	    (S_ISREG(value->mode) && (inode->epoch != value->epoch || !inode->has_body)))
		end_file(store, inode);
	inode->attr = (struct stat){
		.st_dev = inode->attr.st_dev,
		.st_ino = value->number,
		.st_mode = value->mode,
		.st_nlink = value->links,
		.st_uid = value->uid,
		.st_gid = value->gid,
		.st_rdev = value->device,
		.st_size = (off_t)value->size,
		.st_blksize = 4096,
		.st_atim = time_of(value->atime, value->atime_ns),
		.st_mtim = time_of(value->mtime, value->mtime_ns),
		.st_ctim = time_of(value->ctime, value->ctime_ns),
	};
	set_birth(&inode->attr, time_of(value->btime, value->btime_ns));
	inode->loses_set_id = value->loses_set_id;
	free(inode->origin);
	inode->origin = TAKE(origin);
	free(inode->link_target);
	inode->link_target = TAKE(target);
	inode->is_opaque = value->is_opaque;
	inode->is_spare = value->is_spare;
	inode->has_checksum = value->has_checksum;
	inode->checksum = value->checksum;
	inode->epoch = value->epoch;
	inode->has_body = S_ISREG(value->mode);
	inode->is_transient = inode->is_linkable = inode->is_on_host = false;
	inode->is_busy = true;
	inode_changed(store, inode);
	return true;
}

static bool is_plain_name(const char *name)
{
	return *name && !strchr(name, '/') && !is_dot_or_dot_dot(name) && strlen(name) <= NAME_MAX;
}

static bool put_in_layer(struct store *store, struct layer *layer, const Record *record, const char *name)
{
	if (record->kind == RECORD_KIND(LINK)) {
		const Trapbox__Store__Link *value = record->link;
		if (record->value_case != RECORD_VALUE(LINK) || value->inode >> STORE_ID_BITS)
			return false;
		host_link_set(store, layer,
			      &(struct host_link){.key = short_printf("%s", name),
						  .names_removed = value->names_removed,
						  .host_links = value->host_links,
						  .inode = inode_of(store, value->inode)});
		return true;
	}
	if (!is_path(name))
		return false;
	if (record->kind == RECORD_KIND(MOVE)) {
		AUTO_FREE char *to =
			record->value_case == RECORD_VALUE(MOVE) ? text_of(record->move->to) : NULL;
		if (is_path(to))
			move_set(store, layer, name, to, record->move->number);
		return is_path(to);
	}
	const Trapbox__Store__Base *value = record->version;
	if (record->value_case != RECORD_VALUE(VERSION) || value->copy >> STORE_ID_BITS)
		return false;
	base_set(store, layer, name,
		 (struct version){value->number, value->size, value->links, value->mode,
				  time_of(value->mtime, value->mtime_ns),
				  time_of(value->ctime, value->ctime_ns), value->checksum},
		 inode_of(store, value->copy));
	return true;
}

static bool put(struct store *store, const Record *record, const char *name)
{
	switch (record->kind) {
	case RECORD_KIND(LAYER):
		return record->value_case == RECORD_VALUE(LAYER) &&
		       put_layer(store, record->id, record->layer);
	case RECORD_KIND(INODE):
		return record->value_case == RECORD_VALUE(INODE) &&
		       put_inode(store, record->id, record->inode);
	case RECORD_KIND(XATTR):
		if (record->value_case != RECORD_VALUE(XATTR) ||
		    !(starts_with(name, "user.") || is_name_of_acl(name)) || strlen(name) > XATTR_NAME_MAX ||
		    record->xattr.len > XATTR_SIZE_MAX)
			return false;
		xattr_set(store, inode_of(store, record->id), name,
			  &(struct buffer){(char *)record->xattr.data, record->xattr.len, 0});
		return true;
	case RECORD_KIND(DENTRY):
		if (record->value_case != RECORD_VALUE(DENTRY) || !is_plain_name(name) ||
		    record->dentry >> STORE_ID_BITS)
			return false;
		dentry_set(store, inode_of(store, record->id), name, inode_of(store, record->dentry));
		return true;
	case RECORD_KIND(LINK):
	case RECORD_KIND(BASE):
	case RECORD_KIND(MOVE): {
		const struct inode *top = inode_find(store, record->id);
		return top && top->layer && put_in_layer(store, top->layer, record, name);
	}
	default:
		return false;
	}
}

static void remove_from_layer(struct store *store, struct layer *layer, const Record *record,
			      const char *name)
{
	struct host_link *link = record->kind == RECORD_KIND(LINK) ? host_link_find(layer, name) : NULL;
	struct move *move = NULL;
	if (record->kind == RECORD_KIND(MOVE))
		HASH_FIND_STR(layer->moves, name, move);
	if (link)
		host_link_drop(store, layer, link);
	else if (move)
		move_drop(store, layer, move);
	else if (record->kind == RECORD_KIND(BASE))
		base_drop(store, layer, base_find(layer, name));
	else if (record->kind == RECORD_KIND(LAYER))
		layer_drop(store, layer);
}

static void remove_key(struct store *store, const Record *record, const char *name)
{
	struct inode *inode = inode_find(store, record->id);
	if (!inode)
		return;
	if (record->kind == RECORD_KIND(INODE) && !inode->is_transient) {
		end_file(store, inode);
		inode_changed(store, inode);
	} else if (record->kind == RECORD_KIND(XATTR)) {
		/* A file that is ending keeps them for whoever has it open. */
		if (inode->references || !inode->user)
			xattr_set(store, inode, name, NULL);
	} else if (record->kind == RECORD_KIND(DENTRY) && dentry_find(inode, name)) {
		dentry_drop(store, dentry_find(inode, name));
	} else if (inode->layer) {
		remove_from_layer(store, inode->layer, record, name);
	}
}

static bool use_record(const Record *record, void *context)
{
	const struct replay *replay = context;
	struct store *store = replay->store;
	AUTO_FREE char *name = text_of(record->name);
	if (!name || record->id >> STORE_ID_BITS || record->kind > RECORD_KIND(END))
		return false;
	store->last_id = MAX(store->last_id, record->id);
	if (record->kind == RECORD_KIND(END))
		return true;
	/* A guest has written it, and can fit many more records into one than trapbox would. */
	if (!is_id(record->id) || (store->is_foreign && store_is_full(store)))
		return false;
	if (!replay->removes && record->value_case != RECORD_VALUE(_NOT_SET))
		return put(store, record, name);
	remove_key(store, record, name);
	return true;
}

void replay_begin(struct store *store)
{
	store->is_replaying = true;
}

bool replay_record(struct store *store, struct slice bytes, bool removes)
{
	return record_decode(bytes, use_record, &(struct replay){store, removes});
}

static bool is_sound(const struct inode *inode)
{
	if (!inode->references)
		return true;
	if (!inode->attr.st_mode || (inode->entries && !inode_is_folder(inode)))
		return false;
	if (!inode->layer)
		return !inode_is_folder(inode) || (inode->references == 1 && inode->name);
	const char *lower = inode_lower_path(inode);
	return inode->references == 1 &&
	       (*inode->layer->spec.host_path ? lower && !*lower : inode_is_folder(inode));
}

static bool can_hold_contents(const struct inode *inode)
{
	return !inode || (inode->attr.st_mode && !inode_is_folder(inode) && !inode->layer);
}

/* Returns whether only a link or a base was at fault, which older journals leave behind a removed file. */
static bool cut_off_unsound(struct store *store)
{
	bool is_harmless = true;
	FOR_EACH_LAYER(layer, store) {
		for (struct base *base = layer->bases; base; base = base->hh.next)
			if (!can_hold_contents(base->copy))
				base_set(store, layer, base->path, base->version, NULL);
		for (struct host_link *link = layer->links; link; link = link->hh.next)
			if (!can_hold_contents(link->inode))
				host_link_set(store, layer,
					      &(struct host_link){link->key, link->names_removed,
								  link->host_links, .inode = NULL});
	}
	for (struct inode *folder = store->inodes; folder; folder = folder->hh.next) {
		struct dentry *dentry, *next;
		HASH_ITER(hh, folder->entries, dentry, next) {
			const struct inode *inode = dentry->inode;
			if (inode_is_folder(folder) &&
			    (can_hold_contents(inode) ||
			     (inode_is_folder(inode) && !inode->layer && inode->name == dentry)))
				continue;
			dentry_drop(store, dentry);
			is_harmless = false;
		}
	}
	struct layer *layer, *next;
	LL_FOREACH_SAFE(store->layers, layer, next)
		if (!is_sound(layer->top)) {
			layer_drop(store, layer);
			is_harmless = false;
		}
	return is_harmless;
}

bool replay_end(struct store *store)
{
	AUTO_FREE uint64_t *suspects = NULL;
	size_t count = 0;
	for (const struct inode *inode = store->changed; inode; inode = inode->next_changed)
		if (!is_sound(inode))
			APPEND(suspects, count) = inode->id;
	/* What only an ended folder refers to does not matter. */
	store_commit(store);
	bool is_good = true;
	while (is_good && count--) {
		const struct inode *inode = inode_find(store, suspects[count]);
		is_good = !inode || is_sound(inode);
	}
	is_good = is_good || cut_off_unsound(store);
	store_commit(store);
	store->is_replaying = false;
	return is_good;
}
