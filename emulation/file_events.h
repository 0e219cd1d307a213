/*
 * Turns file calls into events. The path code notes where each walk of a call led, and the dispatcher then
 * tells how the call came out, so no handler needs to know. Without an observer each step is one test.
 */
#pragma once

#include "emulation/call.h"
#include "emulation/events.h"

struct file_trail *file_trail_new(void);
void file_trail_free(struct file_trail *trail);

void file_events_begin(const struct call *call);
void file_events_end(const struct call *call, struct verdict verdict);
/* The open at hand may change its file. */
void file_events_will_write(const struct call *call);

/* A walk that has ended with `err`, at `node` or at the name in `parent`. Either or both may be NULL. */
struct walk_outcome {
	const struct vfs_walk *walk; /* NULL for a file given by descriptor */
	const char *path;
	bool followed;
	int err;
	struct vfs_node *node;
	const struct vfs_parent *parent;
};

/* Returns the walk's own result, or EACCES if the call must go no further. */
int file_events_note(struct task *task, struct walk_outcome outcome);
/* The handler will run again, and is told of then. */
void file_events_cancel(const struct call *call);
/* By its number: an open, or a change of a name or of attributes. */
bool call_may_change_file(const struct call *call);
