/*
 * A sandbox's snapshots by name: tags, where a fork comes from, and what a running sandbox has to do beside
 * its store. vfs/store/snapshot.h does the work. Each function reports what fails.
 */
#pragma once

#include "supervisor/state/state.h"
#include "vfs/store/snapshot.h"

struct sandbox;

/* The snapshots of one sandbox, which is running here unless `sandbox` is NULL. */
struct snapshot_owner {
	const char *name; /* NULL if it is not kept */
	struct store *store;
	struct vfs *vfs;
	struct sandbox *sandbox;
};

int snapshot_tag_check(const char *tag);
/* One that no snapshot of the store has. */
char *snapshot_tag_choose(const struct store *store);

int owner_take_snapshot(const struct snapshot_owner *owner, const char *tag);
int owner_restore(const struct snapshot_owner *owner, const char *tag);
int owner_remove_snapshot(const struct snapshot_owner *owner, const char *tag);

/* What --from takes: NAME:TAG, or @RUN:TAG for a sandbox that is not kept. */
char *snapshot_source(const struct state *state, const char *tag);
/* What is wrong with its spelling, or NULL. */
const char *snapshot_source_check(const char *source);
/* Makes the new sandbox `name` from a snapshot, or with no name fills the run's own folder. Gives the state
 * the origin's policy. */
int state_fork(struct state *state, const char *source, const char *name, bool has_image);
/* Before the tag that a fork in an image has started from, which it keeps for `diff --since`. No user can
 * spell that. */
#define FORKED_FROM ".from-"
/* The stored policy that a run with these names would start from. Changes no sandbox, and needs no lock. */
int state_peek_policy(struct state_names names, struct buffer *policy);
