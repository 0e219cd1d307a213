/*
 * The supervisor's side of the open queues (guest/open_queues.h): the sockets, and what is known to be in
 * them. A file that leaves an open queue by any hand but ours counts as opened, and the observer is told so.
 */
#pragma once

#include "emulation/core/call.h"
#include "guest/open_queues.h"

/* Descriptors in flight count against their sender's user, so there are few. */
#define OPEN_QUEUE_LENGTH 32

struct queued_file {
	const struct vfs_node *node; /* only to compare */
	struct file_id id;
	uint32_t entry;
	char *path; /* owned; NULL if nobody is to be told */
};

struct open_queue {
	struct sandbox *sandbox;
	pid_t owner;
	int sender, receiver; /* the guests have copies of `receiver` */
	struct file_id id;
	struct open_queue_lease *lease; /* in the cache */
	uint32_t generation;            /* of the cache, when it was leased */
	struct queued_file waiting[OPEN_QUEUE_LENGTH];
	unsigned first, count;            /* `count` may be too high until open_queue_recount() */
	unsigned taken;                   /* since it was leased */
	bool was_used;                    /* since the last check for idle open queues */
	struct walk_predictor *predictor; /* NULL if it follows a history */
};

struct open_queues {
	struct open_queue queues[OPEN_QUEUE_COUNT];
	uint32_t last_token;
};

/* Gives the caller's process the sockets, which its children inherit. Makes them at the first call. */
bool open_queues_give(const struct call *call);
void open_queues_destroy(struct sandbox *sandbox);
bool is_open_queue(const struct sandbox *sandbox, int fd, const struct stat *st);
/* The hook `visit_files_ahead`. */
void open_queue_visit(const struct task *task, bool only_waiting, file_id_visitor *visit, void *context);

/* NULL if the task has none. */
struct open_queue *open_queue_of(const struct task *task);
/* `queue` must be free. */
void open_queue_lease_to(struct open_queue *queue, const struct task *task);
/* Empties and frees it. Gives the number of files that were never taken. */
unsigned open_queue_release(struct open_queue *queue);
/* The cache has been emptied, so its labels no longer match. */
bool open_queue_is_stale(const struct open_queue *queue, const struct task *task);
void open_queue_recount(struct open_queue *queue);
/* Before any other event, so that the observer hears of them in order. */
void open_queues_tell_taken(struct sandbox *sandbox);
bool open_queue_has_room(struct open_queue *queue);
/* Looks at `count` places from the first. Those past the open queue's own count have what was taken last. */
bool open_queue_has_among(const struct open_queue *queue, unsigned count, struct file_id id);
/* Throws away the first file, if that is `node`. */
bool open_queue_skip(struct open_queue *queue, const struct vfs_node *node);
/* Closes `opened.fd`. */
bool open_queue_send(struct open_queue *queue, const struct vfs_node *node, uint32_t entry, int flags,
		     struct vfs_opened opened);
