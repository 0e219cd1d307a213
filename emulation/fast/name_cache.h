/*
 * Copies what the VFS looks up into the cache that guests read (guest/name_cache.h), and keeps that exact.
 *
 * Files are cached as one user sees them. What a write-through mount has is only a hint.
 * The cache is emptied when it is full and every
 * VFS_CACHE_MS, along with all that the VFS believes of the host.
 */
#pragma once

#include "emulation/fast/approvals.h"

/* `memory` is CACHE_BYTES of zeros, and stays the caller's. */
void name_cache_start(struct vfs *vfs, struct cache_header *memory, struct approvals *approvals, const struct vfs_user *user);
void name_cache_stop(struct vfs *vfs);

/* If a file of the store has no writer, has its size and times cached too, until it gets one. */
void name_cache_settle(struct vfs_node *node);
/* Publishes the node. 0 if it cannot be. */
uint32_t name_cache_entry(struct vfs_node *node);
/* A folder's listing stays until the folder changes. One that is too long is left out. */
void name_cache_set_listing(struct vfs_node *dir, const struct buffer *entries);
bool name_cache_takes_listing(struct vfs_node *dir);
bool name_cache_read_listing(struct vfs_node *dir, struct buffer *entries);

/* Entries of the KEY_IS_* kinds. If `node` cannot be cached, the entry has no target. */
void name_cache_set(struct vfs *vfs, uint32_t kind, const void *key, size_t length, struct vfs_node *node,
		    unsigned flags);
void name_cache_unset(struct vfs *vfs, uint32_t kind, const void *key, size_t length);
