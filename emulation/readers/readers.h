/*
 * Readers follow a file to its copy. When a node gets another real file, each process that has the old one
 * open is asked to stop before anything is answered, and runs none of its own code until its descriptors have
 * been replaced. So nobody waits for one that cannot stop yet, being parked or in vfork.
 *
 * Only a task can change its own table, so one of its threads is sent on a move: a few calls that the
 * tracer has it make. They are calls that it could make itself, and it gets only the new file for reading.
 */
#pragma once

#include "emulation/core/call.h"
#include "emulation/readers/state.h"

/* Whether a descriptor that lies in a socket may be of a file that has been exchanged since. */
bool readers_may_be_in_flight(const struct sandbox *sandbox);
/* The task may have received such a one. */
void readers_catch_up(struct task *task);

/* For a part that follows by itself: the node of that record that comes from `node`, or NULL. */
struct vfs_node *readers_affected_node(const struct guest_file *file, const struct vfs_node *node);
int readers_open_new_file(struct vfs_node *node, struct vfs_opened *opened);
void readers_report_failure(struct vfs_node *node, int err);

bool readers_are_moving(struct sandbox *sandbox);
/* Whether locks are on their way to the file `id`, so that the task cannot be told yet who has one. */
bool readers_are_moving_locks(const struct task *task, struct file_id id);
/* A descriptor, not the caller's, of the file that some who should have `id` are still on; else -1. */
int readers_old_file(struct sandbox *sandbox, struct file_id id);

/* The rest is for the tracer. */

enum stop_order {
	STOP_ENDS,
	STOP_LASTS, /* until the task is made to stop anew */
	STOP_FOR_MOVE,
};
/* At each stop of a task that `is_asked`. */
enum stop_order readers_at_stop(struct task *task);

static inline bool is_moving_fds(const struct task *task)
{
	return task_reading(task)->is_moving_fds;
}

struct planned_call {
	int number;
	uint64_t args[6];
	struct flock lock; /* for fcntl, whose third argument is to point to a copy of it */
};
/* `result` is that of the call before. NULL when the move is over. */
const struct planned_call *move_plan_next(struct task *task, long result);
