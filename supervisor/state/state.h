/*
 * What one run has in the state directory: a private folder, its stores, and the sandbox that it keeps.
 * docs/design/state.md gives the layout. Call these in the order in which they stand; each reports what
 * fails.
 */
#pragma once

#include "supervisor/state/directory.h"
#include "vfs/core/vfs.h"
#include "vfs/hiding/hide.h"
#include "vfs/store/store.h"

struct granted_mounts;

enum state_lifetime {
	STATE_DROPPED,
	STATE_RECENT, /* a run on a terminal: it stays for a day, if it changed anything */
	STATE_KEPT,
};

struct state {
	struct state_directory directory;
	enum state_lifetime lifetime;
	char *run_name;
	int run_fd; /* private, locked, and removed with all in it at the end */

	struct store *scratch;   /* for what is always thrown away */
	struct store *changes;   /* for the workspace, --cow, --rootfs and $HOME; may be the same store */
	struct store *temporary; /* for /tmp and toolchains: one of those two, so that snapshots have them */
	struct buffer policy;    /* the packed Policy of a kept sandbox; empty for a new one */

	char *name;
	int sandbox_fd; /* locked */
	bool is_new, is_fork;
	struct store stores[2];
};

/* What the user has named; each may be NULL. */
struct state_names {
	const char *keep;
	const char *source; /* a snapshot to start from */
	const char *workspace;
	bool has_image;
};

/* Whatever the result, end with state_close(). */
int state_open(struct state *state, struct state_names names, bool on_terminal);
/* Before any mount is made. Also adds the state directory to `hidden`. */
int state_open_stores(struct state *state, struct hide_rules *hidden);
/*
 * Inside a sandbox, these two take the place of that. The first gives the folder in which the supervisor is
 * to keep the child's changes, or NULL if nobody will look at them. The second reads them
 * back.
 */
int state_hand_over_store(struct state *state, struct hide_rules *hidden, bool is_long_lived, bool is_counted,
			  char **folder);
int state_take_store_back(struct state *state, const char *folder);
/* What a killed run has left in /tmp goes, and what a restore has put there stays. */
int state_clear_leftovers(const struct state *state);
/* Once all is mounted. `policy` is a packed Policy from which the values of variables have been taken out. */
int state_begin(struct state *state, const struct vfs *vfs, const struct granted_mounts *mounts,
		const void *policy, size_t policy_size);
/*
 * When no guest is left and the VFS still exists, if state_begin() succeeded. Counts the changes on stderr.
 */
int state_finish(struct state *state, struct vfs *vfs, bool quiet);
/* For the broker: moves such a run among the kept sandboxes, and gives the length of its name that was used.
 */
int state_keep_recent_run(const struct state *state);
/* After the VFS has been destroyed. */
void state_close(struct state *state);
