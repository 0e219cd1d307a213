/* Layers, and what each remembers of the host: bases, files with several names, and moves. */
#include "base/clock.h"
#include "base/sort.h"
#include "vfs/store/journal/record.h"
#include "vfs/store/tree.h"

/* An image is the same wherever the state directory has been moved. */
static const char *lasting_path(const struct layer_spec *spec)
{
	const char *path = spec->host_path, *last = strrchr(path, '/');
	return (last && layer_is_of_cached_image(spec) ? memrchr(path, '/', last - path) : NULL) ?: path;
}

bool layer_is_of_same_mount(const struct layer_spec *a, const struct layer_spec *b)
{
	return streq(a->guest_path, b->guest_path) && streq(lasting_path(a), lasting_path(b)) &&
	       !((a->flags ^ b->flags) & LAYER_TEMPORARY);
}

static size_t layer_charge(const struct layer *layer)
{
	return sizeof(*layer) + strlen(layer->spec.guest_path) + strlen(layer->spec.host_path);
}

static void forget_spec(struct store *store, struct layer *layer)
{
	store->record_bytes -= layer_charge(layer);
	free(layer->spec.guest_path);
	free(layer->spec.host_path);
}

struct layer *layer_set(struct store *store, struct inode *top, const struct layer_spec *spec)
{
	struct layer *layer = top->layer;
	if (layer && layer_is_of_same_mount(&layer->spec, spec) &&
	    streq(layer->spec.host_path, spec->host_path) && layer->spec.role == spec->role &&
	    layer->spec.flags == spec->flags && layer->spec.owners == spec->owners &&
	    layer->spec.uid == spec->uid && layer->spec.gid == spec->gid)
		return layer;
	struct layer_spec own = *spec;
	own.guest_path = xstrdup(spec->guest_path);
	own.host_path = xstrdup(spec->host_path);
	if (layer) {
		forget_spec(store, layer);
	} else {
		layer = top->layer = NEW(struct layer);
		inode_refer(store, &layer->top, top);
		LL_APPEND(store->layers, layer);
	}
	layer->spec = own;
	store->record_bytes += layer_charge(layer);
	record_layer(store, layer, true);
	return layer;
}

static void forget_host(struct store *store, struct layer *layer)
{
	while (layer->bases)
		base_drop(store, layer, layer->bases);
	while (layer->links)
		host_link_drop(store, layer, layer->links);
	while (layer->moves)
		move_drop(store, layer, layer->moves);
}

void layer_drop(struct store *store, struct layer *layer)
{
	forget_host(store, layer);
	record_layer(store, layer, false);
	layer->top->layer = NULL;
	inode_refer(store, &layer->top, NULL);
	LL_DELETE(store->layers, layer);
	forget_spec(store, layer);
	free(layer);
}

void layer_empty(struct store *store, struct layer *layer)
{
	struct inode *top = layer->top;
	forget_host(store, layer);
	struct dentry *dentry, *next;
	HASH_ITER(hh, top->entries, dentry, next)
		if (!dentry->inode || !dentry->inode->is_transient)
			dentry_drop(store, dentry);
	while (top->xattrs)
		xattr_set(store, top, top->xattrs->name, NULL);
	if (inode_is_folder(top) && top->attr.st_nlink != 2) {
		top->attr.st_nlink = 2;
		inode_changed(store, top);
	}
}

/* `rest` starts with a slash. */
static struct dentry *first_dentry_of(const struct inode *folder, const char *rest)
{
	struct dentry *dentry;
	HASH_FIND(hh, folder->entries, rest + 1, strcspn(rest + 1, "/"), dentry);
	return dentry;
}

struct inode *layer_descend(const struct layer *layer, const char *path, const char **rest)
{
	struct inode *folder = inode_is_folder(layer->top) ? layer->top : NULL;
	for (*rest = path; folder && **rest; *rest = strchrnul(*rest + 1, '/')) {
		const struct dentry *dentry = first_dentry_of(folder, *rest);
		struct inode *next = dentry ? dentry->inode : NULL;
		if (!inode_is_folder(next) || next->is_opaque || next->name != dentry ||
		    !inode_is_with_parent(next))
			break;
		folder = next;
	}
	return folder;
}

bool layer_covers(const struct layer *layer, const char *path)
{
	const char *rest;
	const struct inode *folder = layer_descend(layer, path, &rest);
	return !folder || !*rest || first_dentry_of(folder, rest);
}

size_t layer_find_moved_folders(const struct layer *layer, uint64_t **ids)
{
	size_t count = 0;
	AUTO_FREE struct inode **folders = NULL;
	const size_t folder_count = layer ? folders_below(layer->top, &folders) : 0;
	*ids = NULL;
	for (size_t i = 0; i < folder_count; i++)
		if (inode_lower_path(folders[i]) && !inode_is_with_parent(folders[i]))
			APPEND(*ids, count) = folders[i]->id;
	return count;
}

size_t layer_find_linked_files(const struct layer *layer, bool all, ino_t **numbers)
{
	size_t count = 0;
	*numbers = NULL;
	for (const struct host_link *link = layer ? layer->links : NULL; link; link = link->hh.next)
		if (link->inode && (all || link->inode->references <= link->inode->attr.st_nlink))
			APPEND(*numbers, count) = strtoull(link->key.text, NULL, 10);
	if (count)
		qsort(*numbers, count, sizeof(**numbers), compare_inodes);
	return count;
}

