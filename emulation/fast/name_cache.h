/*
 * Copies what the VFS looks up into the cache that guests read (guest/name_cache.h), and keeps that exact.
 *
 * Files are cached as one user sees them. What a write-through mount has is only a hint. The cache is emptied
 * when it is full and every VFS_CACHE_MS, along with all that the VFS believes of the host.
 *
 * Most plain files of a folder that is filled get an entry but no node, which would cost as much again. Such
 * an entry is given one when the VFS first looks that name up.
 */
#pragma once

#include "base/reactor.h"
#include "emulation/fast/approvals.h"

struct name_cache {
	struct vfs *vfs;
	struct cache_memory memory;
	struct approvals *approvals;
	struct vfs_user user;
	uint64_t generation; /* a node's entry counts only if it is of this one */
	struct timer expiry;
	bool is_adopting;
};

/* `memory` is CACHE_BYTES of zeros, and stays the caller's. */
void name_cache_start(struct vfs *vfs, struct cache_header *memory, struct approvals *approvals,
		      const struct vfs_user *user);
void name_cache_stop(struct vfs *vfs);

static inline bool is_uncertain(const struct vfs_node *node)
{
	return !node->mount->store;
}

/* If a file of the store has no writer, has its size and times cached too, until it gets one. */
void name_cache_settle(struct vfs_node *node);
/* Publishes the node. 0 if it cannot be. */
uint32_t name_cache_entry(struct vfs_node *node);
/* Publishes a name that has just been listed as a regular file, with no node. False if it needs a lookup. */
bool name_cache_glance(struct vfs_node *dir, const char *name);
/* Makes `node`, which is in no tree, stand for the file of an entry that has none. */
void name_cache_recall(struct vfs_node *dir, uint32_t offset, struct vfs_node *node);
/* The same for a real node, which takes the name if that is free. */
struct vfs_node *name_cache_adopt(struct vfs_node *dir, uint32_t offset, bool may_take_name);

/* Entries of the KEY_IS_* kinds. If `node` cannot be cached, the entry has no target. */
void name_cache_set(struct vfs *vfs, uint32_t kind, const void *key, size_t length, struct vfs_node *node,
		    unsigned flags);
void name_cache_unset(struct vfs *vfs, uint32_t kind, const void *key, size_t length);
