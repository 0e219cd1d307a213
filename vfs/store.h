/*
 * Where layers keep the contents of their files: one flat host folder. A store that is to outlast the run
 * also has a journal, to which each change is appended before the guest is told that it is done.
 *
 * The store must outlive the VFS that uses it.
 */
#pragma once

#include "vfs/vfs.h"

/* Of the supervisor's memory, for names, link targets and attributes. About a million files. */
#define STORE_MAX_RECORD_BYTES ((size_t)1 << 30)

/* The time between two snapshots or restores. Each has a journal of its own. */
struct epoch {
	uint64_t number; /* never used twice */
	bool has_parent; /* the journal holds only what has changed since the end of that epoch */
	uint64_t parent;
	uint64_t last_id; /* when it began */
	uint64_t weight;  /* what reading its ancestors costs, in bytes */
	bool is_restored; /* it began with a restore or a fork */
};

struct store {
	int folder_fd;
	int files_fd;
	/* In place of those two, if the folder is in the view of a child sandbox's parent. */
	struct lender *lender;
	struct vfs_node *lent_top, *lent_files;
	char *path, *files_path;
	uint64_t last_id;
	struct vfs_inode *inodes;
	struct layer *layers;
	size_t record_bytes;
	/* The stores of all the sandboxes inside another share one allowance for their records. */
	struct store **pool, *previous_in_pool, *next_in_pool;
	struct journal *journal; /* NULL if nothing is kept */
	bool read_only;
	/* Optional, for a read-only one: tells whoever has the store of a file that an apply has written. */
	void (*on_applied)(const struct layer *layer, const char *origin);
	bool is_durable; /* it is meant to outlast a crash of the host */
	bool is_unread;  /* it has no layers in memory */

	struct epoch epoch;
	bool has_snapshots;
	bool is_just_restored;     /* when it was opened, nothing had run in it since a restore */
	struct vfs_inode *written; /* those whose bodies have been opened for writing in this epoch */
	struct segment *segments;  /* a cache */
};

enum store_mode {
	STORE_SCRATCH,
	STORE_FORKED, /* a scratch one that starts from a journal */
	STORE_KEPT,
	STORE_INSPECT, /* a kept one, only to look at */
	STORE_UNREAD,  /* a kept one, only for its snapshots */
};

/* The caller has locked the folder. Reports what is wrong with a journal. */
int store_open(struct store *store, struct vfs *vfs, const char *folder, enum store_mode mode);
/* Writes a journal for a scratch store, which is a kept one from then on. */
int store_keep(struct store *store);
/* Call while the VFS still exists. An error means that the last changes are not on disk. */
int store_finish(struct store *store);
void store_close(struct store *store);
struct vfs_inode *store_inode(const struct store *store, uint64_t id);
struct vfs_inode *store_inode_of_path(const struct store *store, const char *host_path);

/* For the two ways of opening one. `vfs` may be NULL. */
void store_join_pool(struct store *store, struct vfs *vfs);
bool store_is_full(const struct store *store);
/*
 * Call before a change, which must be refused if this fails. One that frees space may dip into the reserve.
 */
int store_begin(struct store *store, bool frees_space);
void store_commit(struct store *store);
int store_sync(struct store *store);
/* Also puts the contents of every file on disk, which takes much longer. */
int store_sync_contents(struct store *store);

/* store_entries.c */

/* What a guest can have the supervisor read for a child. */
#define LENT_JOURNAL_MAX_BYTES ((size_t)256 << 20)

/* Of its history, at one time. */
#define LENT_HISTORY_MAX_BYTES ((size_t)64 << 20)

/* `folder` is in the parent's view, and has its "files" already. */
int store_open_lent(struct store *store, struct vfs *vfs, const char *folder, bool is_durable);

struct store_folder {
	int fd;
	struct lender *lender;
	struct vfs_node *lent;
};

/* A running sandbox reaches its store only through these, so that they work for either kind. */
struct store_folder store_top(const struct store *store);
struct store_folder store_bodies(const struct store *store);
int store_entry_open(struct store_folder folder, const char *name, int flags);
/* Follows no link. Of a lent one, the device and inode are not the host's. */
int store_entry_stat(struct store_folder folder, const char *name, struct stat *st);
int store_entry_remove(struct store_folder folder, const char *name);
int store_entry_rename(struct store_folder folder, const char *name, const char *new_name);
int store_entry_link(struct store_folder folder, const char *name, const char *new_name);
int store_entry_make_folder(struct store_folder folder, const char *name);
int store_entry_make_link(struct store_folder folder, const char *name, const char *target);
int store_entry_read_link(struct store_folder folder, const char *name, char target[PATH_MAX]);
/* A journal, or a part of the history. */
int store_entry_read(struct store_folder folder, const char *name, struct buffer *bytes);
/* These two take the name of a folder, which may be ".". */
int store_folder_visit(struct store_folder folder, const char *name, entry_visitor *visit, void *context);
int store_folder_sync(struct store_folder folder, const char *name);

/* store_sweep.c: removes the bodies that neither an inode nor a snapshot accounts for. */
int store_sweep(struct store *store);

/* Reads a first line of `magic` and a number. Gives that number and the line's length, or 0. */
unsigned long format_version(const struct buffer *bytes, const char *magic, size_t *length);
