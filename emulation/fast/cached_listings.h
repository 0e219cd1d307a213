/* Listings in the name cache. One stays until its folder changes, and one that is too long is left out. */
#pragma once

#include "vfs/core/vfs.h"

bool listing_can_be_cached(struct vfs_node *dir);
/* As vfs_list(), through the cache. */
int listing_from_cache(struct vfs_node *dir, struct vfs_listing *listing);
/* Each of its names has been published, so guests may be able to tell that any other is absent. */
void cached_listing_note_filled(struct vfs_node *dir, const struct vfs_listing *listing);
