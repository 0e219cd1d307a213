/* The journal of a kept store: its tree, as a run of transactions. docs/design/state.md gives the format. */
#pragma once

#include "vfs/store/journal/seal.h"

struct segment;

#define JOURNAL_NAME "journal"

struct journal {
	int fd, seal_fd;
	struct seal seal;
	off_t length, heading_length;
	off_t reserved;
	off_t compact_at;
	struct buffer records;   /* of the open transaction */
	struct buffer unwritten; /* whole transactions that the disk has not taken yet */
};

static inline struct buffer *journal_transaction(struct journal *journal)
{
	return &journal->records;
}

/* journal/open.c. Fills the store's tree, and unless that is read-only gives it a journal. */
int journal_open(struct store *store);

/* Goes on with the journal on disk. */
int journal_resume(struct store *store, const struct segment *present, uint64_t synced);
int journal_reserve(struct journal *journal, bool frees_space);
/* Ends the open transaction, and writes out all that is pending. */
int journal_flush(struct journal *journal);
int journal_sync(struct journal *journal);
/* Replaces the journal with one that holds only the present state. */
int journal_compact(struct store *store);
void journal_compact_if_due(struct store *store);
/* Adds such a journal to `out`, even for a store that keeps none. */
void journal_export(struct store *store, bool only_mounted, struct buffer *out);
/* Replaces the journal with an empty one of a new epoch, or changes nothing. */
int journal_begin_epoch(struct store *store, struct epoch epoch);
/* The same, and the old one stays under `history_name`. */
int journal_end_epoch(struct store *store, const char *history_name, struct epoch next);
int journal_close(struct store *store);
