/*
 * Copies files into a store. A large one that a guest's call asks for is copied by a helper process into a
 * draft, while other calls are served; the call is then made again, and finds the draft ready.
 *
 * The names of drafts start with "draft". One that is removed meanwhile is only made again.
 */
#pragma once

#include "vfs/core/vfs.h"
#include "vfs/store/store.h"

/* What a call keeps from one attempt to the next. Starts as zeros. */
struct copy_wait {
	struct background_copy *copy;
	bool is_waiting;   /* set along with EINPROGRESS, and cleared by the owner */
	unsigned restarts; /* since the source had changed */
};

/*
 * Makes `name` among the store's bodies a copy of `from`, with its times, in place of any file of that name.
 * EINPROGRESS, only while the request has a `copy_wait`, means that nothing has changed yet.
 */
int copier_copy(struct vfs *vfs, struct store *store, int from, const char *name);
/* quota_admit() for a copy of `from`, which does not count a draft twice. */
int copier_admit(struct vfs *vfs, struct store *store, int from);

/* Whether it is time for the next attempt. Copies that are queued start only here. */
bool copy_wait_is_over(struct copy_wait *wait);
/* A copy that nobody waits for any more is given up. */
void copy_wait_end(struct copy_wait *wait);
/* When no call waits. */
void copier_destroy(struct vfs *vfs);
