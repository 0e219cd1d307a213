/*
 * Segments: the journal of one epoch, read whole and checked.
 *
 * The state at the end of an epoch is its segment laid over its parent's state, so two states differ only in
 * the keys of the segments between them.
 *
 * The store's cache owns the segments of ended epochs, and a segment owns its index. All of these report what
 * fails.
 */
#pragma once

#include "vfs/store/journal/record.h"

#define HISTORY_FOLDER "history"

struct body {
	uint64_t id, epoch;
};

/* The last record with one key in a segment. */
struct indexed {
	struct slice bytes;
	uint32_t key_size;
	Trapbox__Store__Record__Kind kind;
	struct body body;
	bool has_body;
	uint32_t overridden_for; /* for a sweep: how many of its segment's heirs see a later record */
	UT_hash_handle hh;
};

struct segment {
	uint64_t serial; /* 0 if it is in an older format on disk */
	struct epoch epoch;
	char *label;
	struct buffer bytes; /* in the present format, without the mark of its end or a torn tail */
	size_t heading_length;
	uint64_t last_id; /* as far as the heading and that mark tell */
	bool is_ended;
	bool has_tail, has_damaged_tail;
	struct segment *parent;
	bool is_indexed;
	struct indexed *index;
	uint32_t heirs; /* for a sweep: how many snapshots and live states end in it or descend from it */
	UT_hash_handle hh;
};

/* Takes over `bytes`. The result is the caller's, and has no parent set. */
int segment_parse(struct buffer *bytes, const char *label, struct segment **result);
int segment_read_present(struct store *store, struct segment **segment);
/* That of an ended epoch, with all its ancestors. */
int segment_find(struct store *store, uint64_t number, struct segment **segment);
int segment_find_parent(struct store *store, struct segment *segment);
/* Puts its ancestors' records and its own into an empty tree. */
int segment_replay(struct store *store, const struct segment *last);
int segment_index(struct segment *segment);
struct indexed *segment_lookup(const struct segment *segment, const struct indexed *key);
void segment_free(struct segment **segment);
#define AUTO_SEGMENT CLEANUP(segment_free)
struct short_text segment_path(uint64_t number);

/* These empty the cache. The second spares the ancestors of the present epoch. */
void segments_free(struct store *store);
void segments_trim(struct store *store);
size_t segments_memory(const struct store *store);

/* A key whose value may differ between two states. */
struct difference {
	const struct indexed *key;
	const struct indexed *wanted; /* NULL if the second state has no such record */
	UT_hash_handle hh;
};

/* `from` may be NULL, for the empty state. The result points into both chains. */
int segments_compare(struct segment *from, struct segment *to, struct difference **differences);
void differences_free(struct difference **differences);
#define AUTO_DIFFERENCES CLEANUP(differences_free)
#define FOR_EACH_DIFFERENCE(difference, differences) \
	for (struct difference *difference = (differences); difference; difference = difference->hh.next)
