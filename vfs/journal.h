/*
 * The journal of a kept store: all that its layers hold in memory, as a run of transactions. docs/state.md
 * gives the format. The journal_* functions that add a record do nothing if the store is not kept.
 */
#pragma once

#include "vfs/journal_reader.h"
#include "vfs/layer.h"

#define JOURNAL_NAME "journal"
#define JOURNAL_MAGIC "trapbox journal "
#define JOURNAL_VERSION 2
/* Still written until the first snapshot. */
#define JOURNAL_VERSION_WITHOUT_EPOCHS 1
#define JOURNAL_ID_BITS 39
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
	LAYER_TEMPORARY = 8,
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
/* False if the record does not fit the layers. */
bool journal_replay_record(struct store *store, struct vfs *vfs, struct reader in);

int journal_reserve(struct journal *journal, bool frees_space);
void journal_commit(struct store *store);
int journal_sync(struct journal *journal);
/* Replaces the journal with one that holds only the present state. */
int journal_compact(struct store *store);
/* Replaces the journal with an empty one of a new epoch, or changes nothing. It need not have been read. */
int journal_begin_epoch(struct store *store, struct epoch epoch);
/* Writes out what is pending, and gives the length of the file and of its heading. */
int journal_flush(struct journal *journal, size_t *length, size_t *heading_length);

void journal_layer(const struct layer *layer);
void journal_inode(const struct vfs_inode *inode);
void journal_whole_inode(const struct vfs_inode *inode);
/* Before its last name goes. A restore brings back only what the journal says has gone. */
void journal_end_of_xattrs(const struct vfs_inode *inode);
void journal_xattr(const struct vfs_inode *inode, const char *name, const struct buffer *value);
void journal_name(const struct vfs_node *dir, const char *name);
void journal_lower_link(const struct layer *layer, const struct lower_link *link);
void journal_baseline(const struct layer *layer, const struct baseline *baseline);
