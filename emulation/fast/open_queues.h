/*
 * The supervisor's side of the lanes (guest/open_queues.h): the sockets, and what is known to be in them. A
 * file that leaves a lane by any hand but ours counts as opened, and the observer is told so.
 */
#pragma once

#include "emulation/core/call.h"
#include "guest/open_queues.h"

/* Descriptors in flight count against their sender's user, so there are few. */
#define LANE_LENGTH 32

struct foreseen_file {
	const struct vfs_node *node; /* only to compare */
	struct file_id id;
	uint32_t entry;
	char *path; /* owned; NULL if nobody is to be told */
};

struct lane {
	struct sandbox *sandbox;
	pid_t owner;
	int sender, receiver; /* the guests have copies of `receiver` */
	struct file_id id;
	struct lane_lease *lease; /* in the cache */
	uint32_t generation;      /* of the cache, when it was leased */
	struct foreseen_file waiting[LANE_LENGTH];
	unsigned first, count; /* `count` may be too high until lane_recount() */
	unsigned taken;        /* since it was leased */
	bool was_used;         /* since the last check for idle lanes */
	struct scout *scout;   /* NULL if it follows a habit */
};

struct lanes {
	struct lane lanes[LANE_COUNT];
	uint32_t last_token;
};

/* Gives the caller's process the sockets, which its children inherit. Makes them at the first call. */
bool lanes_give(const struct call *call);
void lanes_destroy(struct sandbox *sandbox);
bool is_lane(const struct sandbox *sandbox, int fd, const struct stat *st);
/* The hook `visit_files_ahead`. */
void lane_visit(const struct task *task, bool only_waiting, file_id_visitor *visit, void *context);

/* NULL if the task has none. */
struct lane *lane_of(const struct task *task);
/* `lane` must be free. */
void lane_lease_to(struct lane *lane, const struct task *task);
/* Empties and frees it. Gives the number of files that were never taken. */
unsigned lane_release(struct lane *lane);
/* The cache has been emptied, so its labels no longer match. */
bool lane_is_stale(const struct lane *lane, const struct task *task);
void lane_recount(struct lane *lane);
/* Before any other event, so that the observer hears of them in order. */
void lanes_tell_taken(struct sandbox *sandbox);
bool lane_has_room(struct lane *lane);
/* Looks at `count` places from the first. Those past the lane's own count have what was taken last. */
bool lane_has_among(const struct lane *lane, unsigned count, struct file_id id);
/* Throws away the first file, if that is `node`. */
bool lane_skip(struct lane *lane, const struct vfs_node *node);
/* Closes `opened.fd`. */
bool lane_send(struct lane *lane, const struct vfs_node *node, uint32_t entry, int flags,
	       struct vfs_opened opened);
