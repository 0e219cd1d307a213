/*
 * Snapshots of a store. Taking one ends the present epoch: its journal moves to history/, its bodies are
 * frozen, and a tag in snapshots/ names it. A restore begins an epoch whose parent is the tagged one. Either
 * takes effect at one rename, so a kill leaves the state from before or from after. docs/design/state.md has
 * the format.
 *
 * The caller has locked the store's folder and checked the tag's spelling. A missing tag gives ENOENT and a
 * taken one EEXIST, with no message; other failures are reported and are never those two.
 */
#pragma once

#include "vfs/store/store.h"

#define LOST_FOLDER "lost+found"
#define TAG_DRAFT_NAME "tag.new"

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

/* Brings `has_snapshots` and `parent_is_tagged` up to date. */
void snapshots_note(struct store *store);
int snapshot_take(struct store *store, const char *tag);
/* The tag comes to stand for the present state, and keeps its time. The store is the host's. */
int snapshot_retake(struct store *store, const struct snapshot *snapshot);
int snapshot_restore(struct store *store, const char *tag);
int snapshot_remove(struct store *store, const char *tag);
/* Fills the tree of an unread store. */
int snapshot_read(struct store *store, const char *tag);
/* Fills the empty scratch store `to` with links to what the snapshot needs. `from` need not be locked. With
 * an `own_tag`, `to` keeps that snapshot under it. */
int snapshot_fork(struct store *from, const char *tag, struct store *to, const char *own_tag);

/* sweep.c: deals with the bodies that neither an inode nor a snapshot accounts for, and with dead segments.
 */
enum sweep_mode {
	SWEEP_DELETES,
	SWEEP_SETS_ASIDE, /* in LOST_FOLDER */
};
int store_sweep(struct store *store, enum sweep_mode mode);
