/*
 * Sandboxes within sandboxes. They form a tree under one supervisor, one tracer and one filter. Each has its
 * own table of tasks, so a call that names a process never finds one of another sandbox.
 *
 * A child is made at a guest's request, with no task in it. A process of the parent then becomes its init by
 * running its loader. A child ends with its parent, and with the process that asked for it.
 */
#pragma once

#include "emulation/call.h"

/* Levels of sandboxes, the outermost included. */
#define MAX_SANDBOX_DEPTH 8
/* In the whole tree, at one time. */
#define MAX_CHILD_SANDBOXES 64

struct family {
	struct sandbox *parent, *children;
	struct sandbox *prev, *next;
	/* Answers REQUEST_CHILD and REQUEST_CHILD_ORDER. NULL where there can be no children. */
	call_handler *serve_request;
	unsigned last_number; /* the outermost's: that of the newest child in the tree */

	/* A child's. */
	unsigned number; /* 0 for the outermost */
	pid_t owner;
	struct vfs_node *first_folder;
	mode_t umask;
	struct io_op *ending; /* is posted once it has ended, and again as its tasks and children go */
	/* The supervisor's memory that counts against the sandboxes around it. */
	uint64_t (*held_bytes)(struct sandbox *child);
	struct strings *messages; /* takes what would be printed about it */
};

/* Parents come before their children. */
#define FOR_EACH_IN_TREE(each, top) \
	for (struct sandbox *each = (struct sandbox *)(top); each; each = sandbox_next_in_tree(top, each))
#define FOR_SELF_AND_ANCESTORS(each, start) \
	for (struct sandbox *each = (struct sandbox *)(start); each; each = each->family.parent)

struct sandbox *sandbox_next_in_tree(const struct sandbox *top, const struct sandbox *current);
struct sandbox *sandbox_outermost(struct sandbox *sandbox);
/* For the transports, which serve every sandbox of the tree. */
struct task *task_find_in_tree(const struct sandbox *top, pid_t tid);
size_t tasks_in_tree(const struct sandbox *top);

/* 1 for the outermost. */
unsigned family_depth(const struct sandbox *sandbox);
/* Reports why `parent` can have no more children. */
int family_check_room(struct sandbox *parent);
void family_join(struct sandbox *child, struct sandbox *parent, pid_t owner);
/* When the child has neither tasks nor children. Its CPU time and its zombies become the parent's. */
void family_leave(struct sandbox *child);

/* For tasks and sandboxes, when one has come or gone. */
void family_note_change(struct sandbox *sandbox);
void family_note_process_end(const struct process *process);

/* family_entry.c */

/* The child without an init whose loader this execveat names, or NULL if there is none. */
struct sandbox *family_child_to_enter(const struct call *call);
/* At the exec event, with the image checked. Gives the task in its new sandbox, or NULL if it may not run. */
struct task *family_enter(struct task *task, struct sandbox *child);
struct sandbox *family_find_child(const struct sandbox *parent, uint64_t number);
