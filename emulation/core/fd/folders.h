/*
 * Open folders. The guest holds an empty host folder from a pool, which stands for the real one. A lock on
 * the guest's description tells whether any copy of it is still open, so close need not trap.
 */
#pragma once

#include "emulation/core/fd/descriptors.h"

/* Positions in a folder are multiples of this, which lets the filter pass nearly every other seek. */
#define POSITION_SHIFT 32
#define MAX_OPEN_FOLDERS 65536
/* For all the listings that are being read. */
#define MAX_LISTING_MEMORY ((size_t)512 << 20)

struct open_folder {
	struct guest_file file; /* its node is held, and NULL if the placeholder is known to be free */
	unsigned number;
	int lock; /* LOCK_SH, LOCK_EX or 0 */
	pid_t locker;
	int awaited_close; /* from watch_await(), or 0 */
	struct sandbox *sandbox;

	/* A snapshot, taken at the first read after an open or a seek. */
	struct vfs_listing listing;
	size_t offset;
	uint32_t position; /* counts entries */

	struct open_folder *prev, *next;
};

/* Returns a descriptor for the guest. */
int folder_open(struct sandbox *sandbox, struct vfs_node *node, int flags, struct open_folder **folder);
/* The guest has opened and locked the placeholder by itself, and may read `node` to its end. That may be
 * NULL. */
void folder_note_reopened(struct open_folder *folder, struct vfs_node *node);
/* In the sandbox's run folder. */
struct short_text placeholder_name(unsigned number);
/* Catches up with what the guest has read by itself, and takes the reading over. */
void folder_take_over(struct open_folder *folder, struct task *task, int fd);
/* NULL for another kind of file. */
struct open_folder *folder_of(const struct descriptor *descriptor);
/* By the inode of its placeholder. NULL if there is none. */
struct open_folder *folder_by_inode(const struct sandbox *sandbox, ino_t inode);
int folder_take_listing(struct open_folder *folder);
void folder_drop_listing(struct open_folder *folder);
/* Whether another open description of the same folder holds a lock that excludes `lock`. */
bool folder_lock_conflicts(const struct open_folder *folder, int lock);
