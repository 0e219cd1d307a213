/*
 * The change tree: all that a sandbox has changed, as inodes and the names that lead to them. It knows
 * neither the VFS's nodes nor the host, and no guest's name in it ever reaches the host.
 *
 * A folder with an origin shows the host's folder of that path beneath its own names, wherever it has been
 * moved. A path below a mount is "" for the top, else "/a/b".
 *
 * Ownership. Names, links, bases and layers refer to inodes. store_commit() ends each inode that has lost its
 * last reference, with all that is in it; one that has a user lives on with no name until inode_release().
 * Each function that changes something adds that to the open transaction.
 */
#pragma once

#include "vfs/store/store.h"

/* tree.c */
struct inode *inode_find(const struct store *store, uint64_t id);
struct inode *store_inode_of_path(const struct store *store, const char *host_path);
/* With an id of 0, takes the next. It ends at the next commit unless something refers to it by then. */
struct inode *inode_new(struct store *store, uint64_t id);
/* Call after changing its fields. */
void inode_changed(struct store *store, struct inode *inode);
/* A transient inode is recorded from now on. */
void inode_persist(struct store *store, struct inode *inode);
/* A nameless twin, which takes over the user and the body. */
struct inode *inode_split_off(struct store *store, struct inode *inode);
void inode_release(struct store *store, struct inode *inode);
/* Moves a reference. Either inode may be NULL. */
void inode_refer(struct store *store, struct inode **holder, struct inode *inode);

struct xattr *xattr_find(const struct inode *inode, const char *name);
/* With no value, removes it. */
void xattr_set(struct store *store, struct inode *inode, const char *name, const struct buffer *value);

struct dentry *dentry_find(const struct inode *folder, const char *name);
void dentry_set(struct store *store, struct inode *folder, const char *name, struct inode *inode);
void dentry_drop(struct store *store, struct dentry *dentry);

/* `top` and each stored folder below it, parents first. The caller frees the array. */
size_t folders_below(struct inode *top, struct inode ***folders);
/* Adds the path below the mount at which a folder is. Gives its layer, or NULL if it is in none. */
struct layer *folder_path(const struct inode *folder, struct buffer *out);
/* Whether it has the name that it was copied from, wherever its folder is. */
bool inode_is_with_parent(const struct inode *inode);
void inode_set_origin(struct store *store, struct inode *inode, const char *origin);

/* For store_commit(): records the inodes that have changed, and adds those that have ended to `ended`. */
size_t tree_collect(struct store *store, struct inode ***ended);
/* For those, once the transaction is written. */
void inode_finish(struct store *store, struct inode *inode);
void tree_free(struct store *store);

/* layer.c */
/* Makes `top` the top of a layer, or changes what that says. */
struct layer *layer_set(struct store *store, struct inode *top, const struct layer_spec *spec);
void layer_drop(struct store *store, struct layer *layer);
bool layer_is_of_same_mount(const struct layer_spec *a, const struct layer_spec *b);
/* Leaves the top, and the transient names in it. */
void layer_empty(struct store *store, struct layer *layer);
/*
 * Goes down `path` for as long as folders show the host's of the same path. Gives the last of them, or NULL
 * if the top is none, and in `*rest` what is left of the path.
 */
struct inode *layer_descend(const struct layer *layer, const char *path, const char **rest);
/* Whether the guest sees anything other than the host's own file at that path. */
bool layer_covers(const struct layer *layer, const char *path);

/* The folders that show one of the host's from elsewhere, without those in them. `layer` may be NULL. */
size_t layer_find_moved_folders(const struct layer *layer, uint64_t **ids);
/* Sorted: the inode numbers of the host's linked files that have copies; all, or those with names to find. */
size_t layer_find_linked_files(const struct layer *layer, bool all, ino_t **numbers);
/* The base of a spare that still has its place, mode, size and time; else NULL. */
const struct base *base_of_spare(const struct layer *layer, const struct inode *inode);
/* These two drop what is only about paths at which the guest sees the host's own file again. */
void layer_drop_idle_bases(struct store *store, struct layer *layer);
void layer_drop_idle_links(struct store *store, struct layer *layer);

struct version version_of(const struct stat *st);
bool version_matches(const struct version *then, const struct version *now);
struct base *base_find(const struct layer *layer, const char *path);
void base_set(struct store *store, struct layer *layer, const char *path, struct version version,
	      struct inode *copy);
void base_drop(struct store *store, struct layer *layer, struct base *base);

/* The mount is one device to the guest. The result stays below 2^53, which JavaScript can count to. */
static inline ino_t inode_number_in_mount(const struct stat *st, dev_t top_device)
{
	return st->st_dev == top_device ? st->st_ino : st->st_ino ^ (st->st_dev % 251 + 1) << 44;
}

struct host_link *host_link_find(const struct layer *layer, const char *key);
void host_link_set(struct store *store, struct layer *layer, const struct host_link *value);
void host_link_drop(struct store *store, struct layer *layer, struct host_link *link);

void move_set(struct store *store, struct layer *layer, const char *from, const char *to, uint64_t number);
void move_drop(struct store *store, struct layer *layer, struct move *move);
