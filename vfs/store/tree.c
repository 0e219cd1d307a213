/* Inodes, their extended attributes and their names. */
#include "vfs/store/tree.h"

#include "vfs/store/body.h"
#include "vfs/store/journal/record.h"

/* The hash table of a folder's names. */
#define FOLDER_TABLE_BYTES 640

struct inode *inode_find(const struct store *store, uint64_t id)
{
	struct inode *inode;
	HASH_FIND(hh, store->inodes, &id, sizeof(id), inode);
	return inode;
}

static size_t xattr_charge(const struct xattr *xattr)
{
	return sizeof(*xattr) + strlen(xattr->name) + xattr->value.capacity;
}

static size_t dentry_charge(const struct dentry *dentry)
{
	return sizeof(*dentry) + strlen(dentry->name);
}

void inode_changed(struct store *store, struct inode *inode)
{
	size_t charge = sizeof(*inode) + strlen(inode->origin ?: "") + strlen(inode->link_target ?: "") +
			(inode_is_folder(inode) ? FOLDER_TABLE_BYTES : 0);
	store->record_bytes += charge - inode->charge;
	inode->charge = charge;
	if (!inode->is_changed)
		LL_PREPEND2(store->changed, inode, next_changed);
	inode->is_changed = true;
}

struct inode *inode_new(struct store *store, uint64_t id)
{
	struct inode *inode = NEW(struct inode);
	inode->id = id ?: store->last_id + 1;
	inode->epoch = store->epoch.number;
	store->last_id = MAX(store->last_id, inode->id);
	HASH_ADD(hh, store->inodes, id, sizeof(inode->id), inode);
	inode_changed(store, inode);
	return inode;
}

void inode_persist(struct store *store, struct inode *inode)
{
	for (; inode && inode->is_transient; inode = inode->name ? inode->name->folder : NULL) {
		inode->is_transient = false;
		inode_changed(store, inode);
		if (inode->name)
			record_dentry(store, inode->name, true);
	}
}

struct inode *inode_split_off(struct store *store, struct inode *inode)
{
	struct inode *twin = inode_new(store, 0);
	twin->attr = inode->attr;
	twin->attr.st_nlink = 0;
	twin->origin = TAKE(inode->origin);
	twin->is_opaque = inode->is_opaque;
	twin->link_target = TAKE(inode->link_target);
	twin->epoch = inode->epoch;
	twin->loses_set_id = inode->loses_set_id;
	twin->user = TAKE(inode->user);
	const struct xattr *xattr;
	LL_FOREACH(inode->xattrs, xattr)
		xattr_set(store, twin, xattr->name, &xattr->value);
	inode_changed(store, twin);
	return twin;
}

static void free_xattr(struct store *store, struct inode *inode, struct xattr *xattr)
{
	store->record_bytes -= xattr_charge(xattr);
	LL_DELETE(inode->xattrs, xattr);
	buffer_free(&xattr->value);
	free(xattr->name);
	free(xattr);
}

static void free_inode(struct store *store, struct inode *inode)
{
	while (inode->xattrs)
		free_xattr(store, inode, inode->xattrs);
	body_forget_writer(store, inode);
	store->record_bytes -= inode->charge;
	HASH_DEL(store->inodes, inode);
	free(inode->origin);
	free(inode->link_target);
	free(inode->text);
	free(inode);
}

void inode_finish(struct store *store, struct inode *inode)
{
	inode->is_changed = false;
	if (!inode->is_linkable)
		body_remove(store, inode);
	inode->attr.st_nlink = 0;
	if (!inode->user)
		free_inode(store, inode);
}

void inode_release(struct store *store, struct inode *inode)
{
	inode->user = NULL;
	inode->is_linkable = false;
	if (!inode->references && !inode->is_changed)
		inode_finish(store, inode);
}

void inode_refer(struct store *store, struct inode **holder, struct inode *inode)
{
	if (inode && !inode->references++ && !inode->is_recorded)
		inode_changed(store, inode);
	if (*holder && !--(*holder)->references)
		inode_changed(store, *holder);
	*holder = inode;
}

struct xattr *xattr_find(const struct inode *inode, const char *name)
{
	struct xattr *xattr = inode->xattrs;
	while (xattr && !streq(xattr->name, name))
		xattr = xattr->next;
	return xattr;
}

