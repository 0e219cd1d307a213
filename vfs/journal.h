/*
 * The journal of a kept store: all that its layers hold in memory, as a run of transactions. docs/state.md
 * gives the format. The journal_* functions that add a record do nothing if the store is not kept.
 */
#pragma once

#include "vfs/layer.h"

#define JOURNAL_NAME "journal"
#define JOURNAL_MAGIC "trapbox journal "
#define JOURNAL_VERSION 1
#define JOURNAL_MAX_BYTES ((size_t)4 << 30)

enum record_type {
	RECORD_LAYER = 1,
	RECORD_INODE,
	RECORD_XATTR,
	RECORD_NAME,
	RECORD_LOWER_LINK,
	RECORD_BASELINE,
};

enum layer_flags {
	LAYER_PUBLIC_ONLY = 1,
	LAYER_HIDES_SECRETS = 2,
	LAYER_SKIPS_VOLUMES = 4,
};

enum name_state {
	NAME_UNCHANGED,
	NAME_ADDED,
	NAME_REPLACED, /* with inode 0, a whiteout */
};

struct transaction_header {
	uint32_t length;
	uint32_t length_inverted; /* so that a damaged length is not taken for a torn end */
	uint32_t checksum;
};

uint32_t journal_checksum(const void *data, size_t size);

int journal_open(struct store *store, struct vfs *vfs, const char *folder);
int journal_close(struct store *store);
/* Builds the store's layers from `bytes`. `*good_length` is where a torn last transaction begins. */
int journal_replay(struct store *store, struct vfs *vfs, const struct buffer *bytes, const char *label,
		   size_t *good_length);

int journal_reserve(struct journal *journal, bool frees_space);
void journal_commit(struct store *store);
int journal_sync(struct journal *journal);
/* Replaces the journal with one that holds only the present state. */
int journal_compact(struct store *store);
/* Removes the files of the store that no inode accounts for. */
int journal_sweep(struct store *store);

void journal_layer(const struct layer *layer);
void journal_inode(const struct vfs_inode *inode);
void journal_whole_inode(const struct vfs_inode *inode);
void journal_xattr(const struct vfs_inode *inode, const char *name, const struct buffer *value);
void journal_name(const struct vfs_node *dir, const char *name);
void journal_lower_link(const struct layer *layer, const struct lower_link *link);
void journal_baseline(const struct layer *layer, const struct baseline *baseline);
