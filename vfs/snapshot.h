/*
 * Snapshots of a store. Taking one ends the present epoch: its journal moves to history/, its bodies are
 * frozen, and a tag in snapshots/ names it. A restore begins an epoch whose parent is the tagged one. Either
 * takes effect at one rename, so a kill leaves the state from before or from after. docs/state.md has the
 * format.
 *
 * The caller has locked the store's folder and checked the tag's spelling. The store may be in use by guests,
 * or unread. A missing tag gives ENOENT and a taken one EEXIST, with no message; other failures are reported
 * and are never those two.
 */
#pragma once

#include "vfs/segment.h"

#define SNAPSHOTS_FOLDER "snapshots"
/* Of a body that a fork has ever linked to. Another sandbox may have it open even after its link has gone. */
#define SHARED_BODY_MODE 0400

struct snapshot {
	char *tag;
	uint64_t epoch;
	struct timespec taken;
};

struct snapshots {
	struct snapshot *items; /* oldest first */
	size_t count;
};

void snapshots_free(struct snapshots *snapshots);
#define AUTO_SNAPSHOTS CLEANUP(snapshots_free)
/* These three need no lock, and report nothing. */
int snapshots_list(struct store_folder top, struct snapshots *snapshots);
/* Leaves `tag` alone. */
int snapshot_find(struct store_folder top, const char *tag, struct snapshot *snapshot);
/* Gives a descriptor with that flock. A fork holds a shared one while it links to bodies. */
int snapshots_lock(int folder_fd, int operation);

/* Once the journal has been read: notes whether there are any, and clears up after a kill. */
int snapshots_open(struct store *store);
int snapshot_take(struct store *store, const char *tag);
/* `vfs` is NULL for an unread store. */
int snapshot_restore(struct store *store, struct vfs *vfs, const char *tag);
int snapshot_remove(struct store *store, const char *tag);
/* Fills the empty, unread store `to` with links to what the snapshot needs. `from` need not be locked. */
int snapshot_fork(struct store *from, const char *tag, struct store *to);

/* store_sweep.c: as store_sweep(), and always removes the segments that nothing descends from. */
int store_sweep_history(struct store *store);

/* restore/restore.c. The journal says so already; this makes the layers in memory agree. */
int layers_restore(struct store *store, struct vfs *vfs, struct difference *differences);