void xattr_set(struct store *store, struct inode *inode, const char *name, const struct buffer *value)
{
	if (inode->is_recorded)
		record_xattr(store, inode, name, value);
	struct xattr *xattr = xattr_find(inode, name);
	if (!value) {
		if (xattr)
			free_xattr(store, inode, xattr);
		return;
	}
	if (xattr) {
		store->record_bytes -= xattr_charge(xattr);
		buffer_free(&xattr->value);
	} else {
		xattr = NEW(struct xattr);
		xattr->name = xstrdup(name);
		LL_APPEND(inode->xattrs, xattr);
	}
	buffer_add(&xattr->value, buffer_text(value), value->length);
	store->record_bytes += xattr_charge(xattr);
}

struct dentry *dentry_find(const struct inode *folder, const char *name)
{
	struct dentry *dentry;
	HASH_FIND_STR(folder->entries, name, dentry);
	return dentry;
}

static void point_to(struct store *store, struct dentry *dentry, struct inode *inode)
{
	if (dentry->inode && dentry->inode->name == dentry)
		dentry->inode->name = NULL;
	inode_refer(store, &dentry->inode, inode);
	if (inode)
		inode->name = dentry;
}

void dentry_set(struct store *store, struct inode *folder, const char *name, struct inode *inode)
{
	struct dentry *dentry = dentry_find(folder, name);
	if (!dentry) {
		const size_t length = strlen(name);
		dentry = xalloc(sizeof(*dentry) + length + 1);
		dentry->folder = folder;
		memcpy(dentry->name, name, length + 1);
		HASH_ADD(hh, folder->entries, name, length, dentry);
		store->record_bytes += dentry_charge(dentry);
	}
	point_to(store, dentry, inode);
	if (inode && inode->is_transient)
		return;
	inode_persist(store, folder);
	record_dentry(store, dentry, true);
}

void dentry_drop(struct store *store, struct dentry *dentry)
{
	record_dentry(store, dentry, false);
	point_to(store, dentry, NULL);
	store->record_bytes -= dentry_charge(dentry);
	HASH_DEL(dentry->folder->entries, dentry);
	free(dentry);
}

size_t folders_below(struct inode *top, struct inode ***folders)
{
	size_t count = 0;
	*folders = NULL;
	if (inode_is_folder(top))
		APPEND(*folders, count) = top;
	for (size_t i = 0; i < count; i++)
		FOR_EACH_DENTRY(dentry, (*folders)[i])
			if (inode_is_folder(dentry->inode))
				APPEND(*folders, count) = dentry->inode;
	return count;
}

struct layer *folder_path(const struct inode *folder, struct buffer *out)
{
	AUTO_FREE const char **names = NULL;
	size_t count = 0;
	for (; folder->name; folder = folder->name->folder)
		APPEND(names, count) = folder->name->name;
	while (count--)
		buffer_printf(out, "/%s", names[count]);
	return folder->layer;
}

bool inode_is_with_parent(const struct inode *inode)
{
	if (!inode->name)
		return true;
	const char *above = inode_lower_path(inode->name->folder);
	const size_t length = above ? strlen(above) : 0;
	return above && inode->origin && starts_with(inode->origin, above) && inode->origin[length] == '/' &&
	       streq(inode->origin + length + 1, inode->name->name);
}

void inode_set_origin(struct store *store, struct inode *inode, const char *origin)
{
	AUTO_FREE char *old = inode->origin;
	inode->origin = origin ? xstrdup(origin) : NULL;
	inode->is_opaque = false;
	inode_changed(store, inode);
}

size_t tree_collect(struct store *store, struct inode ***ended)
{
	size_t count = 0;
	while (store->changed) {
		struct inode *inode = store->changed;
		store->changed = inode->next_changed;
		if (inode->references) {
			inode->is_changed = false;
			if (!inode->is_transient)
				record_inode(store, inode, !inode->is_recorded);
			inode->is_recorded = !inode->is_transient;
			continue;
		}
		while (inode->entries)
			dentry_drop(store, inode->entries);
		if (inode->is_recorded)
			record_end_of_inode(store, inode);
		inode->is_recorded = false;
		APPEND(*ended, count) = inode;
	}
	return count;
}

void tree_free(struct store *store)
{
	while (store->layers)
		layer_drop(store, store->layers);
	for (struct inode *inode = store->inodes; inode; inode = inode->hh.next)
		HASH_FREE_ALL(inode->entries, free);
	while (store->inodes)
		free_inode(store, store->inodes);
	store->changed = NULL;
}

struct inode *store_inode_of_path(const struct store *store, const char *host_path)
{
	const char *name = path_below(host_path, store->files_path);
	return name ? inode_find(store, strtoull(name, NULL, 10)) : NULL;
}