struct version version_of(const struct stat *st)
{
	return (struct version){st->st_ino, st->st_size, st->st_nlink, st->st_mode, st->st_mtim, st->st_ctim,
				0};
}

bool version_matches(const struct version *then, const struct version *now)
{
	if (!then->mode || !now->mode || S_ISDIR(then->mode) || S_ISDIR(now->mode))
		return (then->mode & S_IFMT) == (now->mode & S_IFMT);
	/* The change time also moves when another name of the file comes or goes, which loses nothing. */
	bool has_other_names = then->links > 1 || now->links > 1;
	return then->number == now->number && then->size == now->size && then->mode == now->mode &&
	       time_equal(then->modified, now->modified) &&
	       (has_other_names || time_equal(then->changed, now->changed));
}

struct base *base_find(const struct layer *layer, const char *path)
{
	struct base *base;
	HASH_FIND_STR(layer->bases, path, base);
	return base;
}

void base_set(struct store *store, struct layer *layer, const char *path, struct version version,
	      struct inode *copy)
{
	struct base *base = base_find(layer, path);
	if (!base) {
		const size_t length = strlen(path);
		base = xalloc(sizeof(*base) + length + 1);
		memcpy(base->path, path, length + 1);
		HASH_ADD(hh, layer->bases, path, length, base);
		store->record_bytes += sizeof(*base) + length;
	}
	base->version = version;
	inode_refer(store, &base->copy, copy);
	record_base(store, layer, base, true);
}

void base_drop(struct store *store, struct layer *layer, struct base *base)
{
	if (!base)
		return;
	record_base(store, layer, base, false);
	inode_refer(store, &base->copy, NULL);
	HASH_DEL(layer->bases, base);
	store->record_bytes -= sizeof(*base) + strlen(base->path);
	free(base);
}

const struct base *base_of_spare(const struct layer *layer, const struct inode *inode)
{
	const bool has_one_name = inode->references == 1U + !!inode->link;
	const struct base *base =
		inode->is_spare && inode->origin && has_one_name &&
				(inode->layer || (inode->name && inode_is_with_parent(inode)))
			? base_find(layer, inode->origin)
			: NULL;
	if (!base || base->version.mode != inode->attr.st_mode)
		return NULL;
	return inode_is_folder(inode) || (base->version.size == (uint64_t)inode->attr.st_size &&
					  time_equal(base->version.modified, inode->attr.st_mtim))
		       ? base
		       : NULL;
}

struct host_link *host_link_find(const struct layer *layer, const char *key)
{
	struct host_link *link;
	HASH_FIND_STR(layer->links, key, link);
	return link;
}

static void set_copy(struct store *store, struct host_link *link, struct inode *inode)
{
	if (link->inode && link->inode->link == link)
		link->inode->link = NULL;
	inode_refer(store, &link->inode, inode);
	if (inode)
		inode->link = link;
}

void host_link_set(struct store *store, struct layer *layer, const struct host_link *value)
{
	struct host_link *link = host_link_find(layer, value->key.text);
	if (!link) {
		link = NEW(struct host_link);
		link->key = value->key;
		HASH_ADD_STR(layer->links, key.text, link);
		store->record_bytes += sizeof(*link);
	}
	link->names_removed = value->names_removed;
	link->host_links = value->host_links;
	set_copy(store, link, value->inode);
	record_link(store, layer, link, true);
}

void host_link_drop(struct store *store, struct layer *layer, struct host_link *link)
{
	record_link(store, layer, link, false);
	set_copy(store, link, NULL);
	HASH_DEL(layer->links, link); // NOLINT(clang-analyzer-core.NullDereference): lost in uthash
	store->record_bytes -= sizeof(*link);
	free(link);
}

void layer_drop_idle_bases(struct store *store, struct layer *layer)
{
	struct base *base, *next;
	HASH_ITER(hh, layer->bases, base, next)
		if (!layer_covers(layer, base->path))
			base_drop(store, layer, base);
}

/* A link with no copy only corrects a link count, for as long as a name of the file is still covered. */
void layer_drop_idle_links(struct store *store, struct layer *layer)
{
	struct host_link *link, *next;
	if (!layer->links)
		return;
	AUTO_STRINGS struct strings covered = {0};
	for (const struct base *base = layer->bases; base; base = base->hh.next)
		strings_add(&covered, host_link_key(base->version.number, base->version.modified).text);
	strings_sort(&covered);
	HASH_ITER(hh, layer->links, link, next)
		if (!link->inode && !sorted_strings_contain(&covered, link->key.text))
			host_link_drop(store, layer, link);
}

static size_t move_charge(const struct move *move)
{
	return sizeof(*move) + strlen(move->from) + strlen(move->to);
}

void move_set(struct store *store, struct layer *layer, const char *from, const char *to, uint64_t number)
{
	struct move *move;
	HASH_FIND_STR(layer->moves, from, move);
	if (move)
		move_drop(store, layer, move);
	const size_t length = strlen(from);
	move = xalloc(sizeof(*move) + length + 1);
	move->to = xstrdup(to);
	move->number = number;
	memcpy(move->from, from, length + 1);
	HASH_ADD(hh, layer->moves, from, length, move);
	store->record_bytes += move_charge(move);
	record_move(store, layer, move, true);
}

void move_drop(struct store *store, struct layer *layer, struct move *move)
{
	record_move(store, layer, move, false);
	HASH_DEL(layer->moves, move);
	store->record_bytes -= move_charge(move);
	free(move->to);
	free(move);
}
