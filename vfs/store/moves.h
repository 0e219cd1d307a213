/*
 * Following the host's folders as an apply renames them. The apply records each move before it makes any, so
 * after a kill the next open can see how far it got. A folder that is in the way is first parked under a name
 * of its own in the top of the mount.
 */
#pragma once

#include "vfs/store/store.h"

#define PARKED_PREFIX ".trapbox-moved-"

/* A path below the mount. */
struct short_text parked_path(uint64_t number);

/* Gives the inode number of the host's folder at `path` below the mount, or 0. */
typedef uint64_t folder_number_function(const char *path, void *context);

/* Points origins and bases at where each folder is now, and forgets the moves. The caller commits. */
void layer_follow_moves(struct store *store, struct layer *layer, folder_number_function *number_at,
			void *context);
/*
 * Records as a move each folder that the host, too, no longer has at its origin but where the guest has put
 * it. Gives how many moved folders there are.
 */
size_t layer_note_hosts_moves(struct store *store, struct layer *layer, folder_number_function *number_at,
			      void *context);
bool layer_has_parked_folder(const struct layer *layer);
