/*
 * A store: a change tree, and a folder with the contents of its regular files. One that is to outlast the run
 * also has a journal, to which each change is appended before the guest is told that it is done.
 *
 * The store must outlive all users of its inodes.
 */
#pragma once

#include "vfs/store/entries.h"
#include "vfs/store/folder.h"

/* Of the supervisor's memory, for names, link targets and attributes. About two million files. */
#define STORE_MAX_RECORD_BYTES ((size_t)1 << 30)
#define STORE_MAX_LAYERS 1024
#define STORE_ID_BITS 39
#define BODIES_FOLDER "files"

/* The time between two snapshots or restores. Each has a journal of its own. */
struct epoch {
	uint64_t number; /* never used twice */
	bool has_parent; /* the journal holds only what has changed since the end of that epoch */
	uint64_t parent;
	uint64_t last_id; /* when it began */
	uint64_t weight;  /* what reading its ancestors costs, in bytes */
	bool is_restored; /* it began with a restore or a fork */
};

/* What the store tells the user of an inode. */
struct store_feed {
	/* Its body is about to lose its name. */
	void (*losing_body)(struct inode *inode);
	/* A restore is giving its id to another file, and it goes on as `twin`. */
	void (*split_off)(struct inode *twin);
	/* Around work on its body that is not the guest's doing. */
	void (*begin_own_work)(struct inode *inode);
	void (*end_own_work)(struct inode *inode);
};

enum store_mode {
	STORE_SCRATCH,
	STORE_FORKED, /* a scratch one that starts from a journal */
	STORE_KEPT,
	STORE_INSPECT, /* a kept one, only to look at */
	STORE_UNREAD,  /* only for its snapshots: the tree stays empty */
};

struct store {
	struct store_folder top, bodies;
	char *path, *files_path;
	struct relocation *relocations;
	const struct store_feed *feed;
	/* The stores of all the sandboxes inside another share one allowance for their records. */
	struct store **pool, *previous_in_pool, *next_in_pool;

	struct inode *inodes;
	struct layer *layers;
	uint64_t last_id;
	size_t record_bytes;
	uint64_t restored_bytes; /* of the bodies that the last restore has brought back */
	struct inode *changed;   /* in the open transaction */
	struct inode *written;   /* those whose bodies have been opened for writing in this epoch */
	struct reads *reads;
	struct strings *ended_bodies; /* while a commit gathers them, to remove them together */

	struct body_helper *helper;
	unsigned changes_unhelped;

	struct journal *journal; /* NULL if nothing is kept */
	struct epoch epoch;
	struct segment *segments; /* a cache */
	bool is_replaying;
	bool is_foreign; /* its folder is in another VFS, whose guests can change anything at any time */
	bool read_only;  /* on disk */
	bool is_durable; /* it is meant to outlast a crash of the host */
	bool has_snapshots, parent_is_tagged;
	bool may_have_garbage; /* so it is swept when it is closed */
	bool has_strays;       /* bodies without a name, which could not be set aside yet */
	bool is_just_restored; /* when it was opened, nothing had run in it since a restore */
};

void store_join_pool(struct store *store, struct store **pool);
bool store_is_full(const struct store *store);
/* The time tells a reused inode number apart. */
struct short_text host_link_key(uint64_t number, struct timespec modified);
