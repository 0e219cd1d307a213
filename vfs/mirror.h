/*
 * Mirrors what the VFS looks up into the cache that guests read (guest/name_cache.h), and keeps that exact.
 *
 * Only overlays are mirrored, and as one user sees them. The cache is emptied when it is full and every
 * VFS_CACHE_MS, along with all that the VFS believes of the host. Without a mirror, each hook is one test.
 */
#pragma once

#include "guest/name_cache.h"
#include "vfs/vfs.h"

/* `memory` is CACHE_BYTES of zeros, and stays the caller's. */
void mirror_start(struct vfs *vfs, struct cache_header *memory, const struct vfs_user *user);
void mirror_stop(struct vfs *vfs);
void mirror_empty(struct vfs *vfs);
/* From vfs_tidy(). */
void mirror_tidy(struct vfs *vfs);

/* `node` is NULL if there is no such name. */
void mirror_lookup(struct vfs_node *dir, const char *name, struct vfs_node *node);
/* The name is about to mean something else. */
void mirror_forget_name(const struct vfs_node *dir, const char *name);
void mirror_forget(const struct vfs_node *node);
void mirror_before_move(const struct vfs_node *node);
void mirror_update_aliases(const struct vfs_inode *inode);

/* If a file of the store has no writer, has its size and times cached too, until mirror_unsettle(). */
void mirror_settle(struct vfs_node *node);
void mirror_unsettle(struct vfs_inode *inode);
/* Publishes the node. 0 if it cannot be. */
uint32_t mirror_entry(struct vfs_node *node);
/* A folder's listing stays until the folder changes. One that is too long is left out. */
void mirror_set_listing(struct vfs_node *dir, const struct buffer *entries);
bool mirror_read_listing(const struct vfs_node *dir, struct buffer *entries);

/* Entries of the KEY_IS_* kinds. If `node` cannot be mirrored, the entry has no target. */
void mirror_set(struct vfs *vfs, uint32_t kind, const void *key, size_t length, struct vfs_node *node,
		unsigned flags);
void mirror_unset(struct vfs *vfs, uint32_t kind, const void *key, size_t length);
